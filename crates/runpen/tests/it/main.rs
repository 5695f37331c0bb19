//! runpen as a user runs it: the real binary, bubblewrap, shells and agents. Only the model is
//! scripted. See `docs/testing.md`.

#![allow(clippy::unwrap_used, reason = "a failure in a helper is the test's failure")]

mod agent_args;
mod agent_home;
mod agent_sdk;
mod agents;
mod aliases;
mod attach;
mod background_servers;
mod bad_input;
mod bedrock;
mod bisect;
mod boxes;
mod branch_merges;
mod branches;
mod caps;
mod capture;
mod cleanup;
mod clouds;
mod containment;
mod costs;
mod directory;
mod docs;
mod doctor;
mod evals;
mod export_formats;
mod export_secrets;
mod faults;
mod fidelity;
mod first_checkpoint;
mod fork_providers;
mod forks;
mod gaps;
mod guards;
mod installed;
mod keys;
mod kubernetes;
mod llama_cpp;
mod logins;
mod managed_settings;
mod matrix;
mod mcp;
mod orca;
mod output;
mod profiled_agents;
mod profiles;
mod projects;
mod proxy;
mod replay;
mod reports;
mod routes;
mod sdks;
mod sessions;
mod setup;
mod sharing;
mod shells_by_path;
mod shim;
mod stated_limits;
mod support;
mod terminal;
mod unboxed;
mod unchanged;
mod undo;
mod undo_git;
mod undo_limits;
mod upkeep;
mod user_shell;
mod verdicts;
mod viewer;
mod write_journal;

use agent_args::{approving, headless, resuming, unboxed};
use matrix::for_each_agent;
use support::{RUNPEN, last_request, main_calls, pick, world};

#[test]
fn every_test_file_is_a_module() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it")).unwrap() {
        let name = entry.unwrap().path().file_stem().unwrap().to_string_lossy().into_owned();
        let is_declared = include_str!("main.rs").contains(&format!("mod {name};"));
        assert!(is_declared || name == "main" || name == "snapshots", "{name}");
    }
}
