//! OpenAI Chat Completions.

use serde_json::{Value, json};

use super::openai_usage;
use crate::conversation::{Answer, Message, Role, ToolCall, ToolResult, Usage};
use crate::json::{count, items, string, texts, tool_names};
use crate::reading::Stop;
use crate::sse;
use crate::tool_arguments::parse_arguments;
use crate::wire_format::WireFormat;

pub struct Chat;

impl WireFormat for Chat {
    fn read_tools(&self, request: &Value) -> Vec<String> {
        tool_names(&request["tools"])
    }

    fn read_history(&self, request: &Value) -> Vec<Message> {
        items(&request["messages"]).iter().map(read_message).collect()
    }

    /// A whole reply reads as a stream of one chunk, which has `message` in place of `delta`.
    fn read_whole(&self, reply: &Value) -> Answer {
        read_chunks(std::slice::from_ref(reply), "message")
    }

    fn read_stream(&self, events: &[Value]) -> Answer {
        read_chunks(events, "delta")
    }

    fn is_own(&self, event: &Value) -> bool {
        // The older Completions API has choices too, with a text in place of a message.
        let choice = &event["choices"][0];
        let has_message = choice["delta"].is_object() || choice["message"].is_object();
        event["choices"].is_array() && (has_message || choice.get("text").is_none())
    }

    fn read_stop(&self, event: &Value) -> Option<Stop> {
        Stop::named(&first_choice(event)["finish_reason"])
    }

    fn update_usage(&self, usage: &mut Usage, event: &Value) {
        // Groq and Moonshot may have a stream's counts in a place of their own.
        let places = [event, &event["x_groq"], &event["choices"][0]];
        let read = |place: &Value| openai_usage::read(&place["usage"], "prompt", "completion");
        if let Some(newer) = places.into_iter().find_map(read) {
            *usage = newer;
        }
    }

    fn write_whole(&self, answer: &Answer, id: &str, model: &str) -> Value {
        let mut message = json!({"role": "assistant", "content": answer.text});
        if let Some(signature) = &answer.signature {
            message["reasoning_content"] = json!(signature);
        }
        if !answer.calls.is_empty() {
            let calls = answer.calls.iter().enumerate().map(|(index, call)| {
                let function = json!({"name": call.name, "arguments": call.input.to_string()});
                json!({"index": index, "id": call.id, "type": "function", "function": function})
            });
            message["tool_calls"] = calls.collect();
        }
        let finish_reason = if answer.calls.is_empty() { "stop" } else { "tool_calls" };
        json!({
            "id": format!("chatcmpl-{id}"),
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": {
                "prompt_tokens": answer.usage.total_input(),
                "completion_tokens": answer.usage.output,
                "total_tokens": answer.usage.total_input().saturating_add(answer.usage.output),
                "prompt_tokens_details": {
                    "cached_tokens": answer.usage.cache_read,
                    "cache_write_tokens": answer.usage.cache_write,
                },
            },
        })
    }

    fn write_stream(&self, answer: &Answer, id: &str, model: &str) -> Vec<String> {
        let whole = self.write_whole(answer, id, model);
        let chunk = |delta: &Value, finish_reason: &Value, usage: &Value| {
            sse::unnamed(json!({
                "id": whole["id"],
                "object": "chat.completion.chunk",
                "created": 0,
                "model": model,
                "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}],
                "usage": usage,
            }))
        };
        let choice = &whole["choices"][0];
        vec![
            chunk(&choice["message"], &Value::Null, &Value::Null),
            chunk(&json!({}), &choice["finish_reason"], &whole["usage"]),
            sse::unnamed("[DONE]"),
        ]
    }
}

fn read_message(wire: &Value) -> Message {
    let mut message = Message::new(Role::named(&wire["role"]), texts(&wire["content"]));
    if wire["role"] == "tool" {
        let text = std::mem::take(&mut message.texts).join("\n");
        message.results.push(ToolResult {
            call_id: string(&wire["tool_call_id"]),
            text,
            is_error: false,
        });
    }
    let calls = items(&wire["tool_calls"]).iter();
    message.calls.extend(calls.map(|call| PartialCall::new(0, call).finish()));
    message
}

/// The choice that a client uses, or null.
fn first_choice(chunk: &Value) -> &Value {
    let mut choices = items(&chunk["choices"]).iter();
    choices.find(|choice| count(&choice["index"]) == 0).unwrap_or(&Value::Null)
}

/// `delta_key` names the field of a choice that holds the model's output.
fn read_chunks(chunks: &[Value], delta_key: &str) -> Answer {
    let mut answer = Answer::default();
    let mut calls: Vec<PartialCall> = Vec::new();
    // The one call of the older `functions` API. Some servers send an empty one with every answer.
    let mut older_call = PartialCall::default();
    for chunk in chunks {
        Chat.update_usage(&mut answer.usage, chunk);
        let delta = &first_choice(chunk)[delta_key];
        answer.text.extend(texts(&delta["content"]));
        answer.text.extend(texts(&delta["refusal"]));
        older_call.add_function(&delta["function_call"]);
        for (position, wire) in (0..).zip(items(&delta["tool_calls"])) {
            let index = wire["index"].as_u64().filter(|_| delta_key == "delta").unwrap_or(position);
            match calls.iter_mut().rfind(|call| call.index == index) {
                Some(call) if !call.is_replaced_by(wire) => call.add(wire),
                _ => calls.push(PartialCall::new(index, wire)),
            }
        }
    }
    if calls.is_empty() && !older_call.name.is_empty() {
        calls.push(older_call);
    }
    answer.calls = calls.into_iter().map(PartialCall::finish).collect();
    answer
}

/// A tool call, as far as its pieces have come.
#[derive(Default)]
struct PartialCall {
    index: u64,
    id: String,
    name: String,
    arguments: String,
    /// Whether the arguments are a custom tool's free text.
    is_free_form: bool,
}

impl PartialCall {
    fn new(index: u64, first_piece: &Value) -> Self {
        let mut call = Self { index, ..Self::default() };
        call.add(first_piece);
        call
    }

    /// Whether `wire` starts another call. Some servers give every call the index 0, or none.
    fn is_replaced_by(&self, wire: &Value) -> bool {
        let id = string(&wire["id"]);
        let has_name = !string(&wire["function"]["name"]).is_empty();
        has_name && !id.is_empty() && !self.id.is_empty() && id != self.id
    }

    /// Some servers repeat the id and the name in every piece.
    fn add(&mut self, wire: &Value) {
        if self.id.is_empty() {
            self.id = string(&wire["id"]);
        }
        // Some servers send every field, with an empty text for those that do not apply.
        self.is_free_form |= !string(&wire["custom"]["name"]).is_empty();
        self.add_function(&wire[if self.is_free_form { "custom" } else { "function" }]);
    }

    fn add_function(&mut self, function: &Value) {
        if self.name.is_empty() {
            self.name = string(&function["name"]);
        }
        match function.get("arguments").unwrap_or(&function["input"]) {
            Value::Null => {}
            Value::String(piece) => self.arguments.push_str(piece),
            // Some servers send the arguments as JSON, and not as its text.
            whole => self.arguments = whole.to_string(),
        }
    }

    fn finish(self) -> ToolCall {
        let input = if self.is_free_form {
            self.arguments.into()
        } else {
            parse_arguments(&self.arguments)
        };
        ToolCall { id: self.id, name: self.name, input }
    }
}
