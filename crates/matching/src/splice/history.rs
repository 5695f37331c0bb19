//! Reads and edits the history in a request's JSON, in any dialect.
//!
//! A history is a list of items, most of which are messages. A message's content is a list of
//! blocks.

use runpen_dialect::Dialect;
use serde_json::{Value, json};

/// The fields in which the dialects keep their history.
const HISTORY_KEYS: &[&str] = &["messages", "input", "contents"];

/// The history in a request. A history that is one string is made a list first.
pub fn history_in(body: &mut Value) -> Option<&mut Vec<Value>> {
    // With a Google login, the request is in an envelope.
    let body = if body["request"].is_object() { &mut body["request"] } else { body };
    let key = HISTORY_KEYS.iter().find(|key| body.get(key).is_some())?;
    if body[key].is_string() {
        body[key] = json!([{"role": "user", "content": body[key]}]);
    }
    body[key].as_array_mut()
}

pub fn is_from_system(item: &Value) -> bool {
    matches!(item["role"].as_str(), Some("system" | "developer"))
        || item["type"] == "additional_tools"
}

pub fn is_from_model(item: &Value) -> bool {
    matches!(item["role"].as_str(), Some("assistant" | "model"))
        || item["type"].as_str().is_some_and(|kind| kind.ends_with("_call"))
}

/// The field in which an item keeps its blocks.
pub fn blocks_key(item: &Value) -> &'static str {
    if item.get("parts").is_some() { "parts" } else { "content" }
}

pub fn blocks(item: &Value) -> Vec<Value> {
    match &item[blocks_key(item)] {
        Value::String(text) => vec![json!({"type": "text", "text": text})],
        other => other.as_array().cloned().unwrap_or_default(),
    }
}

pub fn trimmed_text(block: &Value) -> &str {
    block["text"].as_str().unwrap_or_default().trim()
}

/// Whether a text in a user's message is the user's own, and no note that the agent added.
pub fn is_prompt(text: &str) -> bool {
    !(text.is_empty() || runpen_agents::is_agents_note(text))
}

/// Replaces `old` in every string of `json`, at any depth.
pub fn replace_in_texts(json: &mut Value, old: &str, new: &str) {
    match json {
        Value::String(text) if text.contains(old) => *text = text.replace(old, new),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_in_texts(item, old, new)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| replace_in_texts(field, old, new));
        }
        _ => {}
    }
}

pub fn drop_cache_marks(item: &mut Value) {
    let Some(fields) = item.as_object_mut() else { return };
    fields.shift_remove("cache_control");
    for key in ["content", "tool_calls"] {
        if let Some(Value::Array(children)) = fields.get_mut(key) {
            // In Converse, a mark is a block of its own.
            children.retain(|child| child.get("cachePoint").is_none());
            children.iter_mut().for_each(drop_cache_marks);
        }
    }
}

/// Adds the user's `prompt` to the end of a recorded request.
pub fn add_prompt(dialect: Dialect, request: &mut Value, prompt: &str) {
    let Some(items) = history_in(request) else { return };
    // Anthropic's system messages must come between the user's and the model's, so the prompt joins
    // the user's last message.
    // Converse takes no two messages of the user's in a row.
    if matches!(dialect, Dialect::Messages | Dialect::Converse)
        && let Some(last) = items.iter_mut().rfind(|item| !is_from_system(item))
        && last["role"] == "user"
    {
        let mut content = blocks(last);
        content.push(match dialect {
            Dialect::Converse => json!({"text": prompt}),
            _ => json!({"type": "text", "text": prompt}),
        });
        last["content"] = content.into();
        return;
    }
    items.push(match dialect {
        Dialect::Messages | Dialect::Chat => json!({"role": "user", "content": prompt}),
        Dialect::Responses => json!({
            "type": "message",
            "role": "user",
            "content": [{"type": "input_text", "text": prompt}],
        }),
        Dialect::Gemini => json!({"role": "user", "parts": [{"text": prompt}]}),
        Dialect::Converse => json!({"role": "user", "content": [{"text": prompt}]}),
    });
}

/// Adds an answer of the model's, which has only `text`, to the end of a recorded request.
pub fn add_answer(dialect: Dialect, request: &mut Value, text: &str) {
    let Some(items) = history_in(request) else { return };
    items.push(match dialect {
        Dialect::Messages => {
            json!({"role": "assistant", "content": [{"type": "text", "text": text}]})
        }
        Dialect::Chat => json!({"role": "assistant", "content": text}),
        Dialect::Responses => json!({
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
        }),
        Dialect::Gemini => json!({"role": "model", "parts": [{"text": text}]}),
        Dialect::Converse => json!({"role": "assistant", "content": [{"text": text}]}),
    });
}

/// Turns each system message in the history into a note in a user's message. Only some of
/// Anthropic's models take system messages there, and all take such notes.
pub fn system_messages_to_notes(request: &mut Value) {
    let Some(items) = history_in(request) else { return };
    for item in items.iter_mut().filter(|item| is_from_system(item)) {
        let text = Vec::from_iter(blocks(item).iter().map(trimmed_text)).join("\n");
        let note = format!("<system-reminder>\n{text}\n</system-reminder>");
        *item = json!({"role": "user", "content": [{"type": "text", "text": note}]});
    }
}
