//! Changes one of the user's settings files and takes the change back, keeping all else.
//!
//! An error here is the reason why a file cannot be changed, to which the caller adds the file's name.

mod field;
mod json;
mod toml;

use std::path::Path;

use runpen_agents::Edit;
use runpen_store::Hash;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::field::{Field, value_at};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// An edit that was made. It holds none of the rest of the file, which may have API keys.
#[derive(Clone, Serialize, Deserialize)]
pub struct AppliedEdit {
    /// The names that lead to the field. Empty if lines were appended.
    path: Vec<String>,
    /// What was set, pushed or appended.
    pub value: Value,
    /// Whether the edit added an element or lines, and so replaced no value.
    is_added: bool,
    /// The value that was replaced, or null.
    pub before: Value,
    /// How many of the path's names the file had already.
    #[serde(default, rename = "depth")]
    existing_depth: usize,
    /// The hash of the file as the edit left it. While the file has this hash, `range` and `replaced`
    /// restore every byte.
    #[serde(rename = "left")]
    hash_after: Hash,
    /// The start and the end of the bytes that the edit wrote.
    range: [usize; 2],
    /// The text that was there before.
    replaced: String,
}

impl AppliedEdit {
    /// Makes `edit` in the `text` of `file`.
    pub fn apply(file: &Path, text: &mut String, edit: &Edit) -> Result<Self, String> {
        let (names, value) = match edit {
            Edit::Set(names, value) | Edit::Push(names, value) => (*names, value.clone()),
            Edit::Append(lines) => (&[][..], lines.as_str().into()),
        };
        let path: Vec<_> = names.iter().map(|name| (*name).to_owned()).collect();
        let old_value = if path.is_empty() { Value::Null } else { value_at(file, text, &path)? };
        let exists = |depth: &usize| {
            value_at(file, text, &path[..*depth]).is_ok_and(|value| !value.is_null())
        };
        let existing_depth = (1..=path.len()).take_while(exists).count();

        let field = Field { path: &path, existing_depth };
        let edited = edit_normalised(text, |body| edited_body(file, body, field, edit))?;

        let start = common_len(text.chars(), edited.chars());
        let tail_len = common_len(text[start..].chars().rev(), edited[start..].chars().rev());
        let is_added = !matches!(edit, Edit::Set(..));
        let applied = Self {
            path,
            value,
            is_added,
            before: if is_added { Value::Null } else { old_value },
            existing_depth,
            hash_after: Hash::of(edited.as_bytes()),
            range: [start, edited.len() - tail_len],
            replaced: text[start..text.len() - tail_len].to_owned(),
        };
        *text = edited;
        Ok(applied)
    }

    /// Takes the edit back in the `text` of `file`, keeping what the user has changed since.
    pub fn revert(&self, file: &Path, text: &mut String) -> Result<(), String> {
        let [start, end] = self.range;
        if Hash::of(text.as_bytes()) == self.hash_after && text.get(start..end).is_some() {
            text.replace_range(start..end, &self.replaced);
        } else {
            *text = edit_normalised(text, |body| self.reverted_body(file, body))?;
        }
        Ok(())
    }

    /// Takes the edit back by its meaning, in a file that has changed since the edit.
    fn reverted_body(&self, file: &Path, body: &str) -> Result<String, String> {
        if self.path.is_empty() {
            return Ok(body.replacen(self.value.as_str().unwrap_or_default(), "", 1));
        }
        let field = Field { path: &self.path, existing_depth: self.existing_depth };
        match value_at(file, body, &self.path)? {
            now if !self.is_added && now == self.value => {
                if is_toml(file) {
                    toml::set(file, body, field, &self.before)
                } else {
                    json::set(body, field, &self.before)
                }
            }
            Value::Array(elements) if self.is_added && elements.contains(&self.value) => {
                json::remove_element(body, field, &self.value)
            }
            // The user has changed the value since, so the value stays.
            _ => Ok(body.to_owned()),
        }
    }
}

fn edited_body(file: &Path, body: &str, field: Field<'_>, edit: &Edit) -> Result<String, String> {
    match edit {
        // A new table goes below the comments at the end, which belong to the table above them.
        Edit::Set(_, value)
            if is_toml(file) && field.existing_depth == 0 && field.path.len() > 1 =>
        {
            Ok(with_lines_appended(body, &toml::set(file, "", field, value)?))
        }
        Edit::Set(_, value) if is_toml(file) => toml::set(file, body, field, value),
        Edit::Set(_, value) => match json::add_on_one_line(body, field.path, value.clone()) {
            Some(edited) => Ok(edited),
            None => json::set(body, field, value),
        },
        Edit::Push(_, element) => match json::add_on_one_line(body, field.path, json!([element])) {
            Some(edited) => Ok(edited),
            None => json::push(body, field, element),
        },
        Edit::Append(lines) => Ok(with_lines_appended(body, lines)),
    }
}

fn is_toml(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "toml")
}

fn with_lines_appended(body: &str, lines: &str) -> String {
    let line_end = if body.is_empty() || body.ends_with('\n') { "" } else { "\n" };
    format!("{body}{line_end}{lines}")
}

/// Has `change` work on the text's body: the text less its byte-order mark, and with `\n` for `\r\n`
/// if every line ends so. The result gets the mark and the line ends back.
fn edit_normalised(
    text: &str,
    change: impl FnOnce(&str) -> Result<String, String>,
) -> Result<String, String> {
    let (mark, body) = match text.strip_prefix(BYTE_ORDER_MARK) {
        Some(body) => (BYTE_ORDER_MARK, body),
        None => ("", text),
    };
    let is_crlf =
        body.contains("\r\n") && body.matches('\n').count() == body.matches("\r\n").count();
    let changed = if is_crlf {
        change(&body.replace("\r\n", "\n"))?.replace('\n', "\r\n")
    } else {
        change(body)?
    };
    Ok(format!("{mark}{changed}"))
}

/// The length in bytes of the characters with which both sequences begin.
fn common_len(left: impl Iterator<Item = char>, right: impl Iterator<Item = char>) -> usize {
    left.zip(right).take_while(|(left, right)| left == right).map(|(same, _)| same.len_utf8()).sum()
}
