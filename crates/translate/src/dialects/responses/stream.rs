//! Reads and writes the streamed answers of OpenAI Responses.

use runpen_dialect::{ToolCall, parse_arguments};
use serde_json::{Value, json};

use super::client_tools;
use super::request::PLAIN_SUMMARY_PREFIX;
use crate::json::{items, text};
use crate::stream::{Output, Piece, StopReason, StreamReader, StreamState, StreamWriter};

#[derive(Default)]
pub struct Reader {
    /// Whether the message under way has sent its text as deltas.
    has_text_deltas: bool,
    /// Whether any item has ended. Some servers send the items only in the closing event.
    has_items: bool,
}

impl Reader {
    fn read_item(&mut self, item: &Value, state: &mut StreamState) -> Vec<Piece> {
        self.has_items = true;
        if let Some(phase) = item["phase"].as_str() {
            state.hidden.phase = Some(phase.into());
        }
        match text(&item["type"]) {
            "message" if self.has_text_deltas => {
                self.has_text_deltas = false;
                Vec::new()
            }
            "message" => items(&item["content"])
                .iter()
                .filter_map(|part| Piece::text(&part["text"]).or(Piece::text(&part["refusal"])))
                .collect(),
            "function_call" => {
                let input = parse_arguments(text(&item["arguments"]));
                vec![Piece::call(&item["call_id"], &item["name"], input)]
            }
            "reasoning" if item["encrypted_content"].is_string() => {
                state.hidden.reasoning.push(item.clone());
                Vec::new()
            }
            _ => Vec::new(),
        }
    }
}

impl StreamReader for Reader {
    fn read(&mut self, event: &Value, state: &mut StreamState) -> Vec<Piece> {
        match text(&event["type"]) {
            "response.output_text.delta" | "response.refusal.delta" => {
                self.has_text_deltas = true;
                Vec::from_iter(Piece::text(&event["delta"]))
            }
            "response.output_item.done" => self.read_item(&event["item"], state),
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                let response = &event["response"];
                let by_kind = json!(kind.trim_start_matches("response."));
                let reasons = [&response["incomplete_details"]["reason"], &response["status"]];
                let reason = reasons.into_iter().find(|reason| reason.is_string());
                state.read_stop_reason(reason.unwrap_or(&by_kind));
                let unsent = if self.has_items { &[] } else { items(&response["output"]) };
                unsent.iter().flat_map(|item| self.read_item(item, state)).collect()
            }
            _ => Vec::new(),
        }
    }
}

pub struct Writer {
    /// The functions that stand for tools with a type of their own.
    typed_tools: Vec<String>,
    finished_items: Vec<Value>,
    /// The text so far, if the item under way is a message.
    open_text: Option<String>,
    sequence_number: u64,
}

impl Writer {
    pub fn new(typed_tools: Vec<String>) -> Self {
        Self { typed_tools, finished_items: Vec::new(), open_text: None, sequence_number: 0 }
    }

    fn send(&mut self, output: &mut Output, mut event: Value) {
        event["sequence_number"] = self.sequence_number.into();
        self.sequence_number += 1;
        output.send(&event);
    }

    fn send_in_progress(&mut self, output: &mut Output, kind: &str) {
        let mut response = output.empty_reply();
        response["status"] = json!("in_progress");
        response["usage"] = Value::Null;
        self.send(output, json!({"type": kind, "response": response}));
    }

    /// Sends `fields` as an event about the item under way.
    fn send_item_event(&mut self, output: &mut Output, kind: &str, mut fields: Value) {
        fields["type"] = format!("response.{kind}").into();
        fields["output_index"] = self.finished_items.len().into();
        self.send(output, fields);
    }

    /// Sends `fields` as an event about the text of the message under way.
    fn send_text_event(&mut self, output: &mut Output, kind: &str, mut fields: Value) {
        fields["item_id"] = self.message_id(output).into();
        fields["content_index"] = 0.into();
        self.send_item_event(output, kind, fields);
    }

    fn message_id(&self, output: &Output) -> String {
        format!("msg_{}_{}", output.options.id, self.finished_items.len())
    }

