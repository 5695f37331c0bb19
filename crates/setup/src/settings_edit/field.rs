//! The place of one value in a JSON or TOML settings file.

use std::path::Path;

use runpen_agents::parse_file;
use serde_json::Value;

/// A field that is to be edited.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// The names that lead to the field, from the top of the file.
    pub path: &'a [String],
    /// How many of those names the file had before the set-up. Only an object or table that comes
    /// after them was made by runpen, and may be removed once it is empty.
    pub existing_depth: usize,
}

impl Field<'_> {
    /// The reason why the field cannot be set, as when a string is where an object should be.
    pub fn blocked(&self) -> String {
        format!(
            "`{}` cannot be set, since another kind of value is in its way",
            self.path.join(".")
        )
    }
}

/// The value at `path` in the `text` of `file`, or null if there is none.
pub fn value_at(file: &Path, text: &str, path: &[String]) -> Result<Value, String> {
    let settings = parse_file(file, text.as_bytes())?;
    Ok(path.iter().fold(&settings, |value, name| &value[name]).clone())
}
