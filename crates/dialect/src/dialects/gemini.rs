//! Google's `generateContent`, bare or in the envelope that is used with a Google login.
//!
//! A tool call need not have an id, and clients make up their own. So a call is known by its tool's
//! name and its place among that tool's calls in the turn.

use serde_json::{Value, json};

use super::gemini_arguments::add_piece;
use crate::conversation::{Answer, Message, Role, ToolCall, ToolResult, Usage};
use crate::json::{count, items, string};
use crate::reading::Stop;
use crate::sse;
use crate::wire_format::WireFormat;

pub struct Gemini;

impl WireFormat for Gemini {
    fn read_tools(&self, request: &Value) -> Vec<String> {
        let groups = items(&without_envelope(request, "request")["tools"]).iter();
        let declarations = groups.flat_map(|group| {
            let in_camel_case = items(&group["functionDeclarations"]);
            in_camel_case.iter().chain(items(&group["function_declarations"]))
        });
        declarations.map(|tool| string(&tool["name"])).collect()
    }

    fn read_history(&self, request: &Value) -> Vec<Message> {
        let mut turns: Vec<(Role, Vec<&Value>)> = Vec::new();
        for content in items(&without_envelope(request, "request")["contents"]) {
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

    fn read_whole(&self, reply: &Value) -> Answer {
        self.read_stream(std::slice::from_ref(reply))
    }

    fn read_stream(&self, events: &[Value]) -> Answer {
        let replies = || events.iter().map(|event| without_envelope(event, "response"));
        let parts = replies().flat_map(|reply| items(&reply["candidates"][0]["content"]["parts"]));
        let Message { texts, calls, .. } = read_parts(Role::Assistant, parts);
        let usage = replies().rev().find_map(usage_in).unwrap_or_default();
        Answer { text: texts.concat(), calls, usage, ..Answer::default() }
    }

    fn is_own(&self, event: &Value) -> bool {
        let reply = without_envelope(event, "response");
        ["candidates", "usageMetadata", "promptFeedback"].iter().any(|key| reply.get(key).is_some())
    }

    fn read_stop(&self, event: &Value) -> Option<Stop> {
        let reply = without_envelope(event, "response");
        let is_blocked = reply["promptFeedback"]["blockReason"].is_string();
        Stop::named(&reply["candidates"][0]["finishReason"]).or(is_blocked.then_some(Stop::Refused))
    }

    fn update_usage(&self, usage: &mut Usage, event: &Value) {
        if let Some(newer) = usage_in(event) {
            *usage = newer;
        }
    }

    fn write_whole(&self, answer: &Answer, id: &str, model: &str) -> Value {
        let mut parts = Vec::new();
        if !answer.text.is_empty() {
            parts.push(json!({"text": answer.text}));
        }
        for (index, call) in answer.calls.iter().enumerate() {
            let mut part = json!({"functionCall": {"name": call.name, "args": call.input}});
            if index == 0
                && let Some(signature) = &answer.signature
            {
                part["thoughtSignature"] = json!(signature);
            }
            parts.push(part);
        }
        json!({
            "candidates": [
                {"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0},
            ],
            "usageMetadata": {
                "promptTokenCount": answer.usage.total_input(),
                "cachedContentTokenCount": answer.usage.cache_read,
                "candidatesTokenCount": answer.usage.output,
                "totalTokenCount": answer.usage.total_input().saturating_add(answer.usage.output),
            },
            "modelVersion": model,
            "responseId": id,
        })
    }

    fn write_stream(&self, answer: &Answer, id: &str, model: &str) -> Vec<String> {
        vec![sse::unnamed(self.write_whole(answer, id, model))]
    }
}

pub fn has_contents(request: &Value) -> bool {
    without_envelope(request, "request").get("contents").is_some()
}

/// The model in `…/models/NAME:generateContent`.
pub fn model_in(path: &str) -> Option<&str> {
    Some(path.rsplit_once("/models/")?.1.rsplit_once(':')?.0)
}

/// The request or reply itself. An envelope holds it in the field `key`.
fn without_envelope<'a>(body: &'a Value, key: &str) -> &'a Value {
    body.get(key).filter(|inner| inner.is_object()).unwrap_or(body)
}

fn read_parts<'a>(role: Role, parts: impl IntoIterator<Item = &'a Value>) -> Message {
    let mut message = Message::new(role, Vec::new());
    let mut names = Vec::new();
    let mut next_id = |name: &'a Value| {
        names.push(name);
        format!("{}#{}", string(name), names.iter().filter(|other| **other == name).count())
    };
    for part in parts.into_iter().filter(|part| part["thought"] != true) {
        if let Some(text) = part["text"].as_str()
            && !text.is_empty()
        {
            message.texts.push(text.to_owned());
        }
        // A call that is streamed has its name in its first part alone.
        let call = &part["functionCall"];
        if call["name"].as_str().is_some_and(|name| !name.is_empty()) {
            message.calls.push(ToolCall {
                id: next_id(&call["name"]),
                name: string(&call["name"]),
                input: call.get("args").cloned().unwrap_or_else(|| json!({})),
            });
        }
        if let Some(open_call) = message.calls.last_mut() {
            for piece in items(&call["partialArgs"]) {
                add_piece(&mut open_call.input, piece);
            }
        }
        if let Some(result) = part.get("functionResponse") {
            let response = &result["response"];
            let text = response["output"].as_str().or(response["error"].as_str());
            message.results.push(ToolResult {
                call_id: next_id(&result["name"]),
                text: text.map_or_else(|| response.to_string(), str::to_owned),
                is_error: response.get("error").is_some(),
            });
        }
    }
    message
}

fn usage_in(reply: &Value) -> Option<Usage> {
    let usage = &reply["usageMetadata"];
    let output =
        count(&usage["candidatesTokenCount"]).saturating_add(count(&usage["thoughtsTokenCount"]));
    // What Google's own tools give the model is counted apart from the prompt.
    let input = usage["promptTokenCount"]
        .as_u64()?
        .saturating_add(count(&usage["toolUsePromptTokenCount"]));
    Some(Usage::with_cache_included(input, count(&usage["cachedContentTokenCount"]), output))
}
