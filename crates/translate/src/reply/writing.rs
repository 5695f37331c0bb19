//! Writes an answer in the agent's dialect, piece by piece.

use runpen_dialect::{Answer, Dialect, ToolCall, Usage};
use serde_json::{Value, json};

use super::{Piece, Stop, Wish};
use crate::error::error;
use crate::gemini::UNSIGNED;
use crate::responses::OWN_SUMMARY;
use crate::text;

/// Agents give up on a silent stream. One beat in this many reaches them.
const BEATS: u32 = 16;
/// The status that an error in mid-stream stands for, so that the agent tries again.
const BROKEN: u16 = 503;

pub struct Writer {
    pub(super) wish: Wish,
    /// All so far.
    answer: Answer,
    /// The blocks or items that are finished.
    done: Vec<Value>,
    open_text: Option<String>,
    events: u64,
    beats: u32,
    out: String,
}

impl Writer {
    pub(super) fn new(wish: Wish) -> Self {
        let mut writer = Self {
            wish,
            answer: Answer::default(),
            done: Vec::new(),
            open_text: None,
            events: 0,
            beats: 0,
            out: String::new(),
        };
        let mut start = writer.whole(&Answer::default());
        match writer.wish.dialect {
            Dialect::Messages => {
                start["stop_reason"] = Value::Null;
                writer.send(json!({"type": "message_start", "message": start}));
            }
            Dialect::Chat => writer.chunk(json!({"role": "assistant", "content": ""}), Value::Null),
            Dialect::Responses => writer.under_way("response.created"),
            Dialect::Gemini => {}
        }
        writer
    }

    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.out)
    }

    fn whole(&self, answer: &Answer) -> Value {
        self.wish.dialect.whole(answer, &self.wish.id, &self.wish.model)
    }

    /// A reply that has only this call.
    fn with_call(&self, call: &ToolCall) -> Value {
        self.whole(&Answer { calls: vec![call.clone()], ..Answer::default() })
    }

    fn enveloped(&self, reply: Value) -> Value {
        if self.wish.is_enveloped && reply.get("error").is_none() {
            json!({"response": reply})
        } else {
            reply
        }
    }

    fn send(&mut self, mut event: Value) {
        if self.wish.dialect == Dialect::Responses {
            event["sequence_number"] = self.events.into();
        }
        self.events += 1;
        if self.wish.is_streamed {
            self.out.extend(event["type"].as_str().map(|name| format!("event: {name}\n")));
            self.out += &format!("data: {}\n\n", self.enveloped(event));
        }
    }

    fn chunk(&mut self, delta: Value, finish_reason: Value) {
        let mut chunk = self.whole(&self.answer_usage());
        (chunk["object"], chunk["choices"]) = (
            json!("chat.completion.chunk"),
            json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]),
        );
        if finish_reason.is_null() {
            chunk["usage"] = Value::Null;
        }
        self.send(chunk);
    }

    fn answer_usage(&self) -> Answer {
        Answer { usage: self.answer.usage, ..Answer::default() }
    }

    fn under_way(&mut self, kind: &str) {
        let mut response = self.whole(&Answer::default());
        (response["status"], response["usage"]) = (json!("in_progress"), Value::Null);
        self.send(json!({"type": kind, "response": response}));
    }

    /// An event about the item under way. `more` has its own fields.
    fn of_item(&mut self, kind: &str, mut more: Value) {
        (more["type"], more["output_index"]) =
            (format!("response.{kind}").into(), self.done.len().into());
        self.send(more);
    }

    fn of_text(&mut self, kind: &str, mut more: Value) {
        (more["item_id"], more["content_index"]) = (self.message("")["id"].take(), 0.into());
        self.of_item(kind, more);
    }

    fn message(&self, text: &str) -> Value {
        let content = [json!({"type": "output_text", "text": text, "annotations": []})];
        json!({"type": "message", "id": format!("msg_{}_{}", self.wish.id, self.done.len()), "role": "assistant", "status": "completed", "content": content})
    }

    fn of_block(&mut self, kind: &str, field: &str, value: Value) {
        self.send(json!({"type": format!("content_block_{kind}"), "index": self.done.len(), field: value}));
    }

    fn end_part(&mut self, part: Value) {
        match self.wish.dialect {
            Dialect::Messages => {
                self.send(json!({"type": "content_block_stop", "index": self.done.len()}))
            }
            Dialect::Responses => self.of_item("output_item.done", json!({"item": part})),
            Dialect::Chat | Dialect::Gemini => {}
        }
        self.done.push(part);
    }

    fn gemini_part(&mut self, part: Value) {
        self.send(json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0}], "modelVersion": self.wish.model, "responseId": self.wish.id}));
    }

    pub(super) fn write(&mut self, piece: Piece) {
        match piece {
            Piece::Text(text) if !self.wish.is_summary => {
                self.write_text(&text);
                self.answer.text += &text;
            }
            Piece::Call(call) if !self.wish.is_summary => {
                self.end_text();
                self.write_call(&call);
                self.answer.calls.push(call);
            }
            other => {
                if let Piece::Text(text) = other {
                    self.answer.text += &text;
                }
                self.beats += 1;
                match self.wish.dialect {
                    _ if !self.beats.is_multiple_of(BEATS) => {}
                    Dialect::Messages => self.send(json!({"type": "ping"})),
                    Dialect::Chat => self.chunk(json!({}), Value::Null),
                    Dialect::Responses => self.under_way("response.in_progress"),
                    Dialect::Gemini => {}
                }
            }
        }
    }

    fn write_text(&mut self, text: &str) {
        let is_first = self.open_text.is_none();
        self.open_text.get_or_insert_default().push_str(text);
        match self.wish.dialect {
            Dialect::Messages => {
                if is_first {
                    self.of_block("start", "content_block", json!({"type": "text", "text": ""}));
                }
                self.of_block("delta", "delta", json!({"type": "text_delta", "text": text}));
            }
            Dialect::Responses => {
                if is_first {
                    let mut item = self.message("");
                    let part = std::mem::replace(&mut item["content"], json!([]))[0].take();
                    item["status"] = json!("in_progress");
                    self.of_item("output_item.added", json!({"item": item}));
                    self.of_text("content_part.added", json!({"part": part}));
                }
                self.of_text("output_text.delta", json!({"delta": text, "logprobs": []}));
            }
            Dialect::Chat => self.chunk(json!({"content": text}), Value::Null),
            Dialect::Gemini => self.gemini_part(json!({"text": text})),
        }
    }

    fn end_text(&mut self) {
        let Some(text) = self.open_text.take() else { return };
        let item = self.message(&text);
        if self.wish.dialect == Dialect::Responses {
            self.of_text("output_text.done", json!({"text": text, "logprobs": []}));
            self.of_text("content_part.done", json!({"part": item["content"][0]}));
        }
        self.end_part(item);
    }

    fn write_call(&mut self, call: &ToolCall) {
        let mut whole = self.with_call(call);
        match self.wish.dialect {
            Dialect::Messages => {
                let mut block = whole["content"][0].take();
                block["input"] = json!({});
                self.of_block("start", "content_block", block.clone());
                self.of_block(
                    "delta",
                    "delta",
                    json!({"type": "input_json_delta", "partial_json": call.input.to_string()}),
                );
                self.end_part(block);
            }
            Dialect::Responses => {
                let item = whole["output"][0].take();
                let field = if call.input.is_string() { "input" } else { "arguments" };
                let (mut added, kind) = (item.clone(), format!("{}_{field}", text(&item["type"])));
                (added[field], added["status"]) = (json!(""), json!("in_progress"));
                self.of_item("output_item.added", json!({"item": added}));
                self.of_item(
                    &format!("{kind}.delta"),
                    json!({"item_id": item["id"], "delta": item[field]}),
                );
                self.of_item(
                    &format!("{kind}.done"),
                    json!({"item_id": item["id"], field: item[field]}),
                );
                self.end_part(item);
            }
            Dialect::Chat => {
                let mut wire = whole["choices"][0]["message"]["tool_calls"][0].take();
                wire["index"] = self.answer.calls.len().into();
                self.chunk(json!({"tool_calls": [wire]}), Value::Null);
            }
            Dialect::Gemini => {
                let mut part = whole["candidates"][0]["content"]["parts"][0].take();
                if self.answer.calls.is_empty() {
                    part["thoughtSignature"] = UNSIGNED.into();
                }
                self.gemini_part(part);
            }
        }
    }

    pub(super) fn finish(mut self, ending: Result<Stop, String>, usage: Usage) -> String {
        self.answer.usage = usage;
        let whole = match ending {
            Ok(stop) => self.end(stop),
            Err(message) => {
                let error = error(self.wish.dialect, BROKEN, &message);
                let mut response = self.whole(&Answer::default());
                (response["status"], response["error"]) = (json!("failed"), error["error"].clone());
                let is_responses = self.wish.dialect == Dialect::Responses;
                self.send(if is_responses {
                    json!({"type": "response.failed", "response": response})
                } else {
                    error.clone()
                });
                error
            }
        };
        if self.wish.is_streamed { self.out } else { self.enveloped(whole).to_string() }
    }

    /// Gives the whole reply.
    fn end(&mut self, stop: Stop) -> Value {
        self.end_text();
        let mut whole = self.whole(&self.answer);
        let reason = |field: &mut Value, [length, refusal]: [&str; 2]| {
            match stop {
                Stop::Done => {}
                Stop::Length => *field = length.into(),
                Stop::Refusal => *field = refusal.into(),
            }
            field.clone()
        };
        match self.wish.dialect {
            Dialect::Messages => {
                let reason = reason(&mut whole["stop_reason"], ["max_tokens", "refusal"]);
                self.send(json!({"type": "message_delta", "delta": {"stop_reason": reason, "stop_sequence": null}, "usage": whole["usage"]}));
                self.send(json!({"type": "message_stop"}));
            }
            Dialect::Chat => {
                self.chunk(
                    json!({}),
                    reason(&mut whole["choices"][0]["finish_reason"], ["length", "content_filter"]),
                );
                self.out += "data: [DONE]\n\n";
            }
            Dialect::Responses => {
                if self.wish.is_summary {
                    self.end_part(json!({"type": "compaction", "id": format!("cmp_{}", self.wish.id), "encrypted_content": format!("{OWN_SUMMARY}{}", self.answer.text)}));
                }
                whole["output"] = json!(self.done);
                if stop != Stop::Done {
                    whole["status"] = json!("incomplete");
                    reason(
                        &mut whole["incomplete_details"]["reason"],
                        ["max_output_tokens", "content_filter"],
                    );
                }
                self.send(json!({"type": format!("response.{}", text(&whole["status"])), "response": whole}));
            }
            Dialect::Gemini => {
                reason(&mut whole["candidates"][0]["finishReason"], ["MAX_TOKENS", "SAFETY"]);
                let mut last = whole.clone();
                last["candidates"][0]["content"]["parts"] = json!([{"text": ""}]);
                self.send(last);
            }
        }
        whole
    }
}
