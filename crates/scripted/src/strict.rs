//! What real providers refuse a request for.

use std::collections::HashSet;

use runpen_dialect::{Dialect, Role};
use serde_json::Value;

const MAX_CACHE_MARKS: usize = 4;
/// Google lets this stand for the signature of a call that another model made.
const UNSIGNED: [&str; 2] =
    ["skip_thought_signature_validator", "context_engineering_is_the_way_to_go"];
const GEMINI_KEYWORDS: &str = "type format title description nullable enum maxItems minItems properties required minProperties maxProperties minLength maxLength pattern example anyOf propertyOrdering default items minimum maximum";

/// What this provider's signatures of reasoning start with, in each dialect. It is base64, as Google's must be.
pub fn signature(dialect: Dialect) -> String {
    format!("Signed{:0<10}", format!("{dialect:?}"))
}

/// Why a provider would answer 400.
pub fn refusal(dialect: Dialect, body: &Value) -> Option<String> {
    let body = body.get("request").unwrap_or(body);
    let history = ["messages", "input", "contents"].into_iter().find_map(|it| body.get(it))?;
    let is_marked = |it: &&Value| it["cache_control"].is_object();
    let marks = objects(body).into_iter().filter(is_marked).count();
    let is_foreign = |it: &&str| {
        !(it.starts_with(&signature(dialect))
            || dialect == Dialect::Gemini && UNSIGNED.contains(it))
    };
    let foreign = objects(history).into_iter().filter_map(signature_in).find(is_foreign);
    (dialect == Dialect::Messages && marks > MAX_CACHE_MARKS)
        .then(|| format!("{marks} blocks have cache_control"))
        .or(foreign.map(|it| format!("invalid signature `{it}`")))
        .or_else(|| calls(dialect, body))
        .or_else(|| schemas(dialect, &body["tools"]))
}

/// Every object in `value`, at any depth.
fn objects(value: &Value) -> Vec<&Value> {
    let inner = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|it| it.values()));
    inner.flat_map(objects).chain(value.is_object().then_some(value)).collect()
}

fn signature_in(part: &Value) -> Option<&str> {
    match part["type"].as_str() {
        Some("thinking") => part["signature"].as_str(),
        Some("reasoning" | "compaction") => part["encrypted_content"].as_str(),
        _ => part["thoughtSignature"].as_str(),
    }
}

fn is_plain(word: &str, max_len: usize, more: &str) -> bool {
    (1..=max_len).contains(&word.len())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
}

fn calls(dialect: Dialect, body: &Value) -> Option<String> {
    let conversation = dialect.read_request(body);
    let (mut open, mut seen) = (Vec::new(), HashSet::new());
    for message in &conversation.messages {
        for result in &message.results {
            let Some(at) = open.iter().position(|it| *it == &result.call_id) else {
                return Some(format!("the result `{}` has no call", result.call_id));
            };
            open.remove(at);
        }
        if message.role == Role::Assistant && !open.is_empty()
            || dialect != Dialect::Responses && message.results.is_empty() && !open.is_empty()
        {
            break;
        }
        for id in message.calls.iter().map(|it| &it.id) {
            let is_valid = match dialect {
                Dialect::Messages => is_plain(id, usize::MAX, "_-") && seen.insert(id),
                Dialect::Chat => (1..=40).contains(&id.len()),
                Dialect::Responses => (1..=64).contains(&id.len()),
                Dialect::Gemini => true,
            };
            if !is_valid {
                return Some(format!("invalid tool call id `{id}`"));
            }
            open.push(id);
        }
    }
    let (max_len, more) = match dialect {
        Dialect::Messages => (128, "_-"),
        Dialect::Gemini => (128, "_-.:"),
        Dialect::Chat | Dialect::Responses => (64, "_-"),
    };
    let name = conversation.tools.iter().find(|it| !is_plain(it, max_len, more));
    open.first()
        .map(|id| format!("the call `{id}` has no result"))
        .or(name.map(|it| format!("invalid tool name `{it}`")))
}

fn schemas(dialect: Dialect, tools: &Value) -> Option<String> {
    let declared = objects(tools).into_iter().filter(|it| it["name"].is_string());
    let mut all = declared.filter_map(|it| it.get("input_schema").or(it.get("parameters")));
    let keyword = match dialect {
        Dialect::Gemini => all.find_map(unknown_to_gemini),
        _ => all.find_map(|it| {
            ["oneOf", "anyOf", "allOf"].into_iter().find(|key| it.get(key).is_some())
        }),
    };
    keyword.map(|it| format!("the schema keyword `{it}` is not supported there"))
}

fn unknown_to_gemini(schema: &Value) -> Option<&str> {
    let own =
        schema.as_object()?.keys().find(|key| GEMINI_KEYWORDS.split(' ').all(|it| it != *key));
    let properties = schema["properties"].as_object().into_iter().flat_map(|it| it.values());
    let mut inner = properties
        .chain(schema["anyOf"].as_array().into_iter().flatten())
        .chain(schema.get("items"));
    own.map(String::as_str)
        .or(schema["type"].is_array().then_some("type"))
        .or_else(|| inner.find_map(unknown_to_gemini))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_refuses_what_real_providers_do() {
        let call = |id: &str| json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "t"}]});
        let result = |id: &str| json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id}]});
        let marked = json!({"role": "user", "content": [{"type": "text", "text": "a", "cache_control": {}}]});
        let thought = json!({"role": "assistant", "content": [{"type": "thinking", "signature": signature(Dialect::Gemini)}]});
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
