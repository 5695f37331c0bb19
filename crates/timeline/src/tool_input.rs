//! What a tool call's input says, whichever agent's tool it is.

use runpen_dialect::ToolCall;
use serde_json::Value;

/// What a tool was used on, if its input says. A path in the project is relative to the project.
pub fn subject_of<'a>(call: &'a ToolCall, project: &str) -> Option<&'a str> {
    const FIELDS: [&str; 8] =
        ["command", "file_path", "filePath", "pattern", "path", "url", "query", "description"];
    let subject = FIELDS.iter().find_map(|field| call.input[field].as_str())?;
    let relative = subject.strip_prefix(project).and_then(|rest| rest.strip_prefix('/'));
    Some(relative.unwrap_or(subject))
}

/// All the strings in a call's input, a line each.
pub(crate) fn strings_in(input: &Value) -> String {
    match input {
        // Code has its line breaks spelled out.
        Value::String(text) => text.replace("\\n", "\n") + "\n",
        Value::Array(elements) => elements.iter().map(strings_in).collect(),
        Value::Object(fields) => fields.values().map(strings_in).collect(),
        _ => String::new(),
    }
}

/// A tool's name as agents make it fit for the model.
pub(crate) fn as_identifier(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
