//! A provider's refusal, as the agent's own provider would have put it.

use runpen_dialect::Dialect;
use serde_json::{Value, json};

/// Agents compact their history when they see their own provider's sign for this.
const TOO_LONG: [&str; 5] = [
    "prompt is too long",
    "context length",
    "context_length",
    "context window",
    "exceeds the maximum number of tokens",
];

/// `body` is the provider's, in any dialect.
pub fn error_in(dialect: Dialect, status: u16, body: &[u8]) -> String {
    let message = Dialect::Chat.read_answer(body).error;
    let as_it_is = || String::from_utf8_lossy(body).chars().take(500).collect();
    error(dialect, status, &message.unwrap_or_else(as_it_is)).to_string()
}

pub(crate) fn error(dialect: Dialect, status: u16, message: &str) -> Value {
    let is_too_long = TOO_LONG.iter().any(|it| message.to_ascii_lowercase().contains(it));
    let [anthropic, openai, google] = match status {
        _ if is_too_long => {
            ["invalid_request_error", "context_length_exceeded", "INVALID_ARGUMENT"]
        }
        401 => ["authentication_error", "invalid_api_key", "UNAUTHENTICATED"],
        403 => ["permission_error", "permission_denied", "PERMISSION_DENIED"],
        404 => ["not_found_error", "not_found", "NOT_FOUND"],
        429 => ["rate_limit_error", "rate_limit_exceeded", "RESOURCE_EXHAUSTED"],
        503 | 529 => ["overloaded_error", "server_error", "UNAVAILABLE"],
        500.. => ["api_error", "server_error", "INTERNAL"],
        _ => ["invalid_request_error", "invalid_request", "INVALID_ARGUMENT"],
    };
    match dialect {
        Dialect::Messages => {
            let start = if is_too_long && !message.starts_with(TOO_LONG[0]) {
                "prompt is too long: "
            } else {
                ""
            };
            json!({"type": "error", "error": {"type": anthropic, "message": format!("{start}{message}")}})
        }
        Dialect::Chat | Dialect::Responses => {
            json!({"error": {"type": anthropic, "code": openai, "param": null, "message": message}})
        }
        Dialect::Gemini => json!({"error": {"code": status, "status": google, "message": message}}),
    }
}
