//! Reads a provider's stream, event by event.

use std::collections::BTreeMap;

use runpen_dialect::{Dialect, ToolCall, Usage, arguments, error_message};
use serde_json::Value;

use super::{Piece, Stop};
use crate::{items, text};

pub struct Reader {
    dialect: Dialect,
    /// Blocks or calls that are not yet whole, each with its arguments so far.
    open: BTreeMap<u64, (Value, String)>,
    /// Whether the item under way has sent its text in parts, and whether any item has ended.
    has_deltas: bool,
    has_items: bool,
    pub stop: Option<Stop>,
    pub usage: Usage,
    pub error: Option<String>,
    pub reasoning: Vec<Value>,
}

fn call(id: &Value, name: &Value, input: Value) -> Piece {
    Piece::Call(ToolCall { id: text(id).into(), name: text(name).into(), input })
}

fn said(value: &Value) -> Option<Piece> {
    value.as_str().filter(|it| !it.is_empty()).map(|it| Piece::Text(it.into()))
}

fn stop_of(reason: &Value) -> Option<Stop> {
    Some(match reason.as_str().filter(|it| !it.is_empty())? {
        "max_tokens"
        | "model_context_window_exceeded"
        | "length"
        | "max_output_tokens"
        | "MAX_TOKENS" => Stop::Length,
        "refusal" | "content_filter" | "SAFETY" | "RECITATION" | "BLOCKLIST"
        | "PROHIBITED_CONTENT" | "SPII" => Stop::Refusal,
        _ => Stop::Done,
    })
}

impl Reader {
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            open: BTreeMap::new(),
            has_deltas: false,
            has_items: false,
            stop: None,
            usage: Usage::default(),
            error: None,
            reasoning: Vec::new(),
        }
    }

    pub(super) fn read(&mut self, event: &Value) -> Vec<Piece> {
        self.error = self.error.take().or(error_message(event));
        self.dialect.update_usage(&mut self.usage, event);
        let pieces = match self.dialect {
            Dialect::Messages => Vec::from_iter(self.messages(event)),
            Dialect::Chat => Vec::from_iter(self.chat(event)),
            Dialect::Responses => self.responses(event),
            Dialect::Gemini => self.gemini(event),
        };
        if pieces.is_empty() { vec![Piece::Beat] } else { pieces }
    }

    /// `whole` is the body, if it was no stream.
    pub(super) fn finish(&mut self, whole: Option<&[u8]>) -> Vec<Piece> {
        if let Some(body) = whole {
            let answer = self.dialect.read_answer(body);
            (self.usage, self.error) = (answer.usage, answer.error);
            self.stop = (!answer.text.is_empty() || !answer.calls.is_empty()).then_some(Stop::Done);
            return said(&answer.text.into())
                .into_iter()
                .chain(answer.calls.into_iter().map(Piece::Call))
                .collect();
        }
        // Nothing tells that one of its calls is whole, until all are.
        let is_due = self.dialect == Dialect::Chat && self.stop.is_some();
        self.open
            .values()
            .filter(|_| is_due)
            .map(|(it, input)| call(&it["id"], &it["function"]["name"], arguments(input)))
            .collect()
    }

    fn messages(&mut self, event: &Value) -> Option<Piece> {
        let (index, delta) = (event["index"].as_u64().unwrap_or(0), &event["delta"]);
        self.stop = stop_of(&delta["stop_reason"]).or(self.stop);
        match text(&event["type"]) {
            "content_block_start" if event["content_block"].is_object() => {
                self.open.insert(index, (event["content_block"].clone(), String::new()));
                said(&event["content_block"]["text"])
            }
            "content_block_delta" => {
                if let Some((block, input)) = self.open.get_mut(&index) {
                    *input += text(&delta["partial_json"]);
                    for key in
                        ["thinking", "signature"].into_iter().filter(|it| delta[it].is_string())
                    {
                        block[key] = [text(&block[key]), text(&delta[key])].concat().into();
                    }
                }
                said(&delta["text"])
            }
            "content_block_stop" => {
                let (block, input) = self.open.remove(&index)?;
                self.reasoning
                    .extend(text(&block["type"]).ends_with("thinking").then(|| block.clone()));
                let input =
                    if input.is_empty() { block["input"].clone() } else { arguments(&input) };
                (block["type"] == "tool_use").then(|| call(&block["id"], &block["name"], input))
            }
            _ => None,
        }
    }

    fn chat(&mut self, event: &Value) -> Option<Piece> {
        let choice = items(&event["choices"]).first()?;
        let delta = &choice["delta"];
        self.stop = stop_of(&choice["finish_reason"]).or(self.stop);
        self.reasoning.extend(delta.get("reasoning_content").filter(|it| it.is_string()).cloned());
        for wire in items(&delta["tool_calls"]) {
            // Some servers give every call the index 0, or none. Then a new id starts a new one.
            let newest = self.open.iter().rfind(|(_, (it, _))| it["index"] == wire["index"]);
            let same = newest
                .filter(|(_, (it, _))| text(&wire["id"]).is_empty() || it["id"] == wire["id"]);
            let place = same.map_or(self.open.len() as u64, |(place, _)| *place);
            self.open.entry(place).or_insert((wire.clone(), String::new())).1 +=
                text(&wire["function"]["arguments"]);
        }
        said(&delta["content"]).or(said(&delta["refusal"]))
    }

    fn responses(&mut self, event: &Value) -> Vec<Piece> {
        let response = &event["response"];
        match text(&event["type"]) {
            "response.output_text.delta" | "response.refusal.delta" => {
                self.has_deltas = true;
                Vec::from_iter(said(&event["delta"]))
            }
            "response.output_item.done" => self.item(&event["item"]),
            "response.completed" | "response.incomplete" => {
                self.stop = stop_of(&response["incomplete_details"]["reason"]).or(Some(Stop::Done));
                let unsent = if self.has_items { &[] } else { items(&response["output"]) };
                unsent.iter().flat_map(|it| self.item(it)).collect()
            }
            _ => Vec::new(),
        }
    }

    fn item(&mut self, item: &Value) -> Vec<Piece> {
        self.has_items = true;
        match text(&item["type"]) {
            "message" if !std::mem::take(&mut self.has_deltas) => {
                items(&item["content"]).iter().filter_map(|it| said(&it["text"])).collect()
            }
            "function_call" => {
                vec![call(&item["call_id"], &item["name"], arguments(text(&item["arguments"])))]
            }
            kind => {
                self.reasoning.extend(
                    (kind == "reasoning" && item["encrypted_content"].is_string())
                        .then(|| item.clone()),
                );
                Vec::new()
            }
        }
    }

    fn gemini(&mut self, event: &Value) -> Vec<Piece> {
        let (candidate, mut pieces) = (&event["candidates"][0], Vec::new());
        let blocked = event["promptFeedback"].get("blockReason").map(|_| Stop::Refusal);
        self.stop = stop_of(&candidate["finishReason"]).or(blocked).or(self.stop);
        if text(&candidate["finishReason"]).starts_with("MALFORMED") {
            self.error = Some("the model's answer was malformed".into());
        }
        for part in items(&candidate["content"]["parts"]).iter().filter(|it| it["thought"] != true)
        {
            pieces.extend(said(&part["text"]));
            if let Some(it) = part.get("functionCall") {
                self.reasoning.extend(part.get("thoughtSignature").cloned());
                pieces.push(call(&it["id"], &it["name"], it["args"].clone()));
            }
        }
        pieces
    }
}
