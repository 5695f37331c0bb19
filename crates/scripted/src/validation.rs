//! Checks a request as strictly as real providers do.

use std::collections::HashSet;

use runpen_dialect::{Conversation, Dialect, Role};
use serde_json::Value;

/// How many blocks Anthropic lets a request mark with `cache_control`.
const MAX_CACHE_MARKS: usize = 4;
/// Google lets these stand for the signature of a call that another model made.
const UNSIGNED: &[&str] =
    &["skip_thought_signature_validator", "context_engineering_is_the_way_to_go"];
/// The only keywords that Gemini takes in a schema.
const GEMINI_KEYWORDS: &[&str] = &[
    "type",
    "format",
    "title",
    "description",
    "nullable",
    "enum",
    "maxItems",
    "minItems",
    "properties",
    "required",
    "minProperties",
    "maxProperties",
    "minLength",
    "maxLength",
    "pattern",
    "example",
    "anyOf",
    "propertyOrdering",
    "default",
    "items",
    "minimum",
    "maximum",
];

/// How the scripted provider's signatures of reasoning start in this dialect. The text is valid
/// base64, as Google's signatures must be.
pub fn signature(dialect: Dialect) -> String {
    format!("Signed{:0<10}", format!("{dialect:?}"))
}

/// Why a real provider would answer this request with 400, if it would.
pub fn refusal(dialect: Dialect, body: &Value) -> Option<String> {
    // With a Google login, the request is in an envelope.
    let body = body.get("request").unwrap_or(body);
    let history = ["messages", "input", "contents"].into_iter().find_map(|key| body.get(key))?;
    validate(dialect, body, history).err()
}

fn validate(dialect: Dialect, body: &Value, history: &Value) -> Result<(), String> {
    if dialect == Dialect::Messages {
        check_cache_marks(body)?;
    }
    if dialect == Dialect::Converse {
        crate::converse_rules::check(body)?;
    }
    check_signatures(dialect, history)?;
    let conversation = dialect.read_request(body);
    check_calls(dialect, &conversation)?;
    check_tool_names(dialect, &conversation.tools)?;
    check_schemas(dialect, &body["tools"])
}

/// Every object in `json`, at any depth, each after the objects inside it.
fn objects(json: &Value) -> Vec<&Value> {
    match json {
        Value::Array(items) => items.iter().flat_map(objects).collect(),
        Value::Object(fields) => fields.values().flat_map(objects).chain([json]).collect(),
        _ => Vec::new(),
    }
}

fn check_cache_marks(body: &Value) -> Result<(), String> {
    let marks = objects(body).iter().filter(|block| block["cache_control"].is_object()).count();
    if marks > MAX_CACHE_MARKS {
        return Err(format!("{marks} blocks have cache_control"));
    }
    Ok(())
}

/// A provider takes back only the reasoning that it signed itself.
fn check_signatures(dialect: Dialect, history: &Value) -> Result<(), String> {
    let own_start = signature(dialect);
    for signature in objects(history).into_iter().filter_map(signature_in) {
        let is_waived = dialect == Dialect::Gemini && UNSIGNED.contains(&signature);
        if !signature.starts_with(&own_start) && !is_waived {
            return Err(format!("invalid signature `{signature}`"));
        }
    }
    Ok(())
}

fn signature_in(part: &Value) -> Option<&str> {
    match part["type"].as_str() {
        Some("thinking") => part["signature"].as_str(),
        Some("reasoning" | "compaction") => part["encrypted_content"].as_str(),
        _ => part["thoughtSignature"].as_str().or(part["reasoningText"]["signature"].as_str()),
    }
}

