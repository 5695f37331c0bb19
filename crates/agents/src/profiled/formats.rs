//! Reads a settings file of any format that a profile can name, as JSON.

use std::path::Path;

use serde_json::Value;
use yaml_rust2::{Yaml, YamlLoader};

use crate::settings::parse_file;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Json,
    Toml,
    Yaml,
    DotEnv,
    /// The whole file is one value, such as a key.
    Text,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match name.rsplit('.').next() {
            Some("json" | "jsonc") => Self::Json,
            Some("toml") => Self::Toml,
            Some("yml" | "yaml") => Self::Yaml,
            Some("env") => Self::DotEnv,
            _ => Self::Text,
        }
    }
}

/// Parses `text`, as the file's name says. An error never quotes the file, which may hold a key.
pub(crate) fn parse(path: &Path, text: &str) -> Result<Value, String> {
    match Format::of(path) {
        Format::Json | Format::Toml => parse_file(path, text.as_bytes()),
        Format::Yaml => {
            let documents = YamlLoader::load_from_str(text)
                .map_err(|error| format!("line {} is not YAML", error.marker().line()))?;
            Ok(documents.first().map(yaml_to_json).unwrap_or_default())
        }
        Format::DotEnv => {
            Ok(Value::from_iter(runpen_files::parse_dotenv(text.as_bytes()).variables))
        }
        Format::Text => Ok(text.trim().into()),
    }
}

/// Only texts can be keys or URLs, so every other scalar becomes null.
fn yaml_to_json(yaml: &Yaml) -> Value {
    match yaml {
        Yaml::String(text) => text.as_str().into(),
        Yaml::Array(items) => items.iter().map(yaml_to_json).collect(),
        Yaml::Hash(fields) => {
            let field = |(name, value): (&Yaml, &Yaml)| {
                (name.as_str().unwrap_or_default().to_owned(), yaml_to_json(value))
            };
            fields.iter().map(field).collect()
        }
        _ => Value::Null,
    }
}
