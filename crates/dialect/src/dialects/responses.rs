//! OpenAI Responses.

use serde_json::{Value, json};

use super::openai_usage;
use crate::conversation::{Answer, Message, Role, ToolCall, ToolResult, Usage};
use crate::json::{items, string, texts, tool_names};
use crate::reading::Stop;
use crate::sse;
use crate::tool_arguments::parse_arguments;
use crate::wire_format::WireFormat;

/// Tools that always run at the provider, by the start of their items' types.
const HOSTED_TOOLS: [&str; 8] = [
    "web_search",
    "x_search",
    "file_search",
    "code_interpreter",
    "code_execution",
    "image_generation",
    "mcp",
    "clock",
];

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
                "response.output_text.delta" | "response.refusal.delta" => {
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

    fn is_own(&self, event: &Value) -> bool {
        event["output"].is_array()
            || is_search_result(event)
            || event["type"].as_str().is_some_and(|kind| kind.starts_with("response."))
    }

    fn read_stop(&self, event: &Value) -> Option<Stop> {
        let response = event.get("response").unwrap_or(event);
        if event["type"] == "response.completed"
            || response["object"] == "response.compaction"
            || is_search_result(event)
        {
            return Some(Stop::Done);
        }
        let status = &response["status"];
        if status == "queued" || status == "in_progress" {
            return None;
        }
        Stop::named(&response["incomplete_details"]["reason"]).or_else(|| Stop::named(status))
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
        "message" => {
            let mut texts = texts(&item["content"]);
            let refusals =
                items(&item["content"]).iter().filter_map(|part| part["refusal"].as_str());
            texts.extend(refusals.map(str::to_owned));
            Message::new(Role::named(&item["role"]), texts)
        }
        // A message from one of Codex's agents to another.
        "agent_message" => Message::new(Role::System, texts(&item["content"])),
        "function_call" => read_call(item, parse_arguments(&string(&item["arguments"]))),
        "custom_tool_call" => read_call(item, item["input"].clone()),
        kind if item["execution"] == "server"
            || HOSTED_TOOLS.iter().any(|tool| kind.starts_with(tool)) =>
        {
            return None;
        }
        kind if is_result(kind) => {
            let result = read_result(item);
            Message { results: vec![result], ..Message::new(Role::User, Vec::new()) }
        }
        kind => read_built_in_call(kind.strip_suffix("_call")?, item)?,
    })
}

fn is_result(kind: &str) -> bool {
    kind.ends_with("_call_output") || kind == "tool_search_output"
}

fn read_result(item: &Value) -> ToolResult {
    let output = item.get("output").unwrap_or(&item["tools"]);
    let mut lines = texts(output);
    // A shell's result has the output of each command, and a search's has the tools that it found.
    for part in items(output) {
        lines.extend(["stdout", "stderr", "name"].iter().flat_map(|key| texts(&part[key])));
    }
    // The result of a `local_shell_call` may have the call's id as its own.
    let call_id = string(item.get("call_id").unwrap_or(&item["id"]));
    ToolResult { call_id, text: lines.join("\n"), is_error: false }
}

/// A call of a tool that the API defines and the client runs, such as `shell` or `apply_patch`.
/// Such a call has no name but its type.
fn read_built_in_call(tool: &str, item: &Value) -> Option<Message> {
    let id = item["call_id"].as_str().filter(|id| !id.is_empty())?;
    let fields = ["action", "actions", "operation", "arguments"].map(|key| &item[key]);
    let input = match fields.into_iter().find(|field| !field.is_null()) {
        Some(Value::String(text)) => parse_arguments(text),
        Some(input) => input.clone(),
        None => {
            let mut rest = item.as_object()?.clone();
            rest.retain(|key, _| !["type", "id", "call_id", "status"].contains(&key.as_str()));
            rest.into()
        }
    };
    let call = ToolCall { id: id.into(), name: tool.into(), input };
    Some(Message { calls: vec![call], ..Message::new(Role::Assistant, Vec::new()) })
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
        // A call whose result is in the same answer ran at the provider.
        for result in message.results {
            answer.calls.retain(|call| call.id != result.call_id);
        }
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

/// Codex asks for a search of the web in this dialect, and gets a result that only OpenAI can read.
fn is_search_result(event: &Value) -> bool {
    event.get("encrypted_output").is_some()
}
