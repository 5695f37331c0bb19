//! Reads and writes the streamed answers of OpenAI Chat Completions.

use runpen_dialect::{Answer, ToolCall, parse_arguments};
use serde_json::{Value, json};

use crate::json::{items, text};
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
        state.stop = StopReason::parse(&choice["finish_reason"]).or(state.stop);
        if delta["reasoning_content"].is_string() {
            state.reasoning.push(delta["reasoning_content"].clone());
        }
        for call_delta in items(&delta["tool_calls"]) {
            self.read_call_delta(call_delta);
        }
        Vec::from_iter(Piece::text(&delta["content"]).or(Piece::text(&delta["refusal"])))
    }

    fn finish(&mut self, state: &StreamState) -> Vec<Piece> {
        if state.stop.is_none() {
            return Vec::new();
        }
        let pieces = self.calls.iter().map(|OpenCall { first_delta, arguments }| {
            let name = &first_delta["function"]["name"];
            Piece::call(&first_delta["id"], name, parse_arguments(arguments))
        });
        pieces.collect()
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
        wire["index"] = output.answer.calls.len().into();
        send_delta(output, json!({"tool_calls": [wire]}));
    }

    fn keep_alive(&mut self, output: &mut Output) {
        send_delta(output, json!({}));
    }

    fn end(&mut self, output: &mut Output, stop: StopReason) -> Value {
        let mut whole = output.whole_reply();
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
