//! What OpenAI's two dialects, Chat and Responses, have in common.

use serde_json::{Value, json};

use crate::error::{ErrorClass, ProviderError};
use crate::json::text;
use crate::request::{Part, Request, Speaker, Tool, ToolChoice, json_instruction};

/// Adds a message of this `role` to the request.
pub fn push_message(request: &mut Request, role: &Value, parts: Vec<Part>) {
    match text(role) {
        "system" | "developer" => request.push_system(parts),
        "assistant" => request.push(Speaker::Model, parts),
        _ => request.push(Speaker::User, parts),
    }
}

/// Reads the settings that say which tools the model may call, and how many at once.
pub fn read_tool_settings(request: &mut Request, body: &Value) {
    request.is_one_call_at_most = body["parallel_tool_calls"] == false;
    let choice = &body["tool_choice"];
    let names = [&choice["name"], &choice["function"]["name"], &choice["custom"]["name"]];
    let name = names.into_iter().find_map(Value::as_str);
    request.tool_choice = match (name, choice.as_str().unwrap_or(text(&choice["type"]))) {
        (Some(name), _) => ToolChoice::Named(name.into()),
        (None, "" | "auto") => ToolChoice::Auto,
        (None, "none") => ToolChoice::None,
        // Mistral's word for `required` is `any`.
        (None, "required" | "any") => ToolChoice::Any,
        (None, kind) if request.tools.iter().any(|tool| tool.name == kind) => {
            ToolChoice::Named(kind.into())
        }
        (None, kind) => {
            request.lose(format!("the choice of tools `{kind}`"));
            ToolChoice::Auto
        }
    };
}

/// Reads a tool that takes plain text, which a grammar may constrain.
pub fn free_form_tool(request: &mut Request, mut tool: Tool, grammar: &Value) -> Tool {
    if let Some(grammar) = grammar.as_str() {
        tool.description += &format!(
            "\n\nPut the text in the parameter `input`. It must follow this grammar:\n{grammar}"
        );
        request.lose("the enforcing of a free-form tool's grammar");
    }
    Tool { is_free_form: true, ..tool }
}

/// OpenAI gives JSON of any shape only if the conversation asks for it in words too.
pub fn ask_for_json(request: &mut Request) {
    if request.wants_any_json()
        && let Some(first) = request.turns.first_mut()
    {
        first.parts.push(Part::Text(json_instruction(None)));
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

pub fn write_error(error: &ProviderError) -> Value {
    let code = match error.class {
        ErrorClass::QuotaExhausted => "insufficient_quota",
        ErrorClass::TooLong => "context_length_exceeded",
        ErrorClass::Unauthenticated => "invalid_api_key",
        ErrorClass::Forbidden => "permission_denied",
        ErrorClass::NotFound => "not_found",
        ErrorClass::RateLimited => "rate_limit_exceeded",
        ErrorClass::Overloaded | ErrorClass::ServerFault => "server_error",
        ErrorClass::InvalidRequest => "invalid_request",
    };
    let is_quota = error.class == ErrorClass::QuotaExhausted;
    let kind = if is_quota { code } else { error.class.type_name() };
    json!({
        "error": {"type": kind, "code": code, "param": null, "message": error.message},
    })
}
