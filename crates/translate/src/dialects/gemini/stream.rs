//! Reads and writes the streamed answers of Google's `generateContent`.

use runpen_dialect::ToolCall;
use serde_json::{Value, json};

use super::request::UNSIGNED;
use crate::json::items;
use crate::stream::{Output, Piece, StopReason, StreamReader, StreamState, StreamWriter};

pub struct Reader;

impl StreamReader for Reader {
    fn read(&mut self, event: &Value, state: &mut StreamState) -> Vec<Piece> {
        let candidate = &event["candidates"][0];
        state.read_stop_reason(&candidate["finishReason"]);
        if event["promptFeedback"].get("blockReason").is_some() {
            state.stop = Some(StopReason::Refusal);
        }
        let mut pieces = Vec::new();
        let parts = items(&candidate["content"]["parts"]);
        for part in parts.iter().filter(|part| part["thought"] != true) {
            pieces.extend(Piece::text(&part["text"]));
            if let Some(call) = part.get("functionCall") {
                state.hidden.reasoning.extend(part.get("thoughtSignature").cloned());
                pieces.push(Piece::call(&call["id"], &call["name"], call["args"].clone()));
            }
        }
        pieces
    }
}

pub struct Writer {
    /// Whether each reply goes in the envelope that is used with a Google login. Errors never do.
    pub is_enveloped: bool,
}

impl Writer {
    fn wrap(&self, reply: Value) -> Value {
        if self.is_enveloped { json!({"response": reply}) } else { reply }
    }

    fn send_part(&self, output: &mut Output, part: Value) {
        let chunk = json!({
            "candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0}],
            "modelVersion": output.options.model,
            "responseId": output.options.id,
        });
        output.send(&self.wrap(chunk));
    }
}

impl StreamWriter for Writer {
    fn start(&mut self, _: &mut Output) {}

    fn write_text(&mut self, output: &mut Output, text: &str) {
        self.send_part(output, json!({"text": text}));
    }

    fn write_call(&mut self, output: &mut Output, call: &ToolCall) {
        let mut part = output.reply_with_call(call)["candidates"][0]["content"]["parts"][0].take();
        // Only the first call of a turn is signed.
        if output.answer.calls.is_empty() {
            part["thoughtSignature"] = UNSIGNED.into();
        }
        self.send_part(output, part);
    }

    /// Google's clients take a comment for the start of an error, and every event for a chunk.
    fn keep_alive(&mut self, output: &mut Output) {
        output.send_blank_line();
    }

    fn end(&mut self, output: &mut Output, stop: StopReason) -> Value {
        let mut whole = output.whole_reply();
        let finish_reason = &mut whole["candidates"][0]["finishReason"];
        match stop {
            StopReason::Done => {}
            StopReason::Length => *finish_reason = json!("MAX_TOKENS"),
            StopReason::Refusal => *finish_reason = json!("SAFETY"),
        }
        let mut last_chunk = whole.clone();
        last_chunk["candidates"][0]["content"]["parts"] = json!([{"text": ""}]);
        output.send(&self.wrap(last_chunk));
        self.wrap(whole)
    }
}
