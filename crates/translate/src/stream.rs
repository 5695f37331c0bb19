//! An answer in no dialect's terms, piece by piece, and the traits that read and write it.

use runpen_dialect::{Answer, Dialect, ToolCall, Usage};
use serde_json::Value;

use crate::error::ProviderError;
use crate::json::text;
use crate::reasoning::HiddenParts;

/// A part of an answer that is ready to pass to the agent.
pub enum Piece {
    Text(String),
    /// A whole tool call.
    Call(ToolCall),
}

impl Piece {
    /// `None` unless `string` has some text.
    pub fn text(string: &Value) -> Option<Self> {
        match text(string) {
            "" => None,
            text => Some(Self::Text(text.into())),
        }
    }

    pub fn call(id: &Value, name: &Value, input: Value) -> Self {
        Self::Call(ToolCall { id: text(id).into(), name: text(name).into(), input })
    }
}

/// Why the model stopped writing.
#[derive(Clone, Copy, PartialEq)]
pub enum StopReason {
    Done,
    /// The answer reached a limit on tokens.
    Length,
    Refusal,
}

/// What the provider's stream has said so far, apart from its pieces.
#[derive(Default)]
pub struct StreamState {
    pub stop: Option<StopReason>,
    pub usage: Usage,
    pub error: Option<ProviderError>,
    pub hidden: HiddenParts,
}

impl StreamState {
    /// Reads any dialect's word for why the model stopped, if there is a word yet. A word that is
    /// not known to be good makes the answer an error, or the agent would take it for finished.
    pub fn read_stop_reason(&mut self, reason: &Value) {
        let stop = match text(reason).to_ascii_lowercase().as_str() {
            "" | "finish_reason_unspecified" => return,
            "end_turn" | "stop_sequence" | "tool_use" | "stop" | "tool_calls" | "function_call"
            | "eos" | "eos_token" | "completed" => StopReason::Done,
            "max_tokens" | "length" | "model_length" | "max_output_tokens" => StopReason::Length,
            "model_context_window_exceeded" => {
                let overflow = ProviderError::of_response(400, b"the context window is full");
                self.error.get_or_insert(overflow);
                return;
            }
            "refusal" | "content_filter" | "sensitive" | "safety" | "recitation" | "blocklist"
            | "prohibited_content" | "spii" | "model_armor" | "image_safety" => StopReason::Refusal,
            _ => {
                let message = format!("the model stopped early, for the reason `{}`", text(reason));
                self.error.get_or_insert(ProviderError::broken_answer(message));
                return;
            }
        };
        self.stop = Some(stop);
    }

    /// Whether the model has come to an end of its answer, with no error.
    pub fn has_ended_well(&self) -> bool {
        self.stop.is_some() && self.error.is_none()
    }
}

/// Reads the provider's stream, event by event.
pub trait StreamReader: Send + Sync {
    /// The pieces that `event` completes. The caller reads the usage and any error event.
    fn read(&mut self, event: &Value, state: &mut StreamState) -> Vec<Piece>;

    /// The pieces that only the end of the stream completes.
    fn finish(&mut self, _state: &StreamState) -> Vec<Piece> {
        Vec::new()
    }
}

/// Writes the answer in the agent's dialect, piece by piece.
pub trait StreamWriter: Send + Sync {
    fn start(&mut self, output: &mut Output);

    fn write_text(&mut self, output: &mut Output, text: &str);

    /// `output.answer` does not hold `call` yet.
    fn write_call(&mut self, output: &mut Output, call: &ToolCall);

    /// Sends something that says nothing, so that the agent goes on waiting.
    fn keep_alive(&mut self, output: &mut Output);

    /// Ends the stream, and gives the whole reply for an agent that did not ask for a stream.
    fn end(&mut self, output: &mut Output, stop: StopReason) -> Value;

    /// Ends the stream with an error body.
    fn fail(&mut self, output: &mut Output, error: &Value) {
        output.send(error);
    }
}

/// How the agent wants its answer.
pub struct ReplyOptions {
    pub dialect: Dialect,
    pub is_streamed: bool,
    /// Whether the answer is a summary that will replace the history.
    pub is_summary: bool,
    /// Tells this answer from the run's others.
    pub id: String,
    pub model: String,
}

/// The answer as it is written for the agent.
pub struct Output {
    pub options: ReplyOptions,
    /// The pieces so far. The usage is filled in just before the stream ends.
    pub answer: Answer,
    /// The events that the agent has not been given yet.
    unsent: String,
}

impl Output {
    pub fn new(options: ReplyOptions) -> Self {
        Self { options, answer: Answer::default(), unsent: String::new() }
    }

    /// Queues an event, if the agent asked for a stream. An event with a `type` is named after it.
    pub fn send(&mut self, event: &Value) {
        if self.options.is_streamed
            && let Some(name) = event["type"].as_str()
        {
            self.unsent += &format!("event: {name}\n");
        }
        self.send_data(event);
    }

    /// Queues an event that has no name, if the agent asked for a stream.
    pub fn send_data(&mut self, data: impl std::fmt::Display) {
        if self.options.is_streamed {
            self.unsent += &format!("data: {data}\n\n");
        }
    }

    /// Queues a line that is no event, if the agent asked for a stream.
    pub fn send_blank_line(&mut self) {
        if self.options.is_streamed {
            self.unsent.push('\n');
        }
    }

    pub fn take_unsent(&mut self) -> String {
        std::mem::take(&mut self.unsent)
    }

    /// A whole reply in the agent's dialect. Writers take the parts of their events from one.
    pub fn reply_with(&self, answer: &Answer) -> Value {
        self.options.dialect.write_json(answer, &self.options.id, &self.options.model)
    }

    pub fn reply_with_call(&self, call: &ToolCall) -> Value {
        self.reply_with(&Answer { calls: vec![call.clone()], ..Answer::default() })
    }

    pub fn empty_reply(&self) -> Value {
        self.reply_with(&Answer::default())
    }

    pub fn whole_reply(&self) -> Value {
        self.reply_with(&self.answer)
    }
}

#[test]
fn a_full_context_is_an_overflow_and_no_limit_on_the_answer() {
    let mut state = StreamState::default();
    state.read_stop_reason(&"model_context_window_exceeded".into());
    assert_eq!(state.error.unwrap().class, crate::ErrorClass::TooLong);
}
