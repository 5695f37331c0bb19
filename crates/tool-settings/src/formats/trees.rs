//! TOML and YAML.
//!
//! A table that loses all its settings goes too. So does a list of words that loses one, since the
//! rest would mean something else.

use yaml_rust2::{Yaml, YamlEmitter, YamlLoader};

use super::editor::{Editor, nested_key};

pub fn toml(text: &str, editor: &mut dyn Editor) -> Result<String, String> {
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("its line {} is not valid TOML", before.matches('\n').count() + 1)
    })?;
    Ok(match toml_value("", table.into(), editor) {
        Some(toml::Value::Table(table)) => table.to_string(),
        _ => String::new(),
    })
}

fn toml_value(key: &str, value: toml::Value, editor: &mut dyn Editor) -> Option<toml::Value> {
    match value {
        toml::Value::Table(table) if table.is_empty() => Some(table.into()),
        toml::Value::Table(table) => {
            let edit = |(name, value): (String, _)| {
                toml_value(&nested_key(key, &name), value, editor).map(|value| (name, value))
            };
            let kept: toml::Table = table.into_iter().filter_map(edit).collect();
            (!kept.is_empty()).then_some(kept.into())
        }
        toml::Value::Array(items) if items.iter().any(toml::Value::is_table) => {
            // A table in a list is known by its name, as uv's indexes and logins are.
            let edit = |(number, item): (usize, toml::Value)| {
                let name = ["name", "service"].iter().find_map(|field| item.get(field)?.as_str());
                let key = nested_key(key, name.unwrap_or(&number.to_string()));
                toml_value(&key, item, editor)
            };
            Some(toml::Value::Array(items.into_iter().enumerate().filter_map(edit).collect()))
        }
        toml::Value::Array(items) => items
            .into_iter()
            .map(|item| toml_value(key, item, editor))
            .collect::<Option<_>>()
            .map(toml::Value::Array),
        toml::Value::String(text) => editor.edit(key, &text).map(Into::into),
        other => {
            let text = other.to_string();
            editor.edit(key, &text).map(|edited| if edited == text { other } else { edited.into() })
        }
    }
}

pub fn yaml(text: &str, editor: &mut dyn Editor) -> Result<String, String> {
    let documents = YamlLoader::load_from_str(text)
        .map_err(|error| format!("its line {} is not valid YAML", error.marker().line()))?;
    let settings =
        documents.into_iter().next().filter(|top| top.as_hash().is_some_and(|top| !top.is_empty()));
    let Some(kept) = settings.and_then(|top| yaml_value("", top, editor)) else {
        return Ok(String::new());
    };
    let mut copy = String::new();
    YamlEmitter::new(&mut copy).dump(&kept).map_err(|error| error.to_string())?;
    Ok(format!("{}\n", copy.trim_start_matches("---\n")))
}

fn yaml_value(key: &str, value: Yaml, editor: &mut dyn Editor) -> Option<Yaml> {
    match value {
        Yaml::Hash(table) if table.is_empty() => Some(Yaml::Hash(table)),
        Yaml::Hash(table) => {
            let edit = |(name, value): (Yaml, _)| {
                let name = editor.expand_key(&scalar_text(&name)?);
                yaml_value(&nested_key(key, &name), value, editor)
                    .map(|value| (Yaml::String(name), value))
            };
            let kept: yaml_rust2::yaml::Hash = table.into_iter().filter_map(edit).collect();
            (!kept.is_empty()).then_some(Yaml::Hash(kept))
        }
        Yaml::Array(items) => items
            .into_iter()
            .map(|item| yaml_value(key, item, editor))
            .collect::<Option<_>>()
            .map(Yaml::Array),
        other => {
            let text = scalar_text(&other)?;
            editor
                .edit(key, &text)
                .map(|edited| if edited == text { other } else { Yaml::String(edited) })
        }
    }
}

fn scalar_text(value: &Yaml) -> Option<String> {
    match value {
        Yaml::String(text) | Yaml::Real(text) => Some(text.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        Yaml::Boolean(switch) => Some(switch.to_string()),
        Yaml::Null => Some(String::new()),
        _ => None,
    }
}
