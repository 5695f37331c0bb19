//! What Claude Code remembers beside its history, and the calls that make a fresh one remember it.

use std::collections::BTreeSet;
use std::path::Path;

use runpen_dialect::Conversation;
use serde_json::{Value, json};

use crate::quoting::quoted;

const MAX_FILES: usize = 100;

pub(super) fn calls(history: &Conversation, directory: Option<&Path>) -> Vec<(String, Value)> {
    let past_calls = || history.messages.iter().rev().flat_map(|message| &message.calls);
    let mut calls = Vec::new();

    // With some models, Claude Code edits only a file that it has read.
    let files: BTreeSet<_> = past_calls()
        .filter(|call| matches!(call.name.as_str(), "Read" | "Edit" | "Write"))
        .filter_map(|call| call.input["file_path"].as_str())
        .take(MAX_FILES)
        .collect();
    for file in files {
        calls.push(("Read".into(), json!({"file_path": file, "limit": 1})));
    }
    // Claude Code offers some tools only once they have been searched for.
    for search in past_calls().filter(|call| call.name == "ToolSearch") {
        calls.push((search.name.clone(), search.input.clone()));
    }
    if let Some(directory) = directory {
        calls.push(("Bash".into(), json!({"command": format!("cd {}", quoted(directory))})));
    }
    calls
}
