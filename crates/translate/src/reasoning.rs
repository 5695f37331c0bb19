//! Keeps the provider's reasoning between requests. The agent never sees the reasoning, and the
//! provider wants it back.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use runpen_dialect::ToolCall;
use serde_json::Value;

/// Identifies a turn of the model by its number, and by its first tool call or else its text.
#[derive(PartialEq, Eq, Hash)]
pub struct TurnKey(String);

impl TurnKey {
    /// The call's id is left out, because agents change it.
    pub fn of_call(turn_number: usize, first_call: &ToolCall) -> Self {
        let mut input = first_call.input.clone();
        input.sort_all_objects();
        Self(format!("{turn_number} {} {input}", first_call.name))
    }

    pub fn of_text(turn_number: usize, text: &str) -> Self {
        Self(format!("{turn_number}: {}", text.trim()))
    }
}

/// What a turn had that the agent's dialect cannot hold, in the provider's own dialect.
#[derive(Clone, Default)]
pub struct HiddenParts {
    /// The reasoning that led to the turn, in the form in which the provider wants it back.
    pub reasoning: Vec<Value>,
    /// OpenAI's mark of whether the turn's text is commentary or the final answer.
    pub phase: Option<String>,
}

/// The hidden parts of each turn. Clones share their content.
#[derive(Clone, Default)]
pub struct ReasoningCache(Arc<Mutex<HashMap<TurnKey, HiddenParts>>>);

impl ReasoningCache {
    pub fn insert(&self, turn: TurnKey, hidden: HiddenParts) {
        self.0.lock().insert(turn, hidden);
    }

    /// Empty for a turn that another model wrote.
    pub fn get(&self, turn: &TurnKey) -> HiddenParts {
        self.0.lock().get(turn).cloned().unwrap_or_default()
    }
}
