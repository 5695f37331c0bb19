//! What each command prints, as snapshots. No real agent runs here.
//!
//! After a change of wording, run `INSTA_UPDATE=always ./dev test output::` and read the diff.

use std::path::PathBuf;

use insta::assert_snapshot;
use runpen_scripted::{Action, Provider, Turn};
use runpen_testkit::{KEY, Transcript, World};

/// Starts the built-in agent, whose prompt follows.
const AGENT: [&str; 3] = ["exec", "--", "runpen-demo-agent"];

/// Gives commits the same hashes in every run of a test.
const GIT_DATES: &str =
    "GIT_AUTHOR_DATE='@1700000000 +0000' GIT_COMMITTER_DATE='@1700000000 +0000'";

/// A small repository, in a world where nothing of this machine's can show in the output.
pub fn project() -> World {
    let mut world = crate::world();
    world.set("PATH", "/usr/bin:/bin");
    world.put_on_path("~/bin");
    world.write_program("~/bin/claude", "#!/bin/sh\n");
    // The system's rc files define other names on each machine.
    world.write("~/.config/runpen/config.toml", "shell.rc = false\n");
    world.write("greeting.txt", "helo\n");
    world.write("old.txt", "old\n");
    world.sh(&format!(
        "ln -s $RUNPEN ~/bin/runpen-demo-agent
        git init -q --template=; mkdir .git/hooks; git add .; {GIT_DATES} git commit -qm first"
    ));
    world
}

/// Makes these turns the answers that the built-in agent gets.
pub fn script(world: &mut World, turns: Vec<Turn>) -> Provider {
    let provider = Provider::start(turns).unwrap();
    world.set("HTTP_PROXY", provider.url());
    provider
}

/// A task with a read, an edit, a command that fails and one that changes files.
fn greeting_task() -> Vec<Turn> {
    // An absolute path would make the token counts depend on the temporary folder.
    let path = PathBuf::from("greeting.txt");
    let edit = Action::Edit { path: path.clone(), old: "helo".into(), new: "hello".into() };
    vec![
        Turn::say("I will look first.")
            .and(Action::Read(path))
            .and(Action::Shell("grep hello greeting.txt || { echo no hello >&2; exit 3; }".into())),
        Turn::say("A letter is missing.").and(edit),
        Turn::say("Tidying up.").and(Action::Shell("rm old.txt; echo new | tee new.txt".into())),
        Turn::say("Fixed the greeting."),
    ]
}

fn agent_args(prompt: &str) -> Vec<&str> {
    [&AGENT[..], &[prompt]].concat()
}

/// Records the built-in agent at work on these turns.
pub fn record(world: &mut World, turns: Vec<Turn>) {
    let _provider = script(world, turns);
    world.runpen(&agent_args("Fix the greeting")).ok();
    world.env.remove("HTTP_PROXY");
}

/// A project in which [`greeting_task`] has been recorded.
fn recorded_project() -> World {
    let mut world = project();
    record(&mut world, greeting_task());
    world
}

/// Adds a provider to the settings, whose model runs `command` in a fork from step 2.
pub fn add_provider(world: &World, name: &str, command: &str) -> Provider {
    let turns = vec![Turn::default(), Turn::shell(command), Turn::say("Done another way.")];
    let provider = Provider::start(turns).unwrap();
    let settings = world.read("~/.config/runpen/config.toml");
    let table = format!("[providers.{name}]\nurl = '{}'\n", provider.url());
    world.write("~/.config/runpen/config.toml", settings + &table);
    provider
}

/// The transcript of these commands, run one after another.
fn transcript_of(world: &World, commands: &[&[&str]]) -> String {
    let mut transcript = Transcript::new(world);
    for args in commands {
        transcript.run(args);
    }
    transcript.normalised()
}

#[test]
fn help() {
    assert_snapshot!(transcript_of(&project(), &[&["--help"]]));
}

#[test]
fn help_of_each_command() {
    let world = project();
    let mut transcript = Transcript::new(&world);
    for command in crate::support::listed_commands(&world) {
        transcript.run(&[&command, "--help"]);
    }
    assert_snapshot!(transcript.normalised());
}

