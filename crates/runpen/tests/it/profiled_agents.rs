//! The real agents that have a shipped profile, each set up as its users have it.

use runpen_scripted::{Action, Provider, Turn};
use runpen_testkit::{KEY, Screen, World, tool};
use serde_json::{Value, json};

use crate::{RUNPEN, pick, world};

const OTHER_KEY: &str = "made-up-key-of-another-vendor";

/// A repository, and a provider whose key is in none of the user's variables.
fn set_up(programs: &str) -> (World, Provider) {
    let mut world = world();
    world.put_on_path(tool(&format!("profiled-agents/{programs}")).to_str().unwrap());
    world.sh("git init -q; echo start > log; git add .; git commit -qm first");
    let provider = world.provider(Vec::new());
    world.env.remove("ANTHROPIC_API_KEY");
    (world, provider)
}

fn model_calls(provider: &Provider) -> Vec<runpen_scripted::ReceivedRequest> {
    provider.requests().into_iter().filter(|request| request.conversation.is_some()).collect()
}

/// Records a run, and checks that only the provider at `host` has seen the key. Returns the run.
fn record(world: &World, provider: &Provider, args: &[&str], host: &str) -> Value {
    let run = world.runpen(args).ok();
    assert!(!run.stderr.contains("warning: "), "{run:?}");
    let calls = model_calls(provider);
    assert!(!calls.is_empty(), "{run:?}");
    for call in calls {
        assert_eq!((&*call.host, call.credential()), (host, KEY));
    }
    assert!(!world.stored_text().contains(KEY));
    let shown = world.show();
    assert_eq!(shown["agent"], args[0]);
    assert_eq!(shown["coverage"], json!({"complete": true, "gaps": []}));
    shown
}

/// Forks the last run onto another vendor's model, and returns the first request that it got.
fn fork_elsewhere(world: &mut World, provider: &Provider, step: &str) -> String {
    world.set("GROQ_API_KEY", OTHER_KEY);
    provider.require_key(OTHER_KEY);
    let before = model_calls(provider).len();
    world.runpen(&["fork", "--from", step, "--model", "groq/other"]).ok();
    let calls = model_calls(provider).split_off(before);
    assert!(calls.iter().all(|call| call.host == "api.groq.com"));
    let has_tools = |call: &&runpen_scripted::ReceivedRequest| {
        call.conversation.as_ref().is_some_and(|conversation| !conversation.tools.is_empty())
    };
    let first = calls.iter().find(has_tools).unwrap_or(&calls[0]);
    String::from_utf8_lossy(&first.body).into_owned()
}

/// An agent whose model runs commands with a tool.
struct Case<'a> {
    args: &'a [&'a str],
    host: &'a str,
    /// A command that prints where the user keeps the key.
    print_key: &'a str,
    shell: fn(&str) -> Turn,
    last_turn: Turn,
}

fn record_replay_and_fork(mut world: World, provider: Provider, case: Case<'_>) {
    let first = format!("echo one | tee -a log; {} | grep -o 'runpen-placeholder'", case.print_key);
    let second = "echo two >> log; sh -c 'cat log'";
    provider.set_script(vec![(case.shell)(&first), (case.shell)(second), case.last_turn]);

    let shown = record(&world, &provider, case.args, case.host);
    assert_eq!(
        pick(&shown["commands"], &["step", "command", "stdout"]),
        json!([[1, first, "one\nrunpen-placeholder\n"], [2, second, "start\none\ntwo\n"]])
    );
    assert_eq!(pick(&shown["changes"], &["step", "path"]), json!([[1, "log"], [2, "log"]]));
    let story = world.runpen(&["show"]).ok().stdout;
    assert!(story.contains("> the task\n"), "{story}");
    assert!(crate::last_request(&provider).contains("You run in a sandbox"));
    world.assert_replays_identical();

    let request = fork_elsewhere(&mut world, &provider, "2");
    assert!(request.contains("the task") && request.contains("echo one"), "{request}");
    assert_eq!(
        pick(&world.show()["commands"], &["command", "stdout"]),
        json!([[second, "start\none\ntwo\n"]])
    );
}

fn set_up_pi() -> (World, Provider) {
    let (world, provider) = set_up("node_modules/.bin");
    let auth = json!({"anthropic": {"type": "api_key", "key": KEY}});
    world.write("~/.pi/agent/auth.json", auth.to_string());
    let settings = json!({"defaultProvider": "anthropic", "defaultModel": "claude-sonnet-4-5"});
    world.write("~/.pi/agent/settings.json", settings.to_string());
    (world, provider)
}

#[test]
fn real_pi_is_recorded_replayed_and_forked() {
    let (world, provider) = set_up_pi();
    let case = Case {
        args: &["pi", "-p", "the task"],
        host: "api.anthropic.com",
        print_key: "cat ~/.pi/agent/auth.json",
        shell: |command| Turn::shell(command),
        last_turn: Turn::say("Done."),
    };
    record_replay_and_fork(world, provider, case);
}

