//! OpenAI Chat Completions.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{Answer, Message, Role, ToolCall, ToolResult, arguments, count, items, string, texts};

pub fn read_history(body: &Value) -> Vec<Message> {
    items(&body["messages"]).iter().map(read_message).collect()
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
        input: arguments(&string(&call["function"]["arguments"])),
    }));
    message
}

/// A whole reply reads as a stream of one chunk, whose part is `message` in place of `delta`.
pub fn read(chunks: &[Value], part: &str) -> Answer {
    let mut answer = Answer::default();
    let mut calls: BTreeMap<u64, (ToolCall, String)> = BTreeMap::new();
    for chunk in chunks {
        crate::Dialect::Chat.update_usage(&mut answer.usage, chunk);
        let first = items(&chunk["choices"]).iter().find(|choice| count(&choice["index"]) == 0);
        let Some(delta) = first.map(|choice| &choice[part]) else { continue };
        answer.text.extend(texts(&delta["content"]));
        for (position, wire) in (0..).zip(items(&delta["tool_calls"])) {
            let (call, input) =
                calls.entry(wire["index"].as_u64().unwrap_or(position)).or_default();
            // Some servers repeat the id and the name in every chunk.
            for (field, value) in
                [(&mut call.id, &wire["id"]), (&mut call.name, &wire["function"]["name"])]
            {
                if field.is_empty() {
                    *field = string(value);
                }
            }
            input.extend(wire["function"]["arguments"].as_str());
        }
    }
    answer.calls = calls
        .into_values()
        .map(|(call, input)| ToolCall { input: arguments(&input), ..call })
        .collect();
    answer
}

pub fn write_whole(answer: &Answer, id: &str, model: &str) -> Value {
    let mut message = json!({"role": "assistant", "content": answer.text});
    answer.signature.iter().for_each(|it| message["reasoning_content"] = json!(it));
    if !answer.calls.is_empty() {
        let calls = answer.calls.iter().enumerate().map(|(index, call)| {
            let function = json!({"name": call.name, "arguments": call.input.to_string()});
            json!({"index": index, "id": call.id, "type": "function", "function": function})
        });
        message["tool_calls"] = calls.collect();
    }
    let finish_reason = if answer.calls.is_empty() { "stop" } else { "tool_calls" };
    json!({
        "id": format!("chatcmpl-{id}"), "object": "chat.completion", "created": 0, "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": answer.usage.all_input(),
            "completion_tokens": answer.usage.output,
            "total_tokens": answer.usage.all_input().saturating_add(answer.usage.output),
            "prompt_tokens_details": {"cached_tokens": answer.usage.cache_read, "cache_write_tokens": answer.usage.cache_write},
        },
    })
}

pub fn write_stream(answer: &Answer, id: &str, model: &str) -> Vec<Value> {
    let whole = write_whole(answer, id, model);
    let chunk = |delta: &Value, finish_reason: &Value, usage: &Value| {
        json!({
            "id": whole["id"], "object": "chat.completion.chunk", "created": 0, "model": model,
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}], "usage": usage,
        })
    };
    let choice = &whole["choices"][0];
    vec![
        chunk(&choice["message"], &Value::Null, &Value::Null),
        chunk(&json!({}), &choice["finish_reason"], &whole["usage"]),
    ]
}