#[test]
fn closing_summary() {
    let mut world = project();
    let _provider = script(&mut world, greeting_task());
    assert_snapshot!(transcript_of(
        &world,
        &[
            &agent_args("Fix the greeting"),
            &["exec", "--", "sh", "-c", "exit 3"],
            &["--no-fs", "--no-shell", "exec", "--", "true"],
            &["--box", "none", "exec", "--", "touch", "made"],
            &["shell", "echo hello"],
        ]
    ));
}

#[test]
fn list() {
    let mut world = project();
    let empty = transcript_of(&world, &[&["list"]]);
    record(&mut world, greeting_task());
    world.in_box("exit 3");
    let mut transcript = Transcript::new(&world);
    transcript.run_table(&["list"]);
    transcript.run_table(&["list", "--all"]);
    let _provider = add_provider(&world, "local", "echo hi > greeting.txt");
    let first = world.runpen(&["list", "--json"]).json()[1]["id"].as_str().unwrap().to_owned();
    for check in ["false", "true"] {
        world.runpen(&["fork", &first, "--from", "2", "--model", "local/m", "--verify", check]);
    }
    world.sh(&format!("$RUNPEN undo {first}; $RUNPEN apply"));
    transcript.run_table(&["list", "--since", "1h"]);
    transcript.run_table(&["list", "-n", "1"]);
    transcript.run(&["list", "--since", "2999-01-01"]);
    transcript.run(&["list", "--since", "soon"]);
    assert_snapshot!(empty + &transcript.normalised());
}

#[test]
fn show() {
    assert_snapshot!(transcript_of(
        &recorded_project(),
        &[&["show"], &["show", "--request", "1"], &["show", "--request", "9"]]
    ));
}

#[test]
fn show_in_other_forms() {
    assert_snapshot!(transcript_of(
        &recorded_project(),
        &[
            &["show", "--oneline"],
            &["show", "--step", "1"],
            &["show", "--step", "3"],
            &["show", "--step", "9"]
        ]
    ));
}

#[test]
fn show_of_long_output_a_commit_and_a_shell() {
    let mut world = project();
    let test = r"seq -f 'banner %g' 30; printf ' 10%%\r100%%\n\n\033[31m1 failed\033[0m\n'; exit 1";
    let commit = format!(
        "seq 40 > long; git mv old.txt moved.txt; git add .; {GIT_DATES} git commit -qm 'Move it'"
    );
    let _provider =
        script(&mut world, vec![Turn::shell(test), Turn::shell(commit), Turn::say("Done.")]);
    assert_snapshot!(transcript_of(
        &world,
        &[
            &agent_args("Move it"),
            &["show"],
            &["diff", "--stat"],
            &["diff", "old.txt"],
            &["shell", "git reset -q --hard HEAD~; mkdir node_modules"],
            &["show"],
        ]
    ));
}

#[test]
fn search() {
    assert_snapshot!(transcript_of(
        &recorded_project(),
        &[
            &["search", "GREETING"],
            &["search", "no", "hello", "--json"],
            &["search", "absent"],
            &["search", ""],
        ]
    ));
}

#[test]
fn bisect() {
    let world = recorded_project();
    assert_snapshot!(transcript_of(
        &world,
        &[
            &["bisect", "--", "cat", "old.txt"],
            &["bisect", "--", "grep -q helo greeting.txt"],
            &["bisect", "--", "echo broken; false"],
            &["bisect", "--", "grep", "hello", "greeting.txt"],
            &["bisect", "--", "grep -q helo greeting.txt && exit; [ -e old.txt ] && exit 125"],
            &["bisect", "--", "./check.sh"],
            &["bisect", "--", "kill -SEGV $$"],
            &["bisect", "--with", "missing", "--", "true"],
        ]
    ));
}

