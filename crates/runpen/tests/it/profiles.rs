//! An agent with a profile of the user's own: the one that the manual shows.

use runpen_scripted::{Action, Provider, Turn};
use runpen_testkit::{KEY, World};
use serde_json::json;

use crate::{main_calls, pick, world};

const PROFILE_FILE: &str = "~/.config/runpen/agents/tinker.toml";

/// A small agent. It has its key in a YAML file, logs in the project, and starts `/bin/sh` by path.
const TINKER: &str = r#"#!/usr/bin/env python3
import json, os, subprocess, sys, time, urllib.request
assert sys.argv[1] == "--yes"
lines = open(os.path.expanduser("~/.tinker/config.yml")).read().splitlines()
config = dict(line.split(": ") for line in lines)
messages = [{"role": "system", "content": f"Session: {time.time_ns()}"}, {"role": "user", "content": sys.argv[2]}]
tools = [{"type": "function", "function": {"name": "run", "parameters": {"type": "object"}}}]
while True:
    open(".tinker.log", "a").write(f"{time.time_ns()}\n")
    body = json.dumps({"model": "m", "messages": messages, "tools": tools}).encode()
    headers = {"authorization": "Bearer " + config["api_key"], "content-type": "application/json"}
    request = urllib.request.Request(config["base_url"] + "/chat/completions", body, headers)
    messages.append(json.load(urllib.request.urlopen(request))["choices"][0]["message"])
    for call in messages[-1].get("tool_calls") or sys.exit():
        scripts = json.loads(call["function"]["arguments"])["scripts"]
        output = "".join(subprocess.getoutput(script) for script in scripts)
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
"#;

fn manuals_profile() -> &'static str {
    let page = include_str!("../../../../docs/agents.md");
    page.split("```toml profile\n").nth(1).unwrap().split("```").next().unwrap()
}

fn run_scripts(scripts: &[&str]) -> Turn {
    Turn::default().and(Action::Tool("run".into(), json!({"scripts": scripts})))
}

fn set_up(turns: Vec<Turn>) -> (World, Provider) {
    let mut world = world();
    let provider = world.provider(turns);
    world.env.remove("ANTHROPIC_API_KEY");
    world.write_program("~/bin/tinker", TINKER);
    world.put_on_path("~/bin");
    world.write(
        "~/.tinker/config.yml",
        format!("base_url: https://corp.example/v1\napi_key: {KEY}\n"),
    );
    world.write(PROFILE_FILE, manuals_profile());
    (world, provider)
}

#[test]
fn the_manuals_profile_is_recorded_replayed_and_forked_also_once_it_is_gone() {
    assert!(manuals_profile().lines().count() <= 20);
    let first = ["echo one > log", "grep -c runpen-placeholder ~/.tinker/config.yml"];
    let (world, provider) = set_up(vec![run_scripts(&first), run_scripts(&["cat log"])]);
    world.runpen(&["tinker", "the task"]).ok();
    let shown = world.show();
    assert_eq!(
        pick(&shown["commands"], &["step", "command", "stdout"]),
        json!([[1, first[0], ""], [1, first[1], "1\n"], [2, "cat log", "one\n"]])
    );
    assert_eq!(pick(&shown["changes"], &["path"]), json!([["log"]]));
    assert_eq!((&shown["agent"], &shown["coverage"]["complete"]), (&json!("tinker"), &json!(true)));
    assert!(!world.stored_text().contains(KEY));

    world.sh(&format!("rm {PROFILE_FILE}"));
    world.assert_replays_identical();
    world.runpen(&["fork", "--from", "2"]).ok();
    assert_eq!(pick(&world.show()["commands"], &["stdout"]), json!([["one\n"]]));
    assert!(main_calls(&provider).iter().all(|call| call.credential() == KEY));
}

#[test]
fn an_imported_profile_replays_but_gets_no_key() {
    let (world, provider) = set_up(vec![run_scripts(&["echo one"])]);
    world.runpen(&["tinker", "the task"]).ok();
    world.sh(&format!(
        "$RUNPEN export -o ~/run.runpen; rm -r {PROFILE_FILE} ~/.local/share/runpen; $RUNPEN import ~/run.runpen"
    ));
    let id = world.runpen(&["list", "--json"]).ok().json()[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(world.runpen(&["replay", &id, "--json"]).json()["verdict"], "identical");

    let count_keys = || provider.requests().iter().filter(|call| call.credential() == KEY).count();
    let before = count_keys();
    world.runpen(&["fork", &id, "--from", "2"]);
    assert_eq!(count_keys(), before);

    // The user's own profile of that name does say where the key is.
    world.write(PROFILE_FILE, manuals_profile());
    world.runpen(&["fork", &id, "--from", "2"]).ok();
    assert_eq!(count_keys(), before + 1);
}

#[test]
fn no_box_can_write_a_profile_or_the_files_that_it_names() {
    let (world, _provider) = set_up(Vec::new());
    world.sh("mv ~/.config/runpen/agents ~/.tinker/config.yml .
        ln -s $PWD/agents ~/.config/runpen/; ln -s $PWD/config.yml ~/.tinker/");
    let script = "for file in agents/tinker.toml agents/new.toml config.yml other; do
        (echo >> $file) 2>/dev/null && echo $file; done";
    assert_eq!(world.in_box(script).ok().stdout, "other\n");

    // A profile in the project is no agent.
    world.write(".config/runpen/agents/planted.toml", "program = 'true'");
    world.write(".runpen/agents/planted.toml", "program = 'true'");
    assert!(world.runpen(&["planted"]).stderr.contains("is not a command, or an agent"));
}

#[test]
fn state_in_the_project_that_spoils_a_replay_is_named() {
    let (world, _provider) = set_up(vec![run_scripts(&["true"])]);
    world.write(PROFILE_FILE, manuals_profile().replace(".tinker.log", ".other"));
    world.runpen(&["tinker", "the task"]).ok();
    let replay = world.runpen(&["replay"]);
    let said = format!("{}{}", replay.stdout, replay.stderr);
    assert!(said.contains("the file .tinker.log"), "{said}");
    assert!(said.contains(r#"`checkpoint.exclude = [".tinker.log"]`"#), "{said}");
}

#[test]
fn an_added_folder_with_a_key_gets_a_warning() {
    let (world, _provider) = set_up(Vec::new());
    world.write("~/other/deep/crush.json", r#"{"api_key": "9f8e7d6c5b4a39281706f5e4"}"#);
    world.write("~/clean/README", "export OPENAI_API_KEY=sk-your-key-goes-here-123456");
    let folders = ["~/.tinker:ro", "~/other", "~/clean"].map(|folder| ["--add-dir", folder]);
    let run = world.runpen(&[folders.as_flattened(), &["exec", "--", "true"]].concat()).ok();
    let warnings: Vec<_> =
        run.stderr.lines().filter(|line| line.contains("provider's key")).collect();
    assert_eq!(warnings.len(), 2, "{run:?}");
    assert!(warnings[0].contains("in config.yml") && warnings[1].contains("in deep/crush.json"));
    assert!(!run.stderr.contains(KEY));
}
