//! Reads settings files as people save them, and picks through their JSON values.

use std::fs::DirEntry;
use std::io;
use std::path::Path;

use runpen_files::{Dir, decode_text};
use serde_json::{Value, json};

use crate::SetupContext;

const MAX_PROJECT_FILE_LEN: u64 = 16 << 20;

/// Reads JSON with a byte-order mark, comments or trailing commas.
pub fn parse_settings(bytes: &[u8]) -> Result<Value, String> {
    let text = decode_text(bytes).ok_or("it is not UTF-8")?;
    let options = jsonc_parser::ParseOptions::default();
    match jsonc_parser::parse_to_serde_value(&text, &options).map_err(|error| error.to_string())? {
        Value::Null => Ok(json!({})),
        object @ Value::Object(_) => Ok(object),
        _ => Err("it is not a JSON object".into()),
    }
}

pub(crate) fn parse_toml(bytes: &[u8]) -> Result<toml::Table, String> {
    let text = decode_text(bytes).ok_or("it is not UTF-8")?;
    // The full message quotes the line, which may hold a key.
    text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("line {}: {}", before.matches('\n').count() + 1, error.message())
    })
}

/// Reads TOML or JSON, as the file's name says.
pub fn parse_file(path: &Path, bytes: &[u8]) -> Result<Value, String> {
    match path.extension() {
        Some(extension) if extension == "toml" => Ok(json!(parse_toml(bytes)?)),
        _ => parse_settings(bytes),
    }
}

/// Parses a JSON or TOML file. A missing file gives an empty object.
pub(crate) fn read(context: &SetupContext<'_>, file: &Path) -> Result<Value, String> {
    match read_bytes(context, file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound || !file.exists() => Ok(json!({})),
        Err(_) if context.is_planted(file) => Err("it is a link".into()),
        Err(error) => Err(error.to_string()),
        Ok(bytes) => parse_file(file, &bytes),
    }
}

/// Reads a file. In the project no link is followed, since a box may have aimed the link at a file
/// that the box must not read.
pub(crate) fn read_bytes(context: &SetupContext<'_>, file: &Path) -> io::Result<Vec<u8>> {
    match file.strip_prefix(context.project) {
        Ok(within) => Dir::open(context.project)?.read(within, MAX_PROJECT_FILE_LEN),
        Err(_) => std::fs::read(file),
    }
}

/// Lays `over` on `base`, object by object.
pub(crate) fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over.clone(),
    }
}

/// Sets a value at any depth, in place of whatever is in the way.
pub(crate) fn set(settings: &mut Value, path: &[&str], value: Value) {
    let nested = path.iter().rev().fold(value, |inner, key| json!({*key: inner}));
    merge(settings, &nested);
}

/// The fields of an object; nothing for any other value.
pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The strings in an array; nothing for any other value.
pub(crate) fn strings(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// What is in a folder; nothing if the folder cannot be read.
pub(crate) fn list_folder(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten()
}

/// The variables of a `.env` file.
pub(crate) fn read_dotenv(file: &Path) -> Vec<(String, String)> {
    runpen_files::parse_dotenv(&std::fs::read(file).unwrap_or_default()).variables
}