#[test]
fn receipt() {
    let mut world = project();
    world.write("tests/test_old.py", "def test_a(): pass\ndef test_b(): pass\n");
    world.write_program("~/bin/pytest", "#!/bin/sh\necho \"$1 passed\"\n");
    let prices = "[prices.scripted]\ninput = 300.0\noutput = 1500.0\n";
    world
        .write("~/.config/runpen/config.toml", world.read("~/.config/runpen/config.toml") + prices);
    let turns = [
        "echo .coverage > .gitignore; touch .coverage; pytest 2 | tail -1",
        "sed -i 2d tests/test_old.py; mv old.txt '`<b>@you.txt'; echo hello > greeting.txt",
        "curl -s https://refused.example/; pytest ghp_madeUp0123456789madeUp0123456789abcd",
    ];
    let _provider = script(&mut world, turns.map(Turn::shell).into());
    let prompt = "Fix it\n```\n# <script>";
    let options = ["--net", "model", "--allow-host", "scripted-model.example"];
    world.runpen(&[&options[..], &agent_args(prompt)].concat()).ok();
    let exported = transcript_of(&world, &[&["export", "-o", "../run.md"]]);
    let mut transcript = Transcript::new(&world);
    transcript.add_file("../run.md");
    assert_snapshot!(exported + &transcript.normalised());
}

#[test]
fn diff() {
    assert_snapshot!(transcript_of(
        &recorded_project(),
        &[
            &["diff"],
            &["diff", "--stat"],
            &["diff", "--step", "2"],
            &["diff", "--step", "1"],
            &["diff", "--stat", "last", "old.txt", "new.txt"],
            &["diff", "--step", "2", "--", "old.txt"],
            &["diff", "nothing"]
        ]
    ));
}

#[test]
fn why() {
    assert_snapshot!(transcript_of(
        &recorded_project(),
        &[&["why", "greeting.txt"], &["why", "old.txt"], &["why", "untouched.txt"]]
    ));
}

#[test]
fn why_of_a_move() {
    let mut world = project();
    record(&mut world, vec![Turn::shell("mkdir docs; mv greeting.txt docs")]);
    assert_snapshot!(transcript_of(&world, &[&["why", "."], &["why", "greeting.txt"]]));
    assert_eq!(
        world.runpen(&["why", "docs", "--json"]).ok().json()[0]["rename"],
        serde_json::json!({"from": "greeting.txt", "to": "docs/greeting.txt"})
    );
}

#[test]
fn why_of_a_line() {
    let world = recorded_project();
    world.write("greeting.txt", "mine\nhello\n");
    assert_snapshot!(transcript_of(
        &world,
        &[
            &["why", "greeting.txt:2"],
            &["why", "greeting.txt:1"],
            &["why", "greeting.txt:3"],
            &["why", "old.txt:1"]
        ]
    ));
}

#[test]
fn undo_and_redo() {
    assert_snapshot!(transcript_of(
        &recorded_project(),
        &[
            &["undo", "--dry-run"],
            &["undo"],
            &["undo"],
            &["redo", "--dry-run"],
            &["redo"],
            &["redo"],
            &["undo", "--to", "3"],
            &["undo", "--to", "9"],
        ]
    ));
}

#[test]
fn undo_with_a_conflict() {
    let world = recorded_project();
    world.write("greeting.txt", "edited since\n");
    assert_snapshot!(transcript_of(
        &world,
        &[&["undo"], &["undo", "--dry-run"], &["undo", "--force"]]
    ));
}

#[test]
fn undo_of_a_commit() {
    let mut world = project();
    let commit = format!("echo hello > greeting.txt; {GIT_DATES} git commit -qam second");
    record(&mut world, vec![Turn::shell(commit)]);
    assert_snapshot!(transcript_of(&world, &[&["undo"], &["redo"]]));
}

#[test]
fn replay_that_is_identical() {
    assert_snapshot!(transcript_of(&recorded_project(), &[&["replay"], &["replay", "--frozen"]]));
}

#[test]
fn replay_that_drifts_or_diverges() {
    let mut world = project();
    let mut text = String::new();
    // A folder on PATH is mounted as it is on the day of the replay.
    for command in ["cat ~/bin/value", "cp ~/bin/value copy", "grep -q first ~/bin/value"] {
        world.write("~/bin/value", "first\n");
        record(&mut world, vec![Turn::shell(command)]);
        world.write("~/bin/value", "second\n");
        let mut transcript = Transcript::new(&world);
        transcript.run(&["replay"]);
        // A replay that diverges stops its agent, which may or may not have complained by then.
        transcript.omit_lines(|line| line.contains("the agent's last words"));
        text += &transcript.normalised();
    }
    assert_snapshot!(text);
}

