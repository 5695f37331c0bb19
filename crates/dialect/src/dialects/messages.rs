//! Anthropic Messages.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::conversation::{Answer, Message, Role, ToolCall, ToolResult, Usage};
use crate::json::{count, items, string, texts, tool_names};
use crate::reading::Stop;
use crate::sse;
use crate::tool_arguments::parse_arguments;
use crate::wire_format::WireFormat;

pub struct Messages;

impl WireFormat for Messages {
    fn read_tools(&self, request: &Value) -> Vec<String> {
        tool_names(&request["tools"])
    }

    fn read_history(&self, request: &Value) -> Vec<Message> {
        items(&request["messages"]).iter().map(read_message).collect()
    }

    fn read_whole(&self, reply: &Value) -> Answer {
        let message = read_message(reply);
        let mut answer =
            Answer { text: message.texts.concat(), calls: message.calls, ..Answer::default() };
        copy_counts(&mut answer.usage, &reply["usage"]);
        answer
    }

    /// Joins consecutive deltas of one text into one event, which is many times quicker to read.
    fn split_stream(&self, stream: &[u8]) -> Vec<Value> {
        let mut events = Vec::new();
        let mut joined: Option<TextDelta<'static>> = None;
        sse::for_each_data(stream, |data| {
            let delta = TextDelta::parse(data);
            if let (Some(joined), Some(delta)) = (&mut joined, &delta)
                && delta.continues(joined)
            {
                joined.text.to_mut().push_str(&delta.text);
                return;
            }
            if let Some(finished) = joined.take() {
                events.push(finished.into_event());
            }
            match delta {
                Some(delta) => joined = Some(delta.into_owned()),
                None => events.extend(serde_json::from_str(data).ok()),
            }
        });
        if let Some(finished) = joined {
            events.push(finished.into_event());
        }
        events
    }

    fn read_stream(&self, events: &[Value]) -> Answer {
        let mut answer = Answer::default();
        // Each call by its block's index, with the text of its arguments so far.
        let mut calls: BTreeMap<u64, (ToolCall, String)> = BTreeMap::new();
        for event in events {
            self.update_usage(&mut answer.usage, event);
            // A call that Anthropic's code execution makes comes whole, in the stream's first event.
            let Message { texts, calls: whole_calls, .. } = read_message(&event["message"]);
            answer.text.extend(texts);
            answer.calls.extend(whole_calls);
            let index = count(&event["index"]);
            let block = &event["content_block"];
            let delta = &event["delta"];
            if block["type"] == "tool_use" {
                calls.insert(index, (read_call(block), String::new()));
            }
            if let Some(text) = block["text"].as_str().or(delta["text"].as_str()) {
                answer.text.push_str(text);
            }
            if let Some((_, arguments)) = calls.get_mut(&index) {
                arguments.push_str(delta["partial_json"].as_str().unwrap_or_default());
            }
        }
        for (mut call, arguments) in calls.into_values() {
            if !arguments.is_empty() {
                call.input = parse_arguments(&arguments);
            }
            answer.calls.push(call);
        }
        answer
    }

    fn is_own(&self, event: &Value) -> bool {
        let kind = event["type"].as_str().unwrap_or_default();
        matches!(kind, "message" | "ping")
            || kind.starts_with("message_")
            || kind.starts_with("content_block_")
            || event.get("stop_reason").is_some() && event["content"].is_array()
    }

    fn read_stop(&self, event: &Value) -> Option<Stop> {
        let places = [event, &event["delta"], &event["message"]];
        places.into_iter().find_map(|place| Stop::named(&place["stop_reason"]))
    }

    fn read_hour_cache_write(&self, event: &Value) -> Option<u64> {
        let counts = &event.get("message").unwrap_or(event)["usage"];
        counts["cache_creation"]["ephemeral_1h_input_tokens"].as_u64()
    }

    fn update_usage(&self, usage: &mut Usage, event: &Value) {
        copy_counts(usage, &event["message"]["usage"]);
        copy_counts(usage, &event["usage"]);
    }

    fn write_whole(&self, answer: &Answer, id: &str, model: &str) -> Value {
        let mut blocks = Vec::new();
        if let Some(signature) = &answer.signature {
            blocks.push(
                json!({"type": "thinking", "thinking": "Let me see.", "signature": signature}),
            );
        }
        if !answer.text.is_empty() {
            blocks.push(json!({"type": "text", "text": answer.text}));
        }
        for ToolCall { id, name, input } in &answer.calls {
            blocks.push(json!({"type": "tool_use", "id": id, "name": name, "input": input}));
        }
        json!({
            "id": format!("msg_{id}"),
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": blocks,
            "stop_reason": if answer.calls.is_empty() { "end_turn" } else { "tool_use" },
            "stop_sequence": null,
            "usage": {
                "input_tokens": answer.usage.input,
                "output_tokens": answer.usage.output,
                "cache_read_input_tokens": answer.usage.cache_read,
                "cache_creation_input_tokens": answer.usage.cache_write,
            },
        })
    }

