//! OpenAI Responses.

use serde_json::{Value, json};

use crate::{
    Answer, Message, Role, ToolCall, ToolResult, Usage, arguments, items, string, texts, tool_names,
};

/// Tools may also be declared by an item of the input.
pub fn read_tools(body: &Value) -> Vec<String> {
    let added = items(&body["input"]).iter().filter(|item| item["type"] == "additional_tools");
    [body].into_iter().chain(added).flat_map(|holder| tool_names(&holder["tools"])).collect()
}

pub fn read_history(body: &Value) -> Vec<Message> {
    match &body["input"] {
        Value::String(text) => vec![Message::new(Role::User, vec![text.clone()])],
        input => read_items(items(input)),
    }
}

fn read_items(wire: &[Value]) -> Vec<Message> {
    let mut messages: Vec<Message> = Vec::new();
    for message in wire.iter().filter_map(read_item) {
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
    let call = |input| {
        let name = match (item["namespace"].as_str(), string(&item["name"])) {
            (None | Some("functions"), name) => name,
            (Some(namespace), name) => format!("{namespace}.{name}"),
        };
        let call = ToolCall { id: string(&item["call_id"]), name, input };
        Some(Message { calls: vec![call], ..Message::new(Role::Assistant, Vec::new()) })
    };
    match item["type"].as_str().unwrap_or("message") {
        "message" => Some(Message::new(Role::named(&item["role"]), texts(&item["content"]))),
        // From one of Codex's agents to another.
        "agent_message" => Some(Message::new(Role::System, texts(&item["content"]))),
        "function_call" => call(arguments(&string(&item["arguments"]))),
        "custom_tool_call" => call(item["input"].clone()),
        "function_call_output" | "custom_tool_call_output" => {
            let text = texts(&item["output"]).join("\n");
            let result = ToolResult { call_id: string(&item["call_id"]), text, is_error: false };
            Some(Message { results: vec![result], ..Message::new(Role::User, Vec::new()) })
        }
        _ => None,
    }
}

pub fn read_whole(response: &Value) -> Answer {
    answer_of(items(&response["output"]), &response["usage"])
}

fn answer_of(output: &[Value], usage: &Value) -> Answer {
    let mut answer = Answer {
        usage: Usage::of_openai(usage, ["input", "output"]).unwrap_or_default(),
        ..Answer::default()
    };
    for message in read_items(output) {
        answer.text.extend(message.texts);
        answer.calls.extend(message.calls);
    }
    answer
}

pub fn read_stream(events: &[Value]) -> Answer {
    let mut output = Vec::new();
    let mut unfinished_text = String::new();
    let mut response = &Value::Null;
    for event in events {
        match event["type"].as_str().unwrap_or_default() {
            "response.output_text.delta" => unfinished_text.extend(event["delta"].as_str()),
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
        return read_whole(response);
    }
    let mut answer = answer_of(&output, &response["usage"]);
    answer.text.push_str(&unfinished_text);
    answer
}

pub fn write_whole(answer: &Answer, id: &str, model: &str) -> Value {
    let text = (!answer.text.is_empty()).then(|| {
        json!({
            "type": "message", "id": format!("msg_{id}"), "role": "assistant", "status": "completed",
            "content": [{"type": "output_text", "text": answer.text, "annotations": []}],
        })
    });
    let thought = answer.signature.iter().map(|it| json!({"type": "reasoning", "id": format!("rs_{id}"), "summary": [], "encrypted_content": it}));
    let calls = answer.calls.iter().map(|call| {
        let (kind, prefix, field, input) = match &call.input {
            Value::String(text) => ("custom_tool_call", "ctc", "input", text.clone()),
            input => ("function_call", "fc", "arguments", input.to_string()),
        };
        let mut item = json!({
            "type": kind, "id": format!("{prefix}_{}", call.id), "call_id": call.id,
            "name": call.name, field: input, "status": "completed",
        });
        if let Some((namespace, name)) = call.name.split_once('.') {
            (item["namespace"], item["name"]) = (json!(namespace), json!(name));
        }
        item
    });
    json!({
        "id": format!("resp_{id}"), "object": "response", "created_at": 0, "model": model,
        "status": "completed", "output": thought.chain(text).chain(calls).collect::<Vec<_>>(),
        "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
        "usage": {
            "input_tokens": answer.usage.all_input(),
            "input_tokens_details": {"cached_tokens": answer.usage.cache_read, "cache_write_tokens": answer.usage.cache_write},
            "output_tokens": answer.usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": answer.usage.all_input().saturating_add(answer.usage.output),
        },
    })
}

pub fn write_stream(answer: &Answer, id: &str, model: &str) -> Vec<Value> {
    let whole = write_whole(answer, id, model);
    let mut created = whole.clone();
    created["status"] = json!("in_progress");
    created["output"] = json!([]);
    created["usage"] = Value::Null;
    let mut events = vec![json!({"type": "response.created", "response": created})];
    for (index, item) in items(&whole["output"]).iter().enumerate() {
        let mut added = item.clone();
        let (kind, delta) = if item["type"] == "message" {
            added["content"] = json!([]);
            ("response.output_text.delta", &item["content"][0]["text"])
        } else if item["type"] == "reasoning" {
            ("", &Value::Null)
        } else if item["type"] == "custom_tool_call" {
            added["input"] = json!("");
            ("response.custom_tool_call_input.delta", &item["input"])
        } else {
            added["arguments"] = json!("");
            ("response.function_call_arguments.delta", &item["arguments"])
        };
        events.push(
            json!({"type": "response.output_item.added", "output_index": index, "item": added}),
        );
        events.extend(delta.is_string().then(|| json!({
            "type": kind, "item_id": item["id"], "output_index": index, "content_index": 0, "delta": delta,
        })));
        events.push(
            json!({"type": "response.output_item.done", "output_index": index, "item": item}),
        );
    }
    events.push(json!({"type": "response.completed", "response": whole}));
    events
}
