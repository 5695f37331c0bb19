//! Anthropic Messages.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Answer, Message, Role, ToolCall, ToolResult, Usage, arguments, count, items, string, texts,
};

pub fn read_history(body: &Value) -> Vec<Message> {
    items(&body["messages"]).iter().map(read_message).collect()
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

pub fn read_whole(body: &Value) -> Answer {
    let message = read_message(body);
    let mut answer =
        Answer { text: message.texts.concat(), calls: message.calls, ..Answer::default() };
    update_usage(&mut answer.usage, &body["usage"]);
    answer
}

/// An event that says nothing but one more piece of a text, as nearly all do.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Piece<'a> {
    r#type: &'a str,
    index: u64,
    #[serde(borrow)]
    delta: PieceDelta<'a>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PieceDelta<'a> {
    r#type: &'a str,
    #[serde(borrow, alias = "partial_json", alias = "thinking")]
    text: Cow<'a, str>,
}

/// A stream's events, with each row of pieces as one, which is many times quicker to read.
pub fn joined_events(stream: &[u8]) -> Vec<Value> {
    let (mut events, mut row) = (Vec::new(), None::<(u64, &str, String)>);
    let as_event =
        |(index, key, text): (u64, &str, String)| json!({"index": index, "delta": {key: text}});
    crate::sse::each_data(stream, |data| {
        let piece = serde_json::from_str::<Piece<'_>>(data).ok().and_then(|it| {
            let key = match (it.r#type, it.delta.r#type) {
                ("content_block_delta", "text_delta") => "text",
                ("content_block_delta", "thinking_delta") => "thinking",
                ("content_block_delta", "input_json_delta") => "partial_json",
                _ => return None,
            };
            Some((it.index, key, it.delta.text))
        });
        match (piece, &mut row) {
            (Some(piece), Some(row)) if (piece.0, piece.1) == (row.0, row.1) => {
                row.2.push_str(&piece.2)
            }
            (Some((index, key, text)), _) => {
                events.extend(row.replace((index, key, text.into())).map(as_event))
            }
            (None, _) => events.extend(
                row.take().map(as_event).into_iter().chain(serde_json::from_str(data).ok()),
            ),
        }
    });
    events.extend(row.map(as_event));
    events
}

pub fn read_stream(events: &[Value]) -> Answer {
    let mut answer = Answer::default();
    let mut calls: BTreeMap<u64, (ToolCall, String)> = BTreeMap::new();
    for event in events {
        crate::Dialect::Messages.update_usage(&mut answer.usage, event);
        let (index, block, delta) =
            (count(&event["index"]), &event["content_block"], &event["delta"]);
        if block["type"] == "tool_use" {
            calls.insert(index, (read_call(block), String::new()));
        }
        answer.text.extend(block["text"].as_str().or(delta["text"].as_str()));
        if let Some((_, input)) = calls.get_mut(&index) {
            input.extend(delta["partial_json"].as_str());
        }
    }
    for (mut call, input) in calls.into_values() {
        if !input.is_empty() {
            call.input = arguments(&input);
        }
        answer.calls.push(call);
    }
    answer
}

/// Counts in a stream are running totals, and each event may name only some.
pub fn update_usage(usage: &mut Usage, wire: &Value) {
    for (field, key) in [
        (&mut usage.input, "input_tokens"),
        (&mut usage.output, "output_tokens"),
        (&mut usage.cache_read, "cache_read_input_tokens"),
        (&mut usage.cache_write, "cache_creation_input_tokens"),
    ] {
        *field = wire[key].as_u64().unwrap_or(*field);
    }
}

pub fn write_whole(answer: &Answer, id: &str, model: &str) -> Value {
    let text = (!answer.text.is_empty()).then(|| json!({"type": "text", "text": answer.text}));
    let thought = answer
        .signature
        .iter()
        .map(|it| json!({"type": "thinking", "thinking": "Let me see.", "signature": it}));
    let calls = answer.calls.iter().map(
        |call| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input}),
    );
    json!({
        "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model,
        "content": thought.chain(text).chain(calls).collect::<Vec<_>>(),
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

pub fn write_stream(answer: &Answer, id: &str, model: &str) -> Vec<Value> {
    let mut message = write_whole(answer, id, model);
    let content = std::mem::replace(&mut message["content"], json!([]));
    let stop_reason = message["stop_reason"].take();
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, block) in items(&content).iter().enumerate() {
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
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({
        "type": "message_delta",
        "delta": {"stop_reason": stop_reason, "stop_sequence": null},
        "usage": {"output_tokens": answer.usage.output},
    }));
    events.push(json!({"type": "message_stop"}));
    events
}
