//! The conversation model that every dialect is read into.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A request to a model: the history so far, and the tools on offer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conversation {
    pub model: Option<String>,
    /// Whether the request asks for its answer as a stream.
    pub streamed: bool,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    /// The texts of a system prompt that is not among the messages.
    pub instructions: Vec<String>,
    pub messages: Vec<Message>,
}

impl Conversation {
    /// The model's own earlier turns.
    pub fn answers(&self) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(|message| message.role == Role::Assistant)
    }

    /// The messages that were added after the model's last turn.
    pub fn new_messages(&self) -> &[Message] {
        let last = self.messages.iter().rposition(|message| message.role == Role::Assistant);
        &self.messages[last.map_or(0, |index| index + 1)..]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
}

impl Role {
    pub(crate) fn named(role: &Value) -> Self {
        match role.as_str() {
            Some("assistant") => Self::Assistant,
            Some("system" | "developer") => Self::System,
            _ => Self::User,
        }
    }
}

/// One message of a history. It leaves out images and reasoning.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub role: Role,
    pub texts: Vec<String>,
    pub calls: Vec<ToolCall>,
    pub results: Vec<ToolResult>,
}

impl Message {
    pub(crate) fn new(role: Role, texts: Vec<String>) -> Self {
        Self { role, texts, calls: Vec::new(), results: Vec::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The arguments. They are a string for a free-form tool, or if they did not parse.
    pub input: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolResult {
    pub call_id: String,
    pub text: String,
    /// The Chat and Responses dialects do not mark a failed call.
    pub is_error: bool,
}

/// What the model said in reply to one request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub text: String,
    /// The reasoning, as far as the provider shows it. Writing an answer ignores this field.
    pub reasoning: String,
    pub calls: Vec<ToolCall>,
    pub usage: Usage,
    /// The provider's message, if it sent an error in place of an answer or in mid-stream.
    pub error: Option<String>,
    /// The signature of hidden reasoning, for the scripted provider. Reading never sets this field.
    pub signature: Option<String>,
}

/// Token counts. `input` leaves out what was read from or written to the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Usage {
    /// The input tokens, including those that were read from or written to the cache.
    pub fn total_input(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    /// Converts counts whose `input` includes the cached tokens.
    pub(crate) fn with_cache_included(input: u64, cached: u64, output: u64) -> Self {
        Self { input: input.saturating_sub(cached), output, cache_read: cached, cache_write: 0 }
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), |sum, usage| Self {
            input: sum.input.saturating_add(usage.input),
            output: sum.output.saturating_add(usage.output),
            cache_read: sum.cache_read.saturating_add(usage.cache_read),
            cache_write: sum.cache_write.saturating_add(usage.cache_write),
        })
    }
}