#[test]
fn fork_and_apply() {
    let world = recorded_project();
    let _provider = add_provider(&world, "local", "echo hi > greeting.txt");
    assert_snapshot!(transcript_of(
        &world,
        &[
            &["apply"],
            &["fork", "--from", "9"],
            &["fork", "--from", "2", "--model", "nobody/m"],
            &["fork", "--from", "2", "--model", "local/m", "--verify", "grep hi greeting.txt"],
            &["show"],
            &["apply", "--dry-run"],
            &["apply"],
        ]
    ));
}

#[test]
fn compare() {
    let world = recorded_project();
    let _good = add_provider(&world, "good", "echo hello > greeting.txt");
    let _bad = add_provider(&world, "bad", "true");
    let mut transcript = Transcript::new(&world);
    let options = ["--from", "2", "--jobs", "1", "--verify", "grep hello greeting.txt"];
    transcript.run_table(&[&["compare", "--models", "good/m,bad/m"], &options[..]].concat());
    assert_snapshot!(transcript.normalised());
}

#[test]
fn export_and_import() {
    let mut world = project();
    record(&mut world, vec![Turn::shell("echo ghp_madeUp0123456789madeUp0123456789abcd")]);
    assert_snapshot!(transcript_of(
        &world,
        &[
            &["export", "-o", "../run.html"],
            &["export", "--format", "otlp", "-o", "../spans.json"],
            &["export", "-o", "../run.runpen"],
            &["import", "../run.runpen"],
            &["import", "greeting.txt"],
        ]
    ));
}

#[test]
fn scrub() {
    let mut world = project();
    record(&mut world, vec![Turn::shell("echo made-up-Secret-0123 | tee leaked")]);
    let scrub = ["scrub", "--match", "made-up-Secret-0123"];
    assert_snapshot!(transcript_of(&world, &[&scrub, &scrub, &["scrub", "--match", "abc"]]));
}

#[test]
fn gc() {
    let world = recorded_project();
    world.in_box("true").ok();
    assert_snapshot!(transcript_of(
        &world,
        &[&["gc"], &["gc", "--keep", "1", "--dry-run"], &["gc", "--keep", "1"]]
    ));
}

#[test]
fn verify() {
    let world = recorded_project();
    let run = world.show();
    let summary = world.store().join("runs").join(run["id"].as_str().unwrap()).join("summary.json");
    let mut transcript = Transcript::new(&world);
    transcript.run(&["verify"]);
    std::fs::write(summary, "{").unwrap();
    transcript.run(&["verify"]);
    assert_snapshot!(transcript.normalised());
}

#[test]
fn allow() {
    let world = project();
    let mut transcript = Transcript::new(&world);
    transcript.run(&["allow", "example.com"]);
    transcript.run(&["allow", "--save", "example.com"]);
    let running = world.start(&[
        "exec",
        "--",
        "sh",
        "-c",
        "touch ready; until [ -e go ]; do sleep 0.05; done",
    ]);
    world.wait_for_file("ready");
    transcript.run(&["allow", "example.org:443"]);
    transcript.run(&["allow"]);
    world.write("go", "");
    running.wait().ok();
    assert_snapshot!(transcript.normalised());
}

#[test]
fn setup() {
    let setup = ["setup", "claude"];
    let remove = ["setup", "claude", "--remove"];
    assert_snapshot!(transcript_of(
        &project(),
        &[&setup, &setup, &remove, &remove, &["setup", "cursor"]]
    ));
}

#[test]
fn dry_run() {
    let mut world = project();
    world.set("ANTHROPIC_API_KEY", KEY);
    world.write(".env", "FROM_FILE=1\n");
    world.write("~/docs/page.md", "");
    world.write("~/.npmrc", "//npm.corp.test/:_authToken=made-up\nicons-token=made-up\n");
    world.set("SHOP", "made-up-too");
    let options =
        ["--net", "model", "--add-dir", "~/docs:ro", "-p", "8080:80", "--secret", "SHOP=shop.test"];
    let mut transcript = Transcript::new(&world);
    transcript.run(&[&["--dry-run"], &options[..], &["claude"]].concat());
    // Which of the system's folders exist differs from machine to machine.
    transcript.omit_lines(|line| {
        let is_path = line.starts_with("  /") || line.starts_with("  in /etc: ");
        is_path && !line.contains(world.home.to_str().unwrap())
    });
    transcript.run(&["--dry-run", "--box", "none", "exec", "--", "true"]);
    assert_snapshot!(transcript.normalised());
}

