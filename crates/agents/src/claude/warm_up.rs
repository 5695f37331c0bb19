//! What Claude Code remembers beside its history, and the calls that make a fresh one remember it.

use std::collections::BTreeSet;
use std::path::Path;

use runpen_dialect::Conversation;
use serde_json::{Value, json};

use crate::shell::quoted;

const MAX_FILES: usize = 100;

pub fn calls(history: &Conversation, directory: Option<&Path>) -> Vec<(String, Value)> {
    let (made, mut calls) = (|| history.messages.iter().rev().flat_map(|it| &it.calls), Vec::new());
    // With some models it edits only a file that it has read.
    let files = made().filter(|it| ["Read", "Edit", "Write"].contains(&&*it.name));
    let files: BTreeSet<_> =
        files.filter_map(|it| it.input["file_path"].as_str()).take(MAX_FILES).collect();
    calls.extend(files.into_iter().map(|it| ("Read".into(), json!({"file_path": it, "limit": 1}))));
    // It offers some tools only once they have been searched for.
    calls.extend(
        made().filter(|it| it.name == "ToolSearch").map(|it| (it.name.clone(), it.input.clone())),
    );
    calls.extend(
        directory.map(|it| ("Bash".into(), json!({"command": format!("cd {}", quoted(it))}))),
    );
    calls
}
