//! OpenAI Responses.

use serde_json::{Value, json};

use super::openai_usage;
use crate::conversation::{Answer, Message, Role, ToolCall, ToolResult, Usage};
use crate::json::{items, string, texts, tool_names};
use crate::sse;
use crate::tool_arguments::parse_arguments;
use crate::wire_format::WireFormat;

pub struct Responses;

impl WireFormat for Responses {
    fn read_tools(&self, request: &Value) -> Vec<String> {
        let mut names = tool_names(&request["tools"]);
        for item in items(&request["input"]) {
            if item["type"] == "additional_tools" {
                names.extend(tool_names(&item["tools"]));
            }
        }
        names
    }

    fn read_history(&self, request: &Value) -> Vec<Message> {
        match &request["input"] {
            Value::String(text) => vec![Message::new(Role::User, vec![text.clone()])],
            input => read_items(items(input)),
        }
    }

    fn read_whole(&self, reply: &Value) -> Answer {
        read_output(items(&reply["output"]), &reply["usage"])
    }

    fn read_stream(&self, events: &[Value]) -> Answer {
        let mut output = Vec::new();
        let mut unfinished_text = String::new();
        let mut response = &Value::Null;
        for event in events {
            match event["type"].as_str().unwrap_or_default() {
                "response.output_text.delta" => {
                    unfinished_text.push_str(event["delta"].as_str().unwrap_or_default());
                }
                "response.output_item.done" => {
                    output.push(event["item"].clone());
                    unfinished_text.clear();
                }
                _ if event["response"].is_object() => response = &event["response"],
                _ => {}
            }
        }
        // Some servers send the items only as they finish, others only in the closing event.
        if output.is_empty() && !items(&response["output"]).is_empty() {
            return self.read_whole(response);
        }
        let mut answer = read_output(&output, &response["usage"]);
        answer.text.push_str(&unfinished_text);
        answer
    }

    fn update_usage(&self, usage: &mut Usage, event: &Value) {
        if let Some(newer) = read_usage(&event["response"]["usage"]) {
            *usage = newer;
        }
    }

    fn write_whole(&self, answer: &Answer, id: &str, model: &str) -> Value {
        let mut output = Vec::new();
        if let Some(signature) = &answer.signature {
            output.push(json!({
                "type": "reasoning",
                "id": format!("rs_{id}"),
                "summary": [],
                "encrypted_content": signature,
            }));
        }
        if !answer.text.is_empty() {
            output.push(json!({
                "type": "message",
                "id": format!("msg_{id}"),
                "role": "assistant",
                "status": "completed",
                "content": [{"type": "output_text", "text": answer.text, "annotations": []}],
            }));
        }
        output.extend(answer.calls.iter().map(write_call));
        json!({
            "id": format!("resp_{id}"),
            "object": "response",
            "created_at": 0,
            "model": model,
            "status": "completed",
            "output": output,
            "parallel_tool_calls": true,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": answer.usage.total_input(),
                "input_tokens_details": {
                    "cached_tokens": answer.usage.cache_read,
                    "cache_write_tokens": answer.usage.cache_write,
                },
                "output_tokens": answer.usage.output,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": answer.usage.total_input().saturating_add(answer.usage.output),
            },
        })
    }

    fn write_stream(&self, answer: &Answer, id: &str, model: &str) -> Vec<String> {
        let whole = self.write_whole(answer, id, model);
        let mut created = whole.clone();
        created["status"] = json!("in_progress");
        created["output"] = json!([]);
        created["usage"] = Value::Null;
        let mut events = vec![json!({"type": "response.created", "response": created})];
        for (index, item) in items(&whole["output"]).iter().enumerate() {
            events.extend(item_events(index, item));
        }
        events.push(json!({"type": "response.completed", "response": whole}));
        events.iter().map(sse::named).collect()
    }
}

fn read_items(items: &[Value]) -> Vec<Message> {
    let mut messages: Vec<Message> = Vec::new();
    for message in items.iter().filter_map(read_item) {
        // One turn of the model is several items.
        match messages.last_mut() {
            Some(last) if last.role == Role::Assistant && message.role == Role::Assistant => {
                last.texts.extend(message.texts);
                last.calls.extend(message.calls);
            }
            _ => messages.push(message),
        }
    }
    messages
}

fn read_item(item: &Value) -> Option<Message> {
    Some(match item["type"].as_str().unwrap_or("message") {
        "message" => Message::new(Role::named(&item["role"]), texts(&item["content"])),
        // A message from one of Codex's agents to another.
        "agent_message" => Message::new(Role::System, texts(&item["content"])),
        "function_call" => read_call(item, parse_arguments(&string(&item["arguments"]))),
        "custom_tool_call" => read_call(item, item["input"].clone()),
        "function_call_output" | "custom_tool_call_output" => {
            let text = texts(&item["output"]).join("\n");
            let result = ToolResult { call_id: string(&item["call_id"]), text, is_error: false };
            Message { results: vec![result], ..Message::new(Role::User, Vec::new()) }
        }
        _ => return None,
    })
}

fn read_call(item: &Value, input: Value) -> Message {
    let name = match item["namespace"].as_str() {
        None | Some("functions") => string(&item["name"]),
        Some(namespace) => format!("{namespace}.{}", string(&item["name"])),
    };
    let call = ToolCall { id: string(&item["call_id"]), name, input };
    Message { calls: vec![call], ..Message::new(Role::Assistant, Vec::new()) }
}

fn read_usage(counts: &Value) -> Option<Usage> {
    openai_usage::read(counts, "input", "output")
}

fn read_output(output: &[Value], counts: &Value) -> Answer {
    let mut answer = Answer { usage: read_usage(counts).unwrap_or_default(), ..Answer::default() };
    for message in read_items(output) {
        answer.text.extend(message.texts);
        answer.calls.extend(message.calls);
    }
    answer
}

fn write_call(call: &ToolCall) -> Value {
    let (kind, id_prefix, input_key, input) = match &call.input {
        Value::String(text) => ("custom_tool_call", "ctc", "input", text.clone()),
        input => ("function_call", "fc", "arguments", input.to_string()),
    };
    let mut item = json!({
        "type": kind,
        "id": format!("{id_prefix}_{}", call.id),
        "call_id": call.id,
        "name": call.name,
        input_key: input,
        "status": "completed",
    });
    if let Some((namespace, name)) = call.name.split_once('.') {
        item["namespace"] = json!(namespace);
        item["name"] = json!(name);
    }
    item
}

/// The events that stream one item: its start, all of its content, and its end.
fn item_events(index: usize, item: &Value) -> Vec<Value> {
    let mut added = item.clone();
    let delta = if item["type"] == "message" {
        added["content"] = json!([]);
        Some(("response.output_text.delta", &item["content"][0]["text"]))
    } else if item["type"] == "reasoning" {
        None
    } else if item["type"] == "custom_tool_call" {
        added["input"] = json!("");
        Some(("response.custom_tool_call_input.delta", &item["input"]))
    } else {
        added["arguments"] = json!("");
        Some(("response.function_call_arguments.delta", &item["arguments"]))
    };
    let mut events =
        vec![json!({"type": "response.output_item.added", "output_index": index, "item": added})];
    if let Some((kind, text)) = delta {
        events.push(json!({
            "type": kind,
            "item_id": item["id"],
            "output_index": index,
            "content_index": 0,
            "delta": text,
        }));
    }
    events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    events
}