#[test]
fn audit_warnings() {
    assert_snapshot!(transcript_of(
        &project(),
        &[
            &["shell", "echo planted > .git/hooks/post-merge; git config core.pager planted"],
            &["shell", "touch .envrc .mcp.json"],
            &["shell", "echo plan > ~/plan.md"],
            &["shell", "rm -rf .git 2>/dev/null; true"],
        ]
    ));
}

#[test]
fn mistakes_on_the_command_line() {
    assert_snapshot!(transcript_of(
        &project(),
        &[
            &["cluade"],
            &["log"],
            &["fix the bug"],
            &["goose", "--yes"],
            &["aider", "--yes"],
            &["--model", "sonnet", "claude"],
            &["--projcet", ".", "claude"],
            &["exec", "--", "no-such-program"],
            &["exec", "--", "./greeting.txt"],
            &["--project", "~", "claude"],
            &["--add-dir", "missing", "--add-dir", "/etc", "claude"],
            &["-e", "UNSET", "claude"],
            &["--allow-host", "http://example.com", "claude"],
            &["show"],
            &["show", "abc"],
            &["undo"],
        ]
    ));
}

#[test]
fn mistakes_in_the_set_up() {
    let mut world = project();
    let mut text = transcript_of(&world, &[&["claude"]]);

    world.set("HTTPS_PROXY", "socks5://127.0.0.1:1080");
    text += &transcript_of(&world, &[&["claude"]]);
    world.env.remove("HTTPS_PROXY");

    world.set("PATH", "/nowhere");
    let mut transcript = Transcript::new(&world);
    transcript.run(&[]);
    transcript.run(&["--box", "bwrap", "codex"]);
    transcript.run(&["exec", "/bin/true"]);
    // This hint names the machine's own package manager.
    transcript.omit_lines(|line| line.starts_with("hint: sudo "));
    text += &transcript.normalised();

    world.write("~/.config/runpen/config.toml", "[checkpoint]\ninclde = []\n");
    text += &transcript_of(&world, &[&["claude"]]);
    assert_snapshot!(text);
}

#[test]
fn cost() {
    use crate::costs::{billing_provider, call, calls_with_a_miss, set_calls};

    let mut world = project();
    let _provider = billing_provider(&mut world);
    let mut transcript = Transcript::new(&world);
    transcript.run(&["cost"]);
    let mut calls = calls_with_a_miss();
    calls[0]["headers"] = serde_json::json!({"anthropic-beta": "oauth-2025-04-20"});
    set_calls(&world, &calls);
    transcript.run(&["exec", "--", "client"]);
    set_calls(&world, &[call("mine", [1200, 0, 0, 30])]);
    transcript.run(&["exec", "--", "client"]);
    transcript.run_table(&["list"]);
    transcript.run(&["cost", "--by", "model"]);
    transcript.run(&["cost", "--since", "last week"]);
    assert_snapshot!(transcript.normalised());
}

#[test]
fn caps() {
    use crate::costs::{billing_provider, call, call_for_40_cents, set_calls};

    let mut world = project();
    let _provider = billing_provider(&mut world);
    let mut transcript = Transcript::new(&world);
    set_calls(&world, &vec![call_for_40_cents(); 3]);
    transcript.run(&["--max-cost", "0.5", "exec", "--", "client"]);
    set_calls(&world, &[call("mine", [1200, 0, 0, 30])]);
    transcript.run(&["--max-cost", "0.5", "exec", "--", "client"]);
    transcript.run(&["--max-time", "30", "exec", "--", "client"]);
    transcript.run(&["replay", "--max-cost", "1"]);
    assert_snapshot!(transcript.normalised());
}
