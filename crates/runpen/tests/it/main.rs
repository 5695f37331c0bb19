//! runpen as a user runs it: the real binary, bubblewrap, shells and agents. Only the model is
//! scripted.

#![allow(clippy::unwrap_used, reason = "a failure in a helper is the test's failure")]

mod agent_home;
mod agents;
mod bad_input;
mod containment;
mod logins;
mod projects;
mod proxy;
mod replay;
mod reports;
mod shim;
mod terminal;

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
        _ => vec![agent, "run", "--model", "anthropic/claude-sonnet-4-5", prompt],
    }
}

/// Makes a test for each real agent from each of these functions.
macro_rules! for_each_agent {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn claude() {
                super::$test("claude");
            }

            #[test]
            fn opencode() {
                super::$test("opencode");
            }
        }
    )*};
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
