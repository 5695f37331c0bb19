//! The conversation model that every dialect is read into.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conversation {
    pub model: Option<String>,
    pub streamed: bool,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    pub messages: Vec<Message>,
}

impl Conversation {
    /// The model's own earlier turns.
    pub fn answers(&self) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(|message| message.role == Role::Assistant)
    }

    /// What was added after the model's last turn.
    pub fn news(&self) -> &[Message] {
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
    pub input: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolResult {
    pub call_id: String,
    pub text: String,
    /// Only the Messages and Gemini dialects say so.
    pub is_error: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub text: String,
    /// As far as the provider shows it. It is only ever read.
    pub reasoning: String,
    pub calls: Vec<ToolCall>,
    pub usage: Usage,
    /// The provider's message, if it sent an error in place of an answer or in mid-stream.
    pub error: Option<String>,
    /// Stands for reasoning, and is only ever written.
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
    pub fn all_input(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    /// From either of OpenAI's dialects, given its words for input and output.
    pub(crate) fn of_openai(wire: &Value, [input, output]: [&str; 2]) -> Option<Self> {
        let count = |it: &Value| it.as_u64().unwrap_or(0);
        let details = &wire[format!("{input}_tokens_details")];
        let usage = Self::with_cache_included(
            wire[format!("{input}_tokens")].as_u64()?,
            count(&details["cached_tokens"]),
            count(&wire[format!("{output}_tokens")]),
        );
        let cache_write = count(&details["cache_write_tokens"]);
        Some(Self { input: usage.input.saturating_sub(cache_write), cache_write, ..usage })
    }

    /// From counts whose input includes the cached part.
    pub(crate) fn with_cache_included(input: u64, cached: u64, output: u64) -> Self {
        Self { input: input.saturating_sub(cached), output, cache_read: cached, cache_write: 0 }
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, one| Self {
            input: sum.input.saturating_add(one.input),
            output: sum.output.saturating_add(one.output),
            cache_read: sum.cache_read.saturating_add(one.cache_read),
            cache_write: sum.cache_write.saturating_add(one.cache_write),
        })
    }
}
