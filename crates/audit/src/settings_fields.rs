//! Compares the top-level fields of JSON and TOML settings, and copies some into the user's file.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use runpen_files::{decode_text, replace_file};
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item};

/// The top-level fields whose values differ. `$schema` sets nothing, so it never counts.
pub fn changed_fields<'a>(before: &'a Value, after: &'a Value) -> BTreeSet<&'a str> {
    [before, after]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(Map::keys)
        .map(String::as_str)
        .filter(|field| *field != "$schema" && before.get(field) != after.get(field))
        .collect()
}

/// Makes `fields` in the JSON `file` as they are in `source`. Returns `None` if that fails, as it
/// does unless the file is plain JSON: writing the file anew would lose its comments.
pub fn copy_json_fields(source: &Value, fields: &[&str], file: &Path) -> Option<()> {
    let mut settings: Map<String, Value> = match std::fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Map::new(),
        read => serde_json::from_slice(&read.ok()?).ok()?,
    };
    for field in fields {
        match source.get(field) {
            Some(value) => settings.insert((*field).to_owned(), value.clone()),
            None => settings.shift_remove(*field),
        };
    }
    replace_file(file, format!("{:#}\n", Value::Object(settings)).as_bytes()).ok()
}

/// Makes `fields` in the TOML `file` as they are in `source`, and leaves the rest of the file as the
/// user wrote it. Returns `None` if that fails.
pub fn copy_toml_fields(source: &[u8], fields: &[&str], file: &Path) -> Option<()> {
    let parse = |bytes: &[u8]| decode_text(bytes)?.parse::<DocumentMut>().ok();
    let mut settings = match std::fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => DocumentMut::new(),
        read => parse(&read.ok()?)?,
    };
    let source = parse(source)?;
    for field in fields {
        let Some(mut item) = source.get(field).cloned() else {
            settings.remove(field);
            continue;
        };
        // The spaces and the comment around the old value stay.
        if let Some(new) = item.as_value_mut()
            && let Some(old) = settings.get(field).and_then(Item::as_value)
        {
            *new.decor_mut() = old.decor().clone();
        }
        settings[field] = item;
    }
    replace_file(file, settings.to_string().as_bytes()).ok()
}
