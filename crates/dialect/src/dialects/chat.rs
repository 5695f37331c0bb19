//! OpenAI Chat Completions.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::openai_usage;
use crate::conversation::{Answer, Message, Role, ToolCall, ToolResult, Usage};
use crate::json::{count, items, string, texts, tool_names};
use crate::sse;
use crate::tool_arguments::parse_arguments;
use crate::wire_format::WireFormat;

pub struct Chat;

impl WireFormat for Chat {
    fn read_tools(&self, request: &Value) -> Vec<String> {
        tool_names(&request["tools"])
    }

    fn read_history(&self, request: &Value) -> Vec<Message> {
        items(&request["messages"]).iter().map(read_message).collect()
    }

    /// A whole reply reads as a stream of one chunk, which has `message` in place of `delta`.
    fn read_whole(&self, reply: &Value) -> Answer {
        read_chunks(std::slice::from_ref(reply), "message")
    }

    fn read_stream(&self, events: &[Value]) -> Answer {
        read_chunks(events, "delta")
    }

    fn update_usage(&self, usage: &mut Usage, event: &Value) {
        if let Some(newer) = openai_usage::read(&event["usage"], "prompt", "completion") {
            *usage = newer;
        }
    }

    fn write_whole(&self, answer: &Answer, id: &str, model: &str) -> Value {
        let mut message = json!({"role": "assistant", "content": answer.text});
        if let Some(signature) = &answer.signature {
            message["reasoning_content"] = json!(signature);
        }
        if !answer.calls.is_empty() {
            let calls = answer.calls.iter().enumerate().map(|(index, call)| {
                let function = json!({"name": call.name, "arguments": call.input.to_string()});
                json!({"index": index, "id": call.id, "type": "function", "function": function})
            });
            message["tool_calls"] = calls.collect();
        }
        let finish_reason = if answer.calls.is_empty() { "stop" } else { "tool_calls" };
        json!({
            "id": format!("chatcmpl-{id}"),
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": {
                "prompt_tokens": answer.usage.total_input(),
                "completion_tokens": answer.usage.output,
                "total_tokens": answer.usage.total_input().saturating_add(answer.usage.output),
                "prompt_tokens_details": {
                    "cached_tokens": answer.usage.cache_read,
                    "cache_write_tokens": answer.usage.cache_write,
                },
            },
        })
    }

    fn write_stream(&self, answer: &Answer, id: &str, model: &str) -> Vec<String> {
        let whole = self.write_whole(answer, id, model);
        let chunk = |delta: &Value, finish_reason: &Value, usage: &Value| {
            sse::unnamed(json!({
                "id": whole["id"],
                "object": "chat.completion.chunk",
                "created": 0,
                "model": model,
                "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}],
                "usage": usage,
            }))
        };
        let choice = &whole["choices"][0];
        vec![
            chunk(&choice["message"], &Value::Null, &Value::Null),
            chunk(&json!({}), &choice["finish_reason"], &whole["usage"]),
            sse::unnamed("[DONE]"),
        ]
    }
}

fn read_message(wire: &Value) -> Message {
    let mut message = Message::new(Role::named(&wire["role"]), texts(&wire["content"]));
    if wire["role"] == "tool" {
        let text = std::mem::take(&mut message.texts).join("\n");
        message.results.push(ToolResult {
            call_id: string(&wire["tool_call_id"]),
            text,
            is_error: false,
        });
    }
    message.calls.extend(items(&wire["tool_calls"]).iter().map(|call| ToolCall {
        id: string(&call["id"]),
        name: string(&call["function"]["name"]),
        input: parse_arguments(&string(&call["function"]["arguments"])),
    }));
    message
}

/// `delta_key` names the field of a choice that holds the model's output.
fn read_chunks(chunks: &[Value], delta_key: &str) -> Answer {
    let mut answer = Answer::default();
    // Each call by its index, with the text of its arguments so far.
    let mut calls: BTreeMap<u64, (ToolCall, String)> = BTreeMap::new();
    for chunk in chunks {
        Chat.update_usage(&mut answer.usage, chunk);
        let first = items(&chunk["choices"]).iter().find(|choice| count(&choice["index"]) == 0);
        let Some(delta) = first.map(|choice| &choice[delta_key]) else { continue };
        answer.text.extend(texts(&delta["content"]));
        for (position, wire) in (0..).zip(items(&delta["tool_calls"])) {
            let index = wire["index"].as_u64().unwrap_or(position);
            let (call, arguments) = calls.entry(index).or_default();
            // Some servers repeat the id and the name in every chunk.
            if call.id.is_empty() {
                call.id = string(&wire["id"]);
            }
            if call.name.is_empty() {
                call.name = string(&wire["function"]["name"]);
            }
            arguments.push_str(wire["function"]["arguments"].as_str().unwrap_or_default());
        }
    }
    answer.calls = calls
        .into_values()
        .map(|(call, arguments)| ToolCall { input: parse_arguments(&arguments), ..call })
        .collect();
    answer
}