    fn message(&self, output: &Output, status: &str, content: Value) -> Value {
        json!({
            "type": "message",
            "id": self.message_id(output),
            "role": "assistant",
            "status": status,
            "content": content,
        })
    }

    fn finish_item(&mut self, output: &mut Output, item: Value) {
        self.send_item_event(output, "output_item.done", json!({"item": item}));
        self.finished_items.push(item);
    }

    fn finish_text(&mut self, output: &mut Output) {
        let Some(text) = self.open_text.take() else { return };
        let part = text_part(&text);
        self.send_text_event(output, "output_text.done", json!({"text": text, "logprobs": []}));
        self.send_text_event(output, "content_part.done", json!({"part": part}));
        let message = self.message(output, "completed", json!([part]));
        self.finish_item(output, message);
    }
}

impl StreamWriter for Writer {
    fn start(&mut self, output: &mut Output) {
        self.send_in_progress(output, "response.created");
    }

    fn write_text(&mut self, output: &mut Output, text: &str) {
        if self.open_text.is_none() {
            let message = self.message(output, "in_progress", json!([]));
            self.send_item_event(output, "output_item.added", json!({"item": message}));
            self.send_text_event(output, "content_part.added", json!({"part": text_part("")}));
        }
        self.open_text.get_or_insert_default().push_str(text);
        self.send_text_event(output, "output_text.delta", json!({"delta": text, "logprobs": []}));
    }

    fn write_call(&mut self, output: &mut Output, call: &ToolCall) {
        self.finish_text(output);
        if self.typed_tools.contains(&call.name) {
            let item = client_tools::write_call(call);
            self.send_item_event(output, "output_item.added", json!({"item": item}));
            return self.finish_item(output, item);
        }
        let item = output.reply_with_call(call)["output"][0].take();
        let input_key = if call.input.is_string() { "input" } else { "arguments" };

        let mut added = item.clone();
        added[input_key] = json!("");
        added["status"] = json!("in_progress");
        self.send_item_event(output, "output_item.added", json!({"item": added}));

        let kind = format!("{}_{input_key}", text(&item["type"]));
        let delta = json!({"item_id": item["id"], "delta": item[input_key]});
        self.send_item_event(output, &format!("{kind}.delta"), delta);
        let done = json!({"item_id": item["id"], input_key: item[input_key]});
        self.send_item_event(output, &format!("{kind}.done"), done);
        self.finish_item(output, item);
    }

    fn keep_alive(&mut self, output: &mut Output) {
        self.send_in_progress(output, "response.in_progress");
    }

    fn end(&mut self, output: &mut Output, stop: StopReason) -> Value {
        self.finish_text(output);
        if output.options.is_summary {
            let summary = json!({
                "type": "compaction",
                "id": format!("cmp_{}", output.options.id),
                "encrypted_content": format!("{PLAIN_SUMMARY_PREFIX}{}", output.answer.text),
            });
            self.finish_item(output, summary);
        }
        let mut whole = output.whole_reply();
        whole["output"] = json!(self.finished_items);
        let incomplete_reason = match stop {
            StopReason::Done => None,
            StopReason::Length => Some("max_output_tokens"),
            StopReason::Refusal => Some("content_filter"),
        };
        if let Some(reason) = incomplete_reason {
            whole["status"] = json!("incomplete");
            whole["incomplete_details"] = json!({"reason": reason});
        }
        let kind = format!("response.{}", text(&whole["status"]));
        self.send(output, json!({"type": kind, "response": whole}));
        whole
    }

    fn fail(&mut self, output: &mut Output, error: &Value) {
        let mut response = output.empty_reply();
        response["status"] = json!("failed");
        response["error"] = error["error"].clone();
        // In mid-stream, clients take only this code for a request that must not be sent again.
        if response["error"]["code"] == "invalid_request" {
            response["error"]["code"] = json!("invalid_prompt");
        }
        self.send(output, json!({"type": "response.failed", "response": response}));
    }
}

fn text_part(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": []})
}
