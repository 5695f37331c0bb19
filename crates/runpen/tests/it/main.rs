//! runpen as a user runs it: the real binary, bubblewrap, shells and agents. Only the model is
//! scripted.

#![allow(clippy::unwrap_used, reason = "a failure in a helper is the test's failure")]

mod agent_home;
mod agents;
mod aliases;
mod attach;
mod background_servers;
mod bad_input;
mod boxes;
mod capture;
mod containment;
mod directory;
mod docs;
mod doctor;
mod faults;
mod fidelity;
mod forks;
mod guards;
mod installed;
mod logins;
mod mcp;
mod orca;
mod projects;
mod proxy;
mod replay;
mod reports;
mod routes;
mod sdks;
mod setup;
mod sharing;
mod shim;
mod terminal;
mod unboxed;
mod unchanged;
mod undo;
mod upkeep;
mod user_shell;
mod viewer;

use runpen_scripted::{Provider, Seen};
use runpen_testkit::World;
use serde_json::Value;

const RUNPEN: &str = env!("CARGO_BIN_EXE_runpen");

fn world() -> World {
    World::new(RUNPEN)
}

/// The given keys of each item in a JSON array, for comparing at a glance.
fn pick(items: &Value, keys: &[&str]) -> Value {
    items
        .as_array()
        .unwrap()
        .iter()
        .map(|item| keys.iter().map(|key| item[key].clone()).collect::<Value>())
        .collect()
}

/// The arguments that set a real agent to work with no screen.
fn headless<'a>(agent: &'a str, prompt: &'a str) -> Vec<&'a str> {
    match agent {
        "claude" => vec![agent, "-p", prompt],
        "codex" => vec![agent, "exec", "--skip-git-repo-check", prompt],
        "gemini" => vec![agent, "--model", "gemini-3.8-flash", "-p", prompt],
        _ => vec![agent, "run", "--model", "anthropic/claude-sonnet-4-5", prompt],
    }
}

/// Like [`headless`], going on with the newest conversation.
fn resuming<'a>(agent: &'a str, prompt: &'a str) -> Vec<&'a str> {
    match agent {
        "codex" => vec![agent, "exec", "--skip-git-repo-check", "resume", "--last", prompt],
        "gemini" => [&headless(agent, prompt)[..], &["--resume", "latest"]].concat(),
        _ => [&headless(agent, prompt)[..], &["--continue"]].concat(),
    }
}

/// Like [`headless`], for where its prompts are on: the user lets it run commands.
fn approving<'a>(agent: &'a str, prompt: &'a str) -> Vec<&'a str> {
    let more: &[&str] = match agent {
        "claude" => &["--allowedTools=Bash,Edit,mcp__notes"],
        "codex" => &["--sandbox", "danger-full-access"],
        "gemini" => &["--yolo", "--skip-trust"],
        _ => &[],
    };
    [&headless(agent, prompt), more].concat()
}

fn unboxed<'a>(args: &[&'a str]) -> Vec<&'a str> {
    [&["--box", "none"], args].concat()
}

/// The requests of the conversation itself that reached the provider.
fn main_calls(provider: &Provider) -> Vec<Seen> {
    let is_main = |seen: &Seen| seen.conversation.as_ref().is_some_and(|it| !it.tools.is_empty());
    provider.seen().into_iter().filter(is_main).collect()
}

fn last_request(provider: &Provider) -> String {
    String::from_utf8(main_calls(provider).pop().unwrap().body.into()).unwrap()
}

/// Makes a test from each of these functions for each real agent, or for each of those listed.
macro_rules! for_each_agent {
    ($($test:ident $([$($agent:ident),*])?),* $(,)?) => {$(
        mod $test {
            crate::for_each_agent!(@tests $test $($($agent)*)?);
        }
    )*};
    (@tests $test:ident) => {
        crate::for_each_agent!(@tests $test claude codex opencode opencode2 gemini);
    };
    (@tests $test:ident $($agent:ident)+) => {$(
        #[test]
        fn $agent() {
            super::$test(stringify!($agent));
        }
    )+};
}
use for_each_agent;

#[test]
fn every_test_file_is_a_module() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it")).unwrap() {
        let name = entry.unwrap().path().file_stem().unwrap().to_string_lossy().into_owned();
        assert!(
            name == "main" || include_str!("main.rs").contains(&format!("mod {name};")),
            "{name}"
        );
    }
}
