//! Error replies, in any dialect.

use serde_json::{Value, json};

/// An error body that clients of every dialect show to their user.
pub fn error_body(message: &str) -> String {
    json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}})
        .to_string()
}

/// The provider's message, if a reply or an event of a stream is an error.
pub fn error_message(event: &Value) -> Option<String> {
    let top_level = if event["type"] == "error" { &event["message"] } else { &Value::Null };
    [
        &event["error"]["message"],
        &event[0]["error"]["message"],
        &event["error"],
        &event["response"]["error"]["message"],
        top_level,
    ]
    .into_iter()
    .find_map(|message| message.as_str().map(str::to_owned))
}
