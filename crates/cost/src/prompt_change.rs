//! Finds the first change between two requests, in the order in which providers cache a prompt.

use runpen_matching::{continued_answer, first_in_json};
use serde::Serialize;
use serde_json::{Value, json};

/// The fields that come before the history in a prompt, in any dialect.
const OPENING_FIELDS: [&str; 6] =
    ["model", "tools", "toolConfig", "system", "instructions", "systemInstruction"];
/// Settings that are no text of the prompt, and still decide what is found in the cache.
const SETTING_FIELDS: [&str; 8] = [
    "speed",
    "tool_choice",
    "thinking",
    "output_config",
    "reasoning",
    "reasoning_effort",
    "response_format",
    "prompt_cache_key",
];
const HISTORY_FIELDS: [&str; 3] = ["messages", "input", "contents"];
/// The start of a block of Claude Code's system prompt that differs in each request, and is not cached.
const BILLING_BLOCK: &str = "x-anthropic-billing-header:";

/// One place at which a request differs from the one before it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PromptChange {
    /// The path in the request's JSON, such as `system[1].text`.
    pub place: String,
    /// An excerpt of what the earlier request had there, if it had anything.
    pub before: Option<String>,
    /// An excerpt of what the later request has there, if it has anything.
    pub after: Option<String>,
}

impl PromptChange {
    /// `None` if `later` only adds to the history of `earlier`.
    pub fn between(earlier: Value, later: Value) -> Option<Self> {
        let earlier = as_cached(earlier);
        let mut later = as_cached(later);
        // Where the provider keeps the history, a request has only what is new.
        let has_history = [&earlier, &later].iter().all(|body| continued_answer(body).is_none());
        for field in HISTORY_FIELDS {
            if let Some(Value::Array(turns)) = later.get_mut(field) {
                turns.truncate(earlier[field].as_array().map_or(0, Vec::len));
            }
        }
        let history = HISTORY_FIELDS.into_iter().filter(|_| has_history);
        OPENING_FIELDS.into_iter().chain(SETTING_FIELDS).chain(history).find_map(|field| {
            if !has_history && earlier.get(field).and(later.get(field)).is_none() {
                return None;
            }
            let (path, [before, after]) = first_in_json(earlier.get(field), later.get(field))?;
            Some(Self { place: format!("{field}{path}"), before, after })
        })
    }
}

/// A request with nothing in it that the cache disregards.
fn as_cached(mut body: Value) -> Value {
    // With a Google login, the request is in an envelope.
    if let Some(inner) = body.get_mut("request") {
        body = inner.take();
    }
    // The block keeps its place, so that the others keep their numbers.
    for block in body.get_mut("system").and_then(Value::as_array_mut).into_iter().flatten() {
        if block["text"].as_str().is_some_and(|text| text.starts_with(BILLING_BLOCK)) {
            *block = Value::Null;
        }
    }
    remove_cache_marks(&mut body);
    body
}

/// Agents move their marks to the newest message. A text that has lost its mark may become a plain string.
fn remove_cache_marks(json: &mut Value) {
    match json {
        Value::Object(fields) => {
            fields.shift_remove("cache_control");
            for (name, field) in fields.iter_mut() {
                remove_cache_marks(field);
                let text = &field[0]["text"];
                if name == "content" && *field == json!([{"type": "text", "text": text}]) {
                    *field = text.clone();
                }
            }
        }
        Value::Array(elements) => {
            elements.retain(|element| element.get("cachePoint").is_none());
            for element in elements {
                remove_cache_marks(element);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
}
