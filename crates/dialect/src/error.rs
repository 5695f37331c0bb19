//! Error replies, in any dialect.

use serde_json::{Value, json};

/// An error body that clients of every dialect show to their user.
pub fn error_body(message: &str) -> String {
    json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}})
        .to_string()
}

/// The provider's message, if a reply or an event of a stream is an error.
pub fn error_message(event: &Value) -> Option<String> {
    let errors = [
        &event["error"],
        &event[0]["error"],
        &event["response"]["error"],
        &event["choices"][0]["error"],
    ];
    let is_error = event["type"] == "error" || event["object"] == "error";
    errors
        .into_iter()
        .find_map(message_of)
        .or_else(|| top_level_message(event).filter(|_| is_error))
}

/// The message of an error's object, with the reason that a router has had from its own provider.
fn message_of(error: &Value) -> Option<String> {
    let message = error.as_str().or(error["message"].as_str())?;
    let reason = match &error["metadata"]["raw"] {
        Value::Null => return Some(message.into()),
        Value::String(raw) => match serde_json::from_str(raw) {
            Ok(body) => error_message(&body)
                .or_else(|| top_level_message(&body))
                .unwrap_or_else(|| raw.clone()),
            Err(_) => raw.clone(),
        },
        body => error_message(body).unwrap_or_else(|| body.to_string()),
    };
    Some(format!("{message}: {}", reason.trim()))
}

/// The message at the top of a body. Bedrock and many gateways do not mark such an error as one.
pub(crate) fn top_level_message(event: &Value) -> Option<String> {
    ["message", "Message", "detail"].iter().find_map(|key| event[key].as_str()).map(str::to_owned)
}
