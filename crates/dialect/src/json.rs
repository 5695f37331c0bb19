//! Lenient readers of JSON: a value that is missing or of another type reads as empty.

use serde_json::Value;

pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

pub fn string(text: &Value) -> String {
    text.as_str().unwrap_or_default().to_owned()
}

pub fn count(number: &Value) -> u64 {
    number.as_u64().unwrap_or(0)
}

/// The texts of a content field, which is a string or a list of parts.
pub fn texts(content: &Value) -> Vec<String> {
    match content {
        Value::String(text) if !text.is_empty() => vec![text.clone()],
        parts => items(parts)
            .iter()
            .filter_map(|part| part["text"].as_str().map(str::to_owned))
            .collect(),
    }
}

/// The names in a list of tools. A tool that is a group gives the names of its members.
pub fn tool_names(tools: &Value) -> Vec<String> {
    let mut names = Vec::new();
    for tool in items(tools) {
        match tool["name"].as_str().or(tool["function"]["name"].as_str()) {
            Some(name) if !tool["tools"].is_array() => names.push(name.to_owned()),
            _ => names.extend(tool_names(&tool["tools"])),
        }
    }
    names
}
