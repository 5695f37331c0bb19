//! Reads and writes the streamed answers of Anthropic Messages.

use std::collections::BTreeMap;

use runpen_dialect::{ToolCall, parse_arguments};
use serde_json::{Value, json};

use crate::json::text;
use crate::stream::{Output, Piece, StopReason, StreamReader, StreamState, StreamWriter};

#[derive(Default)]
pub struct Reader {
    /// The blocks that have started and not stopped, by their index.
    open_blocks: BTreeMap<u64, OpenBlock>,
}

struct OpenBlock {
    /// The block as it started, with any thinking and signature that came later.
    block: Value,
    /// For a tool call, the text of its arguments so far.
    arguments: String,
}

impl OpenBlock {
    fn append(&mut self, delta: &Value) {
        self.arguments += text(&delta["partial_json"]);
        for key in ["thinking", "signature"] {
            if let Some(more) = delta[key].as_str() {
                self.block[key] = [text(&self.block[key]), more].concat().into();
            }
        }
    }

    /// Gives a tool call, and keeps reasoning in `state`. Text has passed already.
    fn close(self, state: &mut StreamState) -> Option<Piece> {
        let Self { block, arguments } = self;
        if block["type"] == "tool_use" {
            let input = if arguments.is_empty() {
                block["input"].clone()
            } else {
                parse_arguments(&arguments)
            };
            return Some(Piece::call(&block["id"], &block["name"], input));
        }
        if text(&block["type"]).ends_with("thinking") {
            state.hidden.reasoning.push(block);
        }
        None
    }
}

impl StreamReader for Reader {
    fn read(&mut self, event: &Value, state: &mut StreamState) -> Vec<Piece> {
        let index = event["index"].as_u64().unwrap_or(0);
        let block = &event["content_block"];
        let delta = &event["delta"];
        state.read_stop_reason(&delta["stop_reason"]);
        let piece = match text(&event["type"]) {
            "content_block_start" if block.is_object() => {
                let open = OpenBlock { block: block.clone(), arguments: String::new() };
                self.open_blocks.insert(index, open);
                Piece::text(&block["text"])
            }
            "content_block_delta" => {
                if let Some(open) = self.open_blocks.get_mut(&index) {
                    open.append(delta);
                }
                Piece::text(&delta["text"])
            }
            "content_block_stop" => {
                self.open_blocks.remove(&index).and_then(|open| open.close(state))
            }
            _ => None,
        };
        Vec::from_iter(piece)
    }
}

#[derive(Default)]
pub struct Writer {
    /// The index of the block under way, or else of the next block.
    index: usize,
    is_in_text: bool,
}

impl Writer {
    fn start_block(&self, output: &mut Output, block: Value) {
        output.send(
            &json!({"type": "content_block_start", "index": self.index, "content_block": block}),
        );
    }

    fn send_delta(&self, output: &mut Output, delta: Value) {
        output.send(&json!({"type": "content_block_delta", "index": self.index, "delta": delta}));
    }

    fn stop_block(&mut self, output: &mut Output) {
        output.send(&json!({"type": "content_block_stop", "index": self.index}));
        self.index += 1;
    }

    fn stop_text(&mut self, output: &mut Output) {
        if self.is_in_text {
            self.is_in_text = false;
            self.stop_block(output);
        }
    }
}

impl StreamWriter for Writer {
    fn start(&mut self, output: &mut Output) {
        let mut message = output.empty_reply();
        message["stop_reason"] = Value::Null;
        output.send(&json!({"type": "message_start", "message": message}));
    }

    fn write_text(&mut self, output: &mut Output, text: &str) {
        if !self.is_in_text {
            self.is_in_text = true;
            self.start_block(output, json!({"type": "text", "text": ""}));
        }
        self.send_delta(output, json!({"type": "text_delta", "text": text}));
    }

    fn write_call(&mut self, output: &mut Output, call: &ToolCall) {
        self.stop_text(output);
        let mut block = output.reply_with_call(call)["content"][0].take();
        block["input"] = json!({});
        self.start_block(output, block);
        let arguments = call.input.to_string();
        self.send_delta(output, json!({"type": "input_json_delta", "partial_json": arguments}));
        self.stop_block(output);
    }

    fn keep_alive(&mut self, output: &mut Output) {
        output.send(&json!({"type": "ping"}));
    }

    fn end(&mut self, output: &mut Output, stop: StopReason) -> Value {
        self.stop_text(output);
        let mut whole = output.whole_reply();
        match stop {
            StopReason::Done => {}
            StopReason::Length => whole["stop_reason"] = json!("max_tokens"),
            StopReason::Refusal => whole["stop_reason"] = json!("refusal"),
        }
        output.send(&json!({
            "type": "message_delta",
            "delta": {"stop_reason": whole["stop_reason"], "stop_sequence": null},
            "usage": whole["usage"],
        }));
        output.send(&json!({"type": "message_stop"}));
        whole
    }
}