    fn write_stream(&self, answer: &Answer, id: &str, model: &str) -> Vec<String> {
        let mut message = self.write_whole(answer, id, model);
        let blocks = std::mem::replace(&mut message["content"], json!([]));
        let stop_reason = message["stop_reason"].take();
        let mut events = vec![json!({"type": "message_start", "message": message})];
        for (index, block) in items(&blocks).iter().enumerate() {
            events.extend(block_events(index, block));
        }
        events.push(json!({
            "type": "message_delta",
            "delta": {"stop_reason": stop_reason, "stop_sequence": null},
            "usage": {"output_tokens": answer.usage.output},
        }));
        events.push(json!({"type": "message_stop"}));
        events.iter().map(sse::named).collect()
    }
}

fn read_message(wire: &Value) -> Message {
    let mut message = Message::new(Role::named(&wire["role"]), texts(&wire["content"]));
    for block in items(&wire["content"]) {
        match block["type"].as_str() {
            Some("tool_use") => message.calls.push(read_call(block)),
            Some("tool_result") => message.results.push(ToolResult {
                call_id: string(&block["tool_use_id"]),
                text: texts(&block["content"]).join("\n"),
                is_error: block["is_error"] == true,
            }),
            _ => {}
        }
    }
    message
}

fn read_call(block: &Value) -> ToolCall {
    ToolCall {
        id: string(&block["id"]),
        name: string(&block["name"]),
        input: block["input"].clone(),
    }
}

/// Counts in a stream are running totals, and each event may name only some. The totals leave out
/// what a compaction at the provider has used, though that is billed too.
fn copy_counts(usage: &mut Usage, counts: &Value) {
    for (field, key) in [
        (&mut usage.input, "input_tokens"),
        (&mut usage.output, "output_tokens"),
        (&mut usage.cache_read, "cache_read_input_tokens"),
        (&mut usage.cache_write, "cache_creation_input_tokens"),
    ] {
        let iterations = items(&counts["iterations"]).iter();
        let compactions = iterations.filter(|iteration| iteration["type"] == "compaction");
        let total = counts[key].as_u64().unwrap_or(*field);
        *field =
            compactions.map(|compaction| count(&compaction[key])).fold(total, u64::saturating_add);
    }
}

/// The events that stream one block: its start, all of its content, and its end.
fn block_events(index: usize, block: &Value) -> [Value; 3] {
    let mut start = block.clone();
    let delta = if block["type"] == "text" {
        start["text"] = json!("");
        json!({"type": "text_delta", "text": block["text"]})
    } else if block["type"] == "thinking" {
        start["signature"] = json!("");
        json!({"type": "signature_delta", "signature": block["signature"]})
    } else {
        start["input"] = json!({});
        json!({"type": "input_json_delta", "partial_json": block["input"].to_string()})
    };
    [
        json!({"type": "content_block_start", "index": index, "content_block": start}),
        json!({"type": "content_block_delta", "index": index, "delta": delta}),
        json!({"type": "content_block_stop", "index": index}),
    ]
}

/// An event that says nothing but one more piece of a text, as nearly all events do.
struct TextDelta<'a> {
    /// The index of the block that the text belongs to.
    index: u64,
    /// The field of `delta` that holds the text.
    key: &'static str,
    text: Cow<'a, str>,
}

impl<'a> TextDelta<'a> {
    /// `None` for any other event.
    fn parse(data: &'a str) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Event<'a> {
            r#type: &'a str,
            index: u64,
            #[serde(borrow)]
            delta: Delta<'a>,
        }

        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Delta<'a> {
            r#type: &'a str,
            #[serde(borrow, alias = "partial_json", alias = "thinking")]
            text: Cow<'a, str>,
        }

        let event: Event<'a> = serde_json::from_str(data).ok()?;
        let key = match (event.r#type, event.delta.r#type) {
            ("content_block_delta", "text_delta") => "text",
            ("content_block_delta", "thinking_delta") => "thinking",
            ("content_block_delta", "input_json_delta") => "partial_json",
            _ => return None,
        };
        Some(Self { index: event.index, key, text: event.delta.text })
    }

    fn continues(&self, earlier: &TextDelta<'_>) -> bool {
        self.index == earlier.index && self.key == earlier.key
    }

    fn into_owned(self) -> TextDelta<'static> {
        TextDelta { index: self.index, key: self.key, text: self.text.into_owned().into() }
    }

    fn into_event(self) -> Value {
        json!({"index": self.index, "delta": {self.key: self.text}})
    }
}
