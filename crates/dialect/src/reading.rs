//! All that can be read of a reply: the answer, why it ended, and what kind of body held it.

use serde_json::Value;

use crate::conversation::Answer;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub answer: Answer,
    /// `None` if the reply does not say, as when it is cut short.
    pub stop: Option<Stop>,
    /// The part of the tokens written to the cache that stays there for an hour, and so costs more.
    pub hour_cache_write: u64,
    /// The provider's word for how fast it has served the call, such as `priority`, which may change the price.
    pub service_tier: Option<String>,
    pub form: BodyForm,
    /// A message that the body does not mark as an error. It is one if the status says so.
    pub unmarked_message: Option<String>,
}

/// The service tier that a reply, or an event of a stream, names. Anthropic calls it the speed.
pub(crate) fn service_tier_in(event: &Value) -> Option<String> {
    let places = [
        &event["service_tier"],
        &event["response"]["service_tier"],
        &event["usage"]["speed"],
        &event["message"]["usage"]["speed"],
    ];
    places.into_iter().find_map(Value::as_str).map(str::to_owned)
}

/// Why a model stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It had finished.
    Done,
    /// It waits for the results of its tool calls.
    ToolCalls,
    /// It reached a limit on tokens.
    Length,
    /// The model or a filter refused.
    Refused,
    /// Any other reason, in the provider's word.
    Other(String),
}

impl Stop {
    /// Reads the reason of any dialect. No word has two meanings among them.
    pub(crate) fn named(reason: &Value) -> Option<Self> {
        let reason = reason.as_str().filter(|reason| !reason.is_empty())?;
        Some(match reason.to_ascii_lowercase().as_str() {
            "stop" | "end_turn" | "stop_sequence" | "completed" | "eos" => Self::Done,
            "tool_use" | "tool_calls" | "function_call" => Self::ToolCalls,
            "length"
            | "max_tokens"
            | "max_output_tokens"
            | "model_length"
            | "model_context_window_exceeded" => Self::Length,
            "refusal"
            | "content_filter"
            | "content_filtered"
            | "guardrail_intervened"
            | "safety"
            | "image_safety"
            | "recitation"
            | "blocklist"
            | "prohibited_content"
            | "spii"
            | "model_armor" => Self::Refused,
            _ => Self::Other(reason.into()),
        })
    }
}

/// What a reply's body is. It explains a reply from which nothing was read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BodyForm {
    /// Nothing, or only a stream's keep-alive comments.
    #[default]
    Empty,
    /// One JSON body in the request's dialect.
    Whole,
    /// A stream in the request's dialect.
    Stream,
    /// JSON of some other format: one body, lines, or the events of a stream.
    OtherJson,
    WebPage,
    Unknown,
}

impl BodyForm {
    /// The form of a body in which there is nothing of the request's dialect.
    pub(crate) fn of_foreign(body: &[u8], events: &[Value]) -> Self {
        let mut lines = body.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
        match lines.find(|line| !line.is_empty() && !line.starts_with(b":")) {
            None => Self::Empty,
            Some([b'<', ..]) => Self::WebPage,
            Some(line) if !events.is_empty() || serde_json::from_slice::<Value>(line).is_ok() => {
                Self::OtherJson
            }
            Some(_) => Self::Unknown,
        }
    }
}
