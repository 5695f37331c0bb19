//! The box's copy of `.claude.json`, where Claude Code keeps its state.

use std::path::Path;

use serde_json::{Value, json};

use crate::providers::ANTHROPIC;
use crate::{AgentSetup, SetupContext, WriteBack};

/// Claude Code remembers an API key by this many of its last bytes.
const KEY_SUFFIX_LEN: usize = 20;

/// Gives the box the user's `state`, less other projects, and with the answers to the first-run
/// screens.
pub(super) fn add_file(
    context: &SetupContext<'_>,
    mut state: Value,
    origin: &Path,
    has_login: bool,
    setup: &mut AgentSetup,
) {
    let mut held_back = vec!["/mcpServers".to_owned(), "/primaryApiKey".to_owned()];
    let mut projects = json!({});
    for folder in context.project_identities().map(Path::to_string_lossy) {
        let known = &state["projects"][&*folder];
        projects[&*folder] = if known.is_object() { known.clone() } else { json!({}) };
        projects[&*folder]["hasTrustDialogAccepted"] = json!(true);
        let in_pointer = folder.replace('~', "~0").replace('/', "~1");
        held_back.push(format!("/projects/{in_pointer}/mcpServers"));
    }
    state["projects"] = projects;
    state["githubRepoPaths"] = json!({});
    state["hasCompletedOnboarding"] = json!(true);
    if let Some(key) = state["primaryApiKey"].as_str() {
        state["primaryApiKey"] =
            setup.add_key("claude-console-key", key, ANTHROPIC.urls_for(context)).into();
    }
    state["customApiKeyResponses"] = key_answers(context, &state, has_login, setup);
    for section in held_back.iter().filter_map(|pointer| state.pointer(pointer)) {
        setup.note_secrets(section);
    }
    setup.add_json(".claude.json", &state, origin, WriteBack::Scratch(held_back));
}

/// Claude Code asks before it uses an API key from the environment. This carries the user's answer
/// over to the key's placeholder. Where there is a login too, the answer decides who is billed, so
/// none is made up.
fn key_answers(
    context: &SetupContext<'_>,
    state: &Value,
    has_login: bool,
    setup: &AgentSetup,
) -> Value {
    let mut answers = json!({"approved": [], "rejected": []});
    if let Some(key) = context.variable("ANTHROPIC_API_KEY")
        && let Some(placeholder) = setup.env.get("ANTHROPIC_API_KEY")
    {
        let users_answer = ["approved", "rejected"].into_iter().find(|answer| {
            let suffixes = state["customApiKeyResponses"][answer].as_array();
            suffixes.is_some_and(|suffixes| suffixes.contains(&suffix_of(key.trim()).into()))
        });
        let default_answer = (!has_login).then_some("approved");
        if let Some(answer) = users_answer.or(default_answer) {
            answers[answer] = json!([suffix_of(&placeholder.to_string_lossy())]);
        }
    }
    answers
}

fn suffix_of(key: &str) -> &str {
    key.get(key.len().saturating_sub(KEY_SUFFIX_LEN)..).unwrap_or_default()
}