#[test]
fn real_pi_is_typed_into_and_goes_on_with_its_conversation() {
    let (world, provider) = set_up_pi();
    provider.set_script(vec![Turn::shell("echo one >> log"), Turn::say("Went wrong.")]);
    let mut screen = Screen::start(&world, RUNPEN, &["pi"]);
    screen.wait_for("claude-sonnet-4-5");
    screen.submit("the task");
    screen.wait_for("Went wrong.");
    screen.type_in("\x04");
    assert!(screen.wait_for_exit().success());
    world.assert_replays_identical();

    let later = [Turn::say("Went right."), Turn::say("Went on.")];
    provider.set_script([&[Turn::default()], &later[..]].concat());
    assert!(world.runpen(&["fork", "--from", "2"]).ok().stdout.contains("Went right."));
    assert_eq!(world.runpen(&["pi", "-c", "-p", "more"]).ok().stdout, "Went on.\n");
    world.assert_replays_identical();
}

#[test]
fn real_qwen_is_recorded_replayed_and_forked() {
    let (world, provider) = set_up("node_modules/.bin");
    let model = json!({"id": "big", "baseUrl": "https://llm.example.com/v1", "envKey": "CORP_KEY"});
    let settings = json!({
        "modelProviders": {"openai": [model]},
        "security": {"auth": {"selectedType": "openai"}},
        "model": {"name": "big"},
    });
    world.write("~/.qwen/settings.json", settings.to_string());
    world.write("~/.qwen/.env", format!("CORP_KEY={KEY}\n"));
    let case = Case {
        args: &["qwen", "the task"],
        host: "llm.example.com",
        print_key: "cat ~/.qwen/.env",
        shell: |command| Turn::shell(command),
        last_turn: Turn::say("Done."),
    };
    record_replay_and_fork(world, provider, case);
}

#[test]
fn real_cline_is_recorded_replayed_and_forked() {
    let (world, provider) = set_up("node_modules/.bin");
    world.sh(&format!("cline auth -p anthropic -m claude-sonnet-4-5 -k {KEY}"));
    let submit = json!({"summary": "The task is done.", "verified": true});
    let case = Case {
        args: &["cline", "the task"],
        host: "api.anthropic.com",
        print_key: "cat ~/.cline/data/settings/providers.json",
        shell: |command| {
            Turn::default().and(Action::Tool("run_commands".into(), json!({"commands": [command]})))
        },
        last_turn: Turn::default().and(Action::Tool("submit_and_exit".into(), submit)),
    };
    record_replay_and_fork(world, provider, case);
}

#[test]
fn real_copilot_is_recorded_replayed_and_forked() {
    let (mut world, provider) = set_up("node_modules/.bin");
    world.set("COPILOT_PROVIDER_TYPE", "anthropic");
    world.set("COPILOT_PROVIDER_BASE_URL", "https://api.anthropic.com");
    world.set("COPILOT_PROVIDER_API_KEY", KEY);
    world.set("COPILOT_MODEL", "claude-sonnet-4-5");
    world.write("~/.copilot/copilot-instructions.md", "Be brief.\n");
    let case = Case {
        args: &["copilot", "-p", "the task"],
        host: "api.anthropic.com",
        print_key: "grep -ao 'PROVIDER_API_KEY=[a-z0-9-]*' /proc/2/environ",
        shell: |command| Turn::shell(command),
        last_turn: Turn::say("Done."),
    };
    record_replay_and_fork(world, provider, case);
}

#[test]
fn real_aider_is_recorded_replayed_and_forked() {
    let (mut world, provider) = set_up("venv/bin");
    let test = "cat log; grep -om1 runpen-placeholder ~/.aider.conf.yml";
    let settings = format!(
        "model: anthropic/claude-sonnet-4-5\nanthropic-api-key: {KEY}\nauto-test: true\ntest-cmd: {test}\n"
    );
    world.write("~/.aider.conf.yml", settings);
    let edit = |word: &str| {
        format!("log\n```\n<<<<<<< SEARCH\nstart\n=======\n{word}\n>>>>>>> REPLACE\n```\n")
    };
    provider.summarise_with(&edit("edited"));

    let shown = record(&world, &provider, &["aider", "log", "-m", "the task"], "api.anthropic.com");
    assert_eq!(
        pick(&shown["commands"], &["command", "stdout"]),
        json!([[test, "edited\nrunpen-placeholder\n"]])
    );
    // The request for a commit message is no step, and aider's own files are no changes.
    assert_eq!(pick(&shown["exchanges"], &["step"]), json!([[1], [null]]));
    assert_eq!(shown["prompts"][0]["text"], "the task");
    assert_eq!(pick(&shown["changes"], &["path"]), json!([[".gitignore"], ["log"]]));
    world.assert_replays_identical();

    provider.summarise_with(&edit("forked"));
    assert!(fork_elsewhere(&mut world, &provider, "1").contains("the task"));
    assert_eq!(world.show()["commands"][0]["stdout"], "forked\nrunpen-placeholder\n");
}

#[test]
fn under_exec_the_profile_is_suggested() {
    let world = world();
    world.write_program("pi", "#!/bin/sh\n");
    let run = world.runpen(&["exec", "--", "./pi"]).ok();
    assert!(run.stderr.contains("to give it your settings and key: `runpen pi …`"), "{run:?}");
}