/// Whether `word` has 1 to `max_len` characters, each a letter, a digit or one of `marks`.
fn is_plain(word: &str, max_len: usize, marks: &str) -> bool {
    (1..=max_len).contains(&word.len())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

/// Each call must have a valid id, and be followed by its one result.
fn check_calls(dialect: Dialect, conversation: &Conversation) -> Result<(), String> {
    let mut unanswered = Vec::new();
    let mut used_ids = HashSet::new();
    for message in &conversation.messages {
        for result in &message.results {
            let Some(position) = unanswered.iter().position(|id| *id == &result.call_id) else {
                return Err(format!("the result `{}` has no call", result.call_id));
            };
            unanswered.remove(position);
        }
        // Only Responses lets other messages come between a call and its result.
        let ends_results = message.role == Role::Assistant
            || dialect != Dialect::Responses && message.results.is_empty();
        if ends_results && !unanswered.is_empty() {
            break;
        }
        for id in message.calls.iter().map(|call| &call.id) {
            let is_valid = match dialect {
                Dialect::Messages => is_plain(id, usize::MAX, "_-") && used_ids.insert(id),
                Dialect::Chat => (1..=40).contains(&id.len()),
                Dialect::Responses => (1..=64).contains(&id.len()),
                Dialect::Gemini => true,
                Dialect::Converse => is_plain(id, 64, "_-.:"),
            };
            if !is_valid {
                return Err(format!("invalid tool call id `{id}`"));
            }
            unanswered.push(id);
        }
    }
    match unanswered.first() {
        Some(id) => Err(format!("the call `{id}` has no result")),
        None => Ok(()),
    }
}

fn check_tool_names(dialect: Dialect, names: &[String]) -> Result<(), String> {
    let (max_len, marks) = match dialect {
        Dialect::Messages => (128, "_-"),
        Dialect::Gemini => (128, "_-.:"),
        Dialect::Chat | Dialect::Responses | Dialect::Converse => (64, "_-"),
    };
    match names.iter().find(|name| !is_plain(name, max_len, marks)) {
        Some(name) => Err(format!("invalid tool name `{name}`")),
        None => Ok(()),
    }
}

fn check_schemas(dialect: Dialect, tools: &Value) -> Result<(), String> {
    for tool in objects(tools).into_iter().filter(|object| object["name"].is_string()) {
        let Some(schema) = tool.get("input_schema").or(tool.get("parameters")) else { continue };
        let unsupported = match dialect {
            Dialect::Gemini => unknown_to_gemini(schema),
            _ => ["oneOf", "anyOf", "allOf"].into_iter().find(|key| schema.get(key).is_some()),
        };
        if let Some(keyword) = unsupported {
            return Err(format!("the schema keyword `{keyword}` is not supported there"));
        }
    }
    Ok(())
}

/// The first keyword that Gemini does not take, at any depth of `schema`.
fn unknown_to_gemini(schema: &Value) -> Option<&str> {
    let mut keywords = schema.as_object()?.keys().map(String::as_str);
    if let Some(unknown) = keywords.find(|keyword| !GEMINI_KEYWORDS.contains(keyword)) {
        return Some(unknown);
    }
    if schema["type"].is_array() {
        return Some("type");
    }
    let properties = schema["properties"].as_object().into_iter().flat_map(|map| map.values());
    let alternatives = schema["anyOf"].as_array().into_iter().flatten();
    properties.chain(alternatives).chain(schema.get("items")).find_map(unknown_to_gemini)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_refuses_what_real_providers_do() {
        let message = |role: &str, block: Value| json!({"role": role, "content": [block]});
        let call =
            |id: &str| message("assistant", json!({"type": "tool_use", "id": id, "name": "t"}));
        let result = |id: &str| message("user", json!({"type": "tool_result", "tool_use_id": id}));
        let marked = message("user", json!({"type": "text", "text": "a", "cache_control": {}}));
        let thought = message(
            "assistant",
            json!({"type": "thinking", "signature": signature(Dialect::Gemini)}),
        );
        assert_eq!(
            refusal(Dialect::Messages, &json!({"messages": [call("a"), result("a")]})),
            None
        );
        for (messages, why) in [
            (vec![call("a"), marked.clone(), result("a")], "`a` has no result"),
            (vec![result("a")], "has no call"),
            (vec![call("a:1"), result("a:1")], "invalid tool call id"),
            (vec![thought], "invalid signature"),
            (vec![marked; 5], "5 blocks"),
        ] {
            assert!(
                refusal(Dialect::Messages, &json!({"messages": messages})).unwrap().contains(why),
                "{why}"
            );
        }
        let tool =
            json!({"name": "t", "parameters": {"properties": {"const": {"items": {"$ref": "#"}}}}});
        let body = json!({"contents": [], "tools": [{"functionDeclarations": [tool]}]});
        assert!(refusal(Dialect::Gemini, &body).unwrap().contains("`$ref`"));
    }
}
