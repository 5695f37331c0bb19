//! Amazon Bedrock's Converse API.
//!
//! A stream comes in the frames of an event stream, and is read and written here in their text form.
//! An event's fields tell its kind. Amazon's own models speak the same format at Bedrock's `invoke`
//! paths, with each event wrapped in a field that has its name.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::conversation::{Answer, Message, Role, ToolCall, ToolResult, Usage};
use crate::json::{count, items, string, texts};
use crate::reading::Stop;
use crate::tool_arguments::parse_arguments;
use crate::wire_format::WireFormat;

const EVENT_NAMES: [&str; 5] =
    ["messageStart", "contentBlockStart", "contentBlockDelta", "messageStop", "metadata"];

pub struct Converse;

impl WireFormat for Converse {
    fn read_tools(&self, request: &Value) -> Vec<String> {
        let tools = items(&request["toolConfig"]["tools"]).iter();
        tools.filter_map(|tool| tool["toolSpec"]["name"].as_str().map(str::to_owned)).collect()
    }

    fn read_history(&self, request: &Value) -> Vec<Message> {
        items(&request["messages"]).iter().map(read_message).collect()
    }

    fn read_whole(&self, reply: &Value) -> Answer {
        let Message { texts, calls, .. } = read_message(&reply["output"]["message"]);
        let mut answer = Answer { text: texts.concat(), calls, ..Answer::default() };
        self.update_usage(&mut answer.usage, reply);
        answer
    }

    fn read_stream(&self, events: &[Value]) -> Answer {
        let mut answer = Answer::default();
        // Each call by its block's index, with the text of its arguments so far.
        let mut calls: BTreeMap<u64, (ToolCall, String)> = BTreeMap::new();
        for event in events.iter().map(unwrapped) {
            self.update_usage(&mut answer.usage, event);
            let index = count(&event["contentBlockIndex"]);
            if let Some(call) = read_call(&event["start"]) {
                calls.insert(index, (call, String::new()));
            }
            answer.text.push_str(event["delta"]["text"].as_str().unwrap_or_default());
            if let Some((_, arguments)) = calls.get_mut(&index) {
                arguments.push_str(event["delta"]["toolUse"]["input"].as_str().unwrap_or_default());
            }
        }
        for (call, arguments) in calls.into_values() {
            answer.calls.push(ToolCall { input: parse_arguments(&arguments), ..call });
        }
        answer
    }

    fn is_own(&self, event: &Value) -> bool {
        let event = unwrapped(event);
        ["/output/message", "/role", "/contentBlockIndex", "/stopReason", "/usage/inputTokens"]
            .iter()
            .any(|pointer| event.pointer(pointer).is_some())
    }

    fn read_stop(&self, event: &Value) -> Option<Stop> {
        Stop::named(&unwrapped(event)["stopReason"])
    }

    fn read_hour_cache_write(&self, event: &Value) -> Option<u64> {
        let mut details = items(&unwrapped(event)["usage"]["cacheDetails"]).iter();
        details.find(|detail| detail["ttl"] == "1h")?["inputTokens"].as_u64()
    }

    fn update_usage(&self, usage: &mut Usage, event: &Value) {
        let counts = &event["usage"];
        let Some(input) = counts["inputTokens"].as_u64() else { return };
        // Converse has the first spelling, and Amazon's own models have the second.
        let cached = |kind: &str| {
            let spellings = ["Tokens", "TokenCount"].map(|end| format!("cache{kind}Input{end}"));
            spellings.iter().find_map(|key| counts[key].as_u64()).unwrap_or(0)
        };
        *usage = Usage {
            input,
            output: count(&counts["outputTokens"]),
            cache_read: cached("Read"),
            cache_write: cached("Write"),
        };
    }

