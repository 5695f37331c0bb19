//! Google's `generateContent`, bare or in the envelope that a Google login's service puts round it.
//!
//! A call need not have an id, and clients make up their own. So each is known by its tool's name
//! and its place among that tool's calls in the turn.

use serde_json::{Value, json};

use crate::{Answer, Message, Role, ToolCall, ToolResult, Usage, count, items, string};

/// The request or reply itself, out of its envelope if it has one.
fn inner<'a>(value: &'a Value, envelope: &str) -> &'a Value {
    value.get(envelope).filter(|inner| inner.is_object()).unwrap_or(value)
}

pub fn has_contents(body: &Value) -> bool {
    inner(body, "request").get("contents").is_some()
}

/// The model in `…/models/NAME:generateContent`.
pub fn model_in(path: &str) -> Option<&str> {
    Some(path.rsplit_once("/models/")?.1.rsplit_once(':')?.0)
}

pub fn read_tools(body: &Value) -> Vec<String> {
    let groups = items(&inner(body, "request")["tools"]).iter();
    let declared = groups.flat_map(|group| {
        items(&group["functionDeclarations"]).iter().chain(items(&group["function_declarations"]))
    });
    declared.map(|tool| string(&tool["name"])).collect()
}

pub fn read_history(body: &Value) -> Vec<Message> {
    let mut turns: Vec<(Role, Vec<&Value>)> = Vec::new();
    for content in items(&inner(body, "request")["contents"]) {
        let role = if content["role"] == "model" { Role::Assistant } else { Role::User };
        let parts = items(&content["parts"]).iter();
        match turns.last_mut() {
            // A client may keep each chunk of a streamed turn apart.
            Some((Role::Assistant, last)) if role == Role::Assistant => last.extend(parts),
            _ => turns.push((role, parts.collect())),
        }
    }
    turns.into_iter().map(|(role, parts)| read_parts(role, parts)).collect()
}

fn read_parts<'a>(role: Role, parts: impl IntoIterator<Item = &'a Value>) -> Message {
    let mut message = Message::new(role, Vec::new());
    let mut names = Vec::new();
    let mut id_for = |name: &'a Value| {
        names.push(name);
        format!("{}#{}", string(name), names.iter().filter(|other| **other == name).count())
    };
    for part in parts.into_iter().filter(|part| part["thought"] != true) {
        message.texts.extend(part["text"].as_str().filter(|it| !it.is_empty()).map(str::to_owned));
        if let Some(call) = part.get("functionCall") {
            let (id, input) = (id_for(&call["name"]), call["args"].clone());
            message.calls.push(ToolCall { id, name: string(&call["name"]), input });
        }
        if let Some(result) = part.get("functionResponse") {
            let response = &result["response"];
            let text = response["output"].as_str().or(response["error"].as_str());
            message.results.push(ToolResult {
                call_id: id_for(&result["name"]),
                text: text.map_or_else(|| response.to_string(), str::to_owned),
                is_error: response.get("error").is_some(),
            });
        }
    }
    message
}

pub fn read(chunks: &[Value]) -> Answer {
    let replies = || chunks.iter().map(|chunk| inner(chunk, "response"));
    let parts = replies().flat_map(|reply| items(&reply["candidates"][0]["content"]["parts"]));
    let Message { texts, calls, .. } = read_parts(Role::Assistant, parts);
    let usage = replies().rev().find_map(usage_in).unwrap_or_default();
    Answer { text: texts.concat(), calls, usage, ..Answer::default() }
}

pub fn usage_in(reply: &Value) -> Option<Usage> {
    let usage = &reply["usageMetadata"];
    let output =
        count(&usage["candidatesTokenCount"]).saturating_add(count(&usage["thoughtsTokenCount"]));
    Some(Usage::with_cache_included(
        usage["promptTokenCount"].as_u64()?,
        count(&usage["cachedContentTokenCount"]),
        output,
    ))
}

pub fn write_whole(answer: &Answer, id: &str, model: &str) -> Value {
    let text = (!answer.text.is_empty()).then(|| json!({"text": answer.text}));
    let calls = answer
        .calls
        .iter()
        .map(|call| json!({"functionCall": {"name": call.name, "args": call.input}}));
    let mut parts: Vec<_> = text.into_iter().chain(calls).collect();
    if let Some((part, signature)) =
        parts.iter_mut().find(|it| it.get("functionCall").is_some()).zip(answer.signature.as_ref())
    {
        part["thoughtSignature"] = json!(signature);
    }
    json!({
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0}],
        "usageMetadata": {
            "promptTokenCount": answer.usage.all_input(),
            "cachedContentTokenCount": answer.usage.cache_read,
            "candidatesTokenCount": answer.usage.output,
            "totalTokenCount": answer.usage.all_input().saturating_add(answer.usage.output),
        },
        "modelVersion": model, "responseId": id,
    })
}
