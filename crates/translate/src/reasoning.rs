//! Keeps the provider's reasoning between requests. The agent never sees the reasoning, and the
//! provider wants it back.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use runpen_dialect::ToolCall;
use serde_json::Value;

/// Identifies a turn of the model by its number and its first tool call. The call's id is left out,
/// because agents change it.
#[derive(PartialEq, Eq, Hash)]
pub struct TurnKey(String);

impl TurnKey {
    pub fn new(turn_number: usize, first_call: &ToolCall) -> Self {
        let mut input = first_call.input.clone();
        input.sort_all_objects();
        Self(format!("{turn_number} {} {input}", first_call.name))
    }
}

/// The reasoning that led to each turn, in the provider's own dialect. Clones share their content.
#[derive(Clone, Default)]
pub struct ReasoningCache(Arc<Mutex<HashMap<TurnKey, Vec<Value>>>>);

impl ReasoningCache {
    pub fn insert(&self, turn: TurnKey, reasoning: Vec<Value>) {
        self.0.lock().insert(turn, reasoning);
    }

    /// Empty for a turn that another model wrote.
    pub fn get(&self, turn: &TurnKey) -> Vec<Value> {
        self.0.lock().get(turn).cloned().unwrap_or_default()
    }
}