    fn write_whole(&self, answer: &Answer, _id: &str, _model: &str) -> Value {
        let mut blocks = Vec::new();
        if let Some(signature) = &answer.signature {
            let reasoning = json!({"text": "Let me see.", "signature": signature});
            blocks.push(json!({"reasoningContent": {"reasoningText": reasoning}}));
        }
        if !answer.text.is_empty() {
            blocks.push(json!({"text": answer.text}));
        }
        for ToolCall { id, name, input } in &answer.calls {
            blocks.push(json!({"toolUse": {"toolUseId": id, "name": name, "input": input}}));
        }
        json!({
            "output": {"message": {"role": "assistant", "content": blocks}},
            "stopReason": if answer.calls.is_empty() { "end_turn" } else { "tool_use" },
            "usage": {
                "inputTokens": answer.usage.input,
                "outputTokens": answer.usage.output,
                "totalTokens": answer.usage.total_input().saturating_add(answer.usage.output),
                "cacheReadInputTokens": answer.usage.cache_read,
                "cacheWriteInputTokens": answer.usage.cache_write,
            },
            "metrics": {"latencyMs": 0},
        })
    }

    fn write_stream(&self, answer: &Answer, id: &str, model: &str) -> Vec<String> {
        let whole = self.write_whole(answer, id, model);
        let mut events = vec![("messageStart", json!({"role": "assistant"}))];
        for (index, block) in items(&whole["output"]["message"]["content"]).iter().enumerate() {
            events.extend(block_events(index, block));
        }
        events.push(("messageStop", json!({"stopReason": whole["stopReason"]})));
        events.push(("metadata", json!({"usage": whole["usage"], "metrics": whole["metrics"]})));
        events.iter().map(|(name, payload)| format!("event: {name}\ndata: {payload}\n\n")).collect()
    }
}

/// The event itself, which may be wrapped in a field that has its name.
fn unwrapped(event: &Value) -> &Value {
    EVENT_NAMES.iter().find_map(|name| event.get(name)).unwrap_or(event)
}

fn read_message(wire: &Value) -> Message {
    let mut message = Message::new(Role::named(&wire["role"]), Vec::new());
    for block in items(&wire["content"]) {
        message.texts.extend(block["text"].as_str().map(str::to_owned));
        message.texts.extend(texts(&block["citationsContent"]["content"]));
        message.calls.extend(read_call(block));
        // A result in the model's own message is that of a tool which Bedrock ran.
        if message.role != Role::Assistant {
            message.results.extend(block.get("toolResult").map(read_result));
        }
    }
    message
}

/// The call in a block, unless it is one that Bedrock runs itself.
fn read_call(block: &Value) -> Option<ToolCall> {
    let call = block.get("toolUse").filter(|call| call["type"] != "server_tool_use")?;
    Some(ToolCall {
        id: string(&call["toolUseId"]),
        name: string(&call["name"]),
        input: call["input"].clone(),
    })
}

fn read_result(result: &Value) -> ToolResult {
    let parts = items(&result["content"]).iter().filter_map(|part| match part.get("json") {
        Some(json) => Some(json.to_string()),
        None => part["text"].as_str().map(str::to_owned),
    });
    ToolResult {
        call_id: string(&result["toolUseId"]),
        text: parts.collect::<Vec<_>>().join("\n"),
        is_error: result["status"] == "error",
    }
}

/// The events that stream one block, each with its name. Only a tool call has an event for its start.
fn block_events(index: usize, block: &Value) -> Vec<(&'static str, Value)> {
    let delta = |delta| ("contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta}));
    let mut events = if let Some(call) = block.get("toolUse") {
        let start = json!({"toolUse": {"toolUseId": call["toolUseId"], "name": call["name"]}});
        vec![
            ("contentBlockStart", json!({"contentBlockIndex": index, "start": start})),
            delta(json!({"toolUse": {"input": call["input"].to_string()}})),
        ]
    } else if let Some(reasoning) = block.pointer("/reasoningContent/reasoningText") {
        let piece = |key: &str| delta(json!({"reasoningContent": {key: reasoning[key]}}));
        vec![piece("text"), piece("signature")]
    } else {
        vec![delta(block.clone())]
    };
    events.push(("contentBlockStop", json!({"contentBlockIndex": index})));
    events
}
