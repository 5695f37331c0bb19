//! What OpenAI's two dialects, Chat and Responses, have in common.

use serde_json::{Value, json};

use crate::error::{ErrorClass, ProviderError};
use crate::json::text;
use crate::request::{Part, Request, Speaker, ToolChoice};

/// Adds a message of this `role` to the request.
pub fn push_message(request: &mut Request, role: &Value, parts: Vec<Part>) {
    match text(role) {
        "system" | "developer" => request.push_system(parts),
        "assistant" => request.push(Speaker::Model, parts),
        _ => request.push(Speaker::User, parts),
    }
}

pub fn read_tool_choice(choice: &Value) -> ToolChoice {
    if let Some(name) = choice["name"].as_str().or(choice["function"]["name"].as_str()) {
        return ToolChoice::Named(name.into());
    }
    match text(choice) {
        "none" => ToolChoice::None,
        "required" => ToolChoice::Any,
        _ => ToolChoice::Auto,
    }
}

/// `write_named` writes the choice of one tool, which is where the two dialects differ.
pub fn write_tool_choice(choice: &ToolChoice, write_named: impl Fn(&str) -> Value) -> Value {
    match choice {
        ToolChoice::Auto => Value::Null,
        ToolChoice::None => "none".into(),
        ToolChoice::Any => "required".into(),
        ToolChoice::Named(name) => write_named(name),
    }
}

pub fn write_error(error: &ProviderError<'_>) -> Value {
    let class = error.class();
    let code = match class {
        ErrorClass::TooLong => "context_length_exceeded",
        ErrorClass::Unauthenticated => "invalid_api_key",
        ErrorClass::Forbidden => "permission_denied",
        ErrorClass::NotFound => "not_found",
        ErrorClass::RateLimited => "rate_limit_exceeded",
        ErrorClass::Overloaded | ErrorClass::ServerFault => "server_error",
        ErrorClass::InvalidRequest => "invalid_request",
    };
    json!({
        "error": {"type": class.type_name(), "code": code, "param": null, "message": error.message},
    })
}
