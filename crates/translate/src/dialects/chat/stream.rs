//! Reads and writes the streamed answers of OpenAI Chat Completions.

use runpen_dialect::{Answer, ToolCall, parse_arguments};
use serde_json::{Map, Value, json};

use super::request::{CALL_SIGNATURE_FIELD, REASONING_FIELDS};
use crate::json::{items, items_mut, text};
use crate::stream::{Output, Piece, StopReason, StreamReader, StreamState, StreamWriter};

#[derive(Default)]
pub struct Reader {
    /// Nothing tells that one call is whole until all are, so they wait here for the stream's end.
    calls: Vec<OpenCall>,
}

struct OpenCall {
    /// The call's first delta, which has its index, id and name.
    first_delta: Value,
    arguments: String,
}

impl Reader {
    fn read_call_delta(&mut self, delta: &Value) {
        let arguments = text(&delta["function"]["arguments"]);
        let newest =
            self.calls.iter_mut().rfind(|call| call.first_delta["index"] == delta["index"]);
        match newest {
            // Some servers give every call the index 0, or none. Then a new id starts a new call.
            Some(call)
                if text(&delta["id"]).is_empty() || call.first_delta["id"] == delta["id"] =>
            {
                call.arguments += arguments;
            }
            _ => self
                .calls
                .push(OpenCall { first_delta: delta.clone(), arguments: arguments.into() }),
        }
    }
}

impl StreamReader for Reader {
    fn read(&mut self, event: &Value, state: &mut StreamState) -> Vec<Piece> {
        let Some(choice) = items(&event["choices"]).first() else { return Vec::new() };
        let delta = &choice["delta"];
        state.read_stop_reason(&choice["finish_reason"]);
        keep_reasoning(delta, &mut state.hidden.reasoning);
        for call_delta in items(&delta["tool_calls"]) {
            self.read_call_delta(call_delta);
        }
        // Mistral sends a list of parts, in which only the answer's have a `text`.
        let parts = items(&delta["content"]).iter().map(|part| &part["text"]);
        parts.chain([&delta["content"], &delta["refusal"]]).filter_map(Piece::text).collect()
    }

    fn finish(&mut self, state: &StreamState) -> Vec<Piece> {
        if !state.has_ended_well() {
            return Vec::new();
        }
        let pieces = self.calls.iter().map(|OpenCall { first_delta, arguments }| {
            let name = &first_delta["function"]["name"];
            Piece::call(&first_delta["id"], name, parse_arguments(arguments))
        });
        pieces.collect()
    }
}

/// Adds a delta's reasoning to `reasoning`, which is one object with the fields to send back.
fn keep_reasoning(delta: &Value, reasoning: &mut Vec<Value>) {
    if reasoning.is_empty() {
        reasoning.push(json!({}));
    }
    let Some(Value::Object(fields)) = reasoning.first_mut() else { return };
    for field in REASONING_FIELDS {
        match &delta[field] {
            Value::String(more) if !more.is_empty() => append(fields, field, more),
            Value::Array(details) if !details.is_empty() => {
                if let Value::Array(kept) = fields.entry(field).or_insert(json!([])) {
                    details.iter().for_each(|detail| keep_detail(kept, detail));
                }
            }
            _ => {}
        }
    }
    // A server that gives details repeats their text in `reasoning`.
    if fields.contains_key("reasoning_details") {
        fields.shift_remove("reasoning");
    }
    let mut calls = items(&delta["tool_calls"]).iter();
    if let Some(signature) = calls.find_map(|call| call.get(CALL_SIGNATURE_FIELD)) {
        fields.entry(CALL_SIGNATURE_FIELD).or_insert(signature.clone());
    }
}

fn append(fields: &mut Map<String, Value>, field: &str, more: &str) {
    match fields.get_mut(field) {
        Some(Value::String(so_far)) => so_far.push_str(more),
        _ => drop(fields.insert(field.into(), more.into())),
    }
}

/// A signature covers a whole text, so the pieces in which a detail's text came are joined again.
fn keep_detail(kept: &mut Vec<Value>, detail: &Value) {
    let is_same_detail = |last: &&mut Value| {
        last["type"] == detail["type"] && last["index"] == detail["index"] && last["data"].is_null()
    };
    let Some(Value::Object(last)) = kept.last_mut().filter(is_same_detail) else {
        return kept.push(detail.clone());
    };
    for (field, content) in detail.as_object().into_iter().flatten() {
        if matches!(field.as_str(), "text" | "summary") {
            append(last, field, text(content));
        } else if !content.is_null() && *content != "" {
            last.insert(field.clone(), content.clone());
        }
    }
}

pub struct Writer;

impl StreamWriter for Writer {
    fn start(&mut self, output: &mut Output) {
        send_delta(output, json!({"role": "assistant", "content": ""}));
    }

    fn write_text(&mut self, output: &mut Output, text: &str) {
        send_delta(output, json!({"content": text}));
    }

    fn write_call(&mut self, output: &mut Output, call: &ToolCall) {
        let mut wire =
            output.reply_with_call(call)["choices"][0]["message"]["tool_calls"][0].take();
        mark_if_free_form(&mut wire, call);
        wire["index"] = output.answer.calls.len().into();
        send_delta(output, json!({"tool_calls": [wire]}));
    }

    fn keep_alive(&mut self, output: &mut Output) {
        send_delta(output, json!({}));
    }

    fn end(&mut self, output: &mut Output, stop: StopReason) -> Value {
        let mut whole = output.whole_reply();
        let wire_calls = items_mut(&mut whole["choices"][0]["message"], "tool_calls");
        for (wire, call) in wire_calls.iter_mut().zip(&output.answer.calls) {
            mark_if_free_form(wire, call);
        }
        let finish_reason = &mut whole["choices"][0]["finish_reason"];
        match stop {
            StopReason::Done => {}
            StopReason::Length => *finish_reason = json!("length"),
            StopReason::Refusal => *finish_reason = json!("content_filter"),
        }
        output.send(&chunk(output, json!({}), finish_reason));
        output.send_data("[DONE]");
        whole
    }
}

/// The call of a free-form tool has a type of its own.
fn mark_if_free_form(wire: &mut Value, call: &ToolCall) {
    if call.input.is_string() {
        let custom = json!({"name": call.name, "input": call.input});
        *wire = json!({"index": wire["index"], "id": call.id, "type": "custom", "custom": custom});
    }
}

/// Sends any chunk but the last, which alone has a finish reason and the usage.
fn send_delta(output: &mut Output, delta: Value) {
    let mut chunk = chunk(output, delta, &Value::Null);
    chunk["usage"] = Value::Null;
    output.send(&chunk);
}

fn chunk(output: &Output, delta: Value, finish_reason: &Value) -> Value {
    let mut chunk = output.reply_with(&Answer { usage: output.answer.usage, ..Answer::default() });
    chunk["object"] = json!("chat.completion.chunk");
    chunk["choices"] = json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]);
    chunk
}
