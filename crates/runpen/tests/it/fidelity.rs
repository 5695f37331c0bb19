//! Realistic runs of the real agents, replayed: long, typed, interrupted, frozen and loose.

use runpen_scripted::{Action, Provider, Script, Turn};
use runpen_testkit::{KEY, Screen, World, wait_until};
use serde_json::{Value, json};

use crate::{RUNPEN, for_each_agent, headless, pick, world};

for_each_agent!(
    a_long_run_with_a_subagent_and_background_work_replays,
    a_typed_session_with_a_paste_and_an_interrupt_replays,
    frozen_commands_make_chance_and_the_clock_identical,
    a_resumed_conversation_with_retries_replays,
);

fn tool(name: &str, input: Value) -> Turn {
    Turn::default().and(Action::Tool(name.into(), input))
}

/// The turns that hand an errand to a sub-agent, and the sub-agent's last turn.
pub fn subagent_turns(agent: &str) -> (Vec<Turn>, Turn) {
    let prompt = "side errand";
    let report = Turn::say("Errand done.");
    match agent {
        "claude" => (
            vec![tool(
                "Agent",
                json!({"description": "d", "prompt": prompt, "subagent_type": "general-purpose", "run_in_background": false}),
            )],
            report,
        ),
        "codex" => (
            vec![
                tool(
                    "collaboration.spawn_agent",
                    json!({"task_name": "side_errand", "message": prompt, "fork_turns": "none"}),
                ),
                tool("collaboration.wait_agent", json!({"timeout_ms": 120_000})),
            ],
            report,
        ),
        "opencode2" => (
            vec![tool(
                "subagent",
                json!({"description": "d", "prompt": prompt, "agent": "general"}),
            )],
            report,
        ),
        "gemini" => (
            vec![tool("invoke_agent", json!({"agent_name": "generalist", "prompt": prompt}))],
            tool("complete_task", json!({"result": {"response": "Errand done."}})),
        ),
        _ => (
            vec![tool(
                "task",
                json!({"description": "d", "prompt": prompt, "subagent_type": "general"}),
            )],
            report,
        ),
    }
}

/// Turns in which the model sends back a name that the agent made up, and so gets `HANDLE-WORKS`.
fn handle_turns(agent: &str) -> Vec<Turn> {
    let waiting = "until [ -e go ]; do sleep 0.05; done; echo HANDLE-$(echo WORKS)";
    let spilling = "seq 40000; echo HANDLE-$(echo WORKS); seq 40000";
    let code = |text: String| tool("exec", text.into());
    match agent {
        "claude" => vec![
            tool("Bash", json!({"command": format!("{waiting}; exec sleep 999"), "run_in_background": true})),
            Turn::shell("touch go; until grep HANDLE <<:written to: :>>; do sleep 0.05; done"),
            tool("TaskStop", json!({"task_id": "<<:with ID: :>>"})),
        ],
        "codex" => vec![
            code(format!("text(await tools.exec_command({}))", json!({"cmd": waiting, "yield_time_ms": 3000}))),
            Turn::shell("touch go"),
            code(r#"text(await tools.write_stdin({session_id: <<:"session_id"::>>, yield_time_ms: 30000}))"#.into()),
        ],
        "gemini" => vec![
            tool("run_shell_command", json!({"command": "exec sleep 999", "is_background": true})),
            Turn::shell("grep -qs sleep /proc/<<:(PID: :>>/cmdline /proc/*/cmdline && echo HANDLE-$(echo WORKS)"),
        ],
        "opencode2" => vec![Turn::shell(spilling), Turn::shell("grep HANDLE <<:saved to :>>")],
        _ => vec![Turn::shell(spilling), Turn::shell("grep HANDLE <<:saved to: :>>")],
    }
}

/// Replays the last run once, or as many times as `RUNPEN_TEST_ROUNDS` says.
fn assert_always_identical(world: &World) {
    let rounds = std::env::var("RUNPEN_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    for _ in 0..rounds {
        world.assert_replays_identical();
    }
}

fn a_long_run_with_a_subagent_and_background_work_replays(agent: &str) {
    let mut world = world();
    world.sh("git init -q; echo 0 > count; git add .; git commit -qm first");

    // The script has a sub-agent and a handle, then parallel calls, reads, edits and commits.
    let (mut turns, report) = subagent_turns(agent);
    turns.extend(handle_turns(agent));
    let side_by_side = |number| {
        ["a", "b", "c"].iter().fold(Turn::default(), |turn, name| {
            turn.and(Action::Shell(format!("echo {number} | tee {name}.txt")))
        })
    };
    let mut count = 0;
    while turns.len() < 29 {
        turns.push(match turns.len() % 4 {
            0 => side_by_side(turns.len()),
            1 => Turn::default().and(Action::Read(world.path("count"))),
            2 if turns.len() > 7 => {
                count += 1;
                Turn::say(format!("On to {count}.")).and(Action::Edit {
                    path: world.path("count"),
                    old: (count - 1).to_string(),
                    new: count.to_string(),
                })
            }
            _ => Turn::shell(format!(
                "git add .; git commit -qm {}; git log --format=%s | wc -l",
                turns.len()
            )),
        });
    }
    turns.push(Turn::say("Done."));
    // Codex sends the errand as an encrypted text, and only its name in the clear.
    let phrase = if agent == "codex" { "side_errand" } else { "side errand" };
    let others = vec![(phrase.into(), vec![Turn::shell("echo side > side.txt"), report])];
    let provider = world.provider_for(agent, Script { turns, others });

    // The record is complete, with the sub-agent's work, and no change counts as an outside one.
    world.runpen(&headless(agent, "work")).ok();
    let shown = world.show();
    assert!(
        shown["steps"].as_u64() >= Some(30) && shown["coverage"]["complete"] == true,
        "{}",
        world.runpen(&["show"]).stdout
    );
    assert!(
        pick(&shown["exchanges"], &["thread"]).to_string().contains("subagent")
            && world.path("side.txt").exists(),
        "{}",
        world.runpen(&["show"]).stdout
    );
    assert!(
        crate::last_request(&provider).contains("HANDLE-WORKS") && count > 3,
        "{}",
        world.runpen(&["show"]).stdout
    );
    let commands = pick(&shown["commands"], &["step", "command"]);
    assert!(
        commands.as_array().unwrap().contains(&json!([null, "echo side > side.txt"])),
        "{commands}"
    );
    let story = world.runpen(&["show"]).ok().stdout;
    let (_, after_side_command) =
        story.split_once("subagent: $ echo side > side.txt").expect(&story);
    assert!(after_side_command.contains("\n  subagent: "), "its report comes last: {story}");
    assert_eq!(world.read("count"), format!("{count}\n"));
    assert!(
        !pick(&shown["changes"], &["outside"]).to_string().contains("true"),
        "{}",
        shown["changes"]
    );
    world.go_offline(provider);
    assert_always_identical(&world);
}

/// Waits until the agent has drawn its prompt.
pub fn wait_until_ready(screen: &mut Screen, agent: &str) {
    screen.wait_for(match agent {
        "claude" => "bypass permissions",
        "codex" => "? for shortcuts",
        "gemini" => "Type your message",
        _ => "Ask anything",
    });
}

/// Submits `text`, and presses Enter again until the provider is asked, since OpenCode 2 draws its
/// prompt before it will take an Enter.
pub fn submit_first_prompt(screen: &mut Screen, provider: &Provider, text: &str) {
    screen.submit(text);
    let mut pressed = std::time::Instant::now();
    let press_enter_until_asked = || {
        if pressed.elapsed().as_secs() >= 10 {
            screen.type_in("\r");
            pressed = std::time::Instant::now();
        }
        !crate::main_calls(provider).is_empty()
    };
    wait_until(press_enter_until_asked, || "for the first request".into());
}

/// Types `/exit`, and checks that the run succeeds and the terminal is restored.
pub fn exit_agent(screen: &mut Screen) {
    screen.type_in("/exit");
    screen.wait_for("/exit");
    // Enter does nothing until the list of commands has caught up.
    let press_enter_until_gone = || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        if screen.text().contains("runpen: recorded") {
            return true;
        }
        screen.type_in("\r");
        false
    };
    wait_until(press_enter_until_gone, || "for the agent to exit".into());
    assert!(screen.wait_for_exit().success() && screen.is_cooked());
}

fn a_typed_session_with_a_paste_and_an_interrupt_replays(agent: &str) {
    let mut world = world();
    world.write("~/.config/opencode/opencode.json", r#"{"model": "anthropic/claude-sonnet-4-5"}"#);
    let turns = vec![
        Turn::shell("echo typed > typed.txt"),
        Turn::say("The file is written."),
        Turn::shell("cat saved.txt > copy.txt"),
        Turn::say("The copy is made."),
        Turn::say("Never seen."),
    ];
    let provider = world.provider_for(agent, turns);
    let (release, held) = std::sync::mpsc::channel::<()>();
    let thinking = world.path("~/thinking");
    provider.before_answer(move |number| {
        if number == 4 {
            std::fs::write(&thinking, "").unwrap();
            let _ = held.recv();
        }
    });

    // The first prompt is typed, with a correction.
    let mut screen = Screen::start(&world, RUNPEN, &[agent]);
    wait_until_ready(&mut screen, agent);
    screen.type_in("write thx");
    screen.wait_for("write thx");
    screen.type_in("\x7f");
    wait_until(|| !screen.text().contains("thx"), || "for the backspace".into());
    submit_first_prompt(&mut screen, &provider, "e file");
    screen.wait_for("The file is written.");
    assert_eq!(world.show()["status"], "running");

    // The user saves a file, and pastes the second prompt.
    world.write("saved.txt", "saved in an editor\n");
    screen.type_in("\x1b[200~copy it\nplease\x1b[201~");
    screen.wait_for("please");
    screen.submit(" now");
    screen.wait_for("The copy is made.");

    // The third prompt is interrupted while the provider holds back its answer.
    screen.submit("think for ever");
    world.wait_for_file("~/thinking");
    let is_abandoned = || {
        world.show()["exchanges"]
            .as_array()
            .unwrap()
            .iter()
            .any(|exchange| exchange["step"] == 5 && !exchange["duration_ms"].is_null())
    };
    // OpenCode asks for a second Escape.
    let press_escape_until_it_stops = || {
        std::thread::sleep(std::time::Duration::from_millis(700));
        if is_abandoned() {
            return true;
        }
        screen.type_in("\x1b");
        false
    };
    wait_until(press_escape_until_it_stops, || "for the interrupt".into());
    drop(release);
    // Some agents put the interrupted prompt back, so Ctrl-U clears the line.
    screen.type_in("\x15");
    std::thread::sleep(std::time::Duration::from_millis(300));
    exit_agent(&mut screen);
    assert!(!screen.text().contains("warning"), "{}", screen.text());

    // The record has the three prompts, and tells the user's change from the agent's.
    let shown = world.show();
    assert_eq!(
        pick(&shown["prompts"], &["step", "text"]),
        json!([[1, "write the file"], [3, "copy it\nplease now"], [5, "think for ever"]])
    );
    assert_eq!(
        pick(&shown["changes"], &["step", "path", "outside"]),
        json!([[1, "typed.txt", false], [2, "saved.txt", true], [3, "copy.txt", false]])
    );
    assert_eq!(shown["coverage"]["complete"], true);
    assert_eq!(crate::last_request(&provider).contains("A `cd` lasts only"), agent != "claude");
    world.go_offline(provider);
    assert_always_identical(&world);
}

fn frozen_commands_make_chance_and_the_clock_identical(agent: &str) {
    let mut world = world();
    let turns = vec![
        Turn::shell(
            "mkdir made; cd made; od -N9 /dev/urandom | tee 'it'\\''s'; git init -q; git commit -q --allow-empty -m $RANDOM # why",
        ),
        Turn::default().and(Action::Read(world.path("made/it's"))),
        Turn::shell("date +%N >&2; pwd >&2; exit $((RANDOM % 90 + 2))"),
        Turn::say("Done."),
    ];
    let provider = world.provider_for(agent, turns);
    world.runpen(&headless(agent, "go")).ok();
    world.go_offline(provider);
    assert_eq!(
        world.runpen(&["replay", "--frozen", "--json"]).json()["first_difference"],
        Value::Null
    );
    let unfrozen = world.replay();
    assert_eq!(
        pick(&json!([unfrozen["first_difference"]]), &["step", "kind"]),
        json!([[1, "file"]])
    );
    assert!(unfrozen["notes"].to_string().contains("--frozen"), "{unfrozen}");
}

fn a_resumed_conversation_with_retries_replays(agent: &str) {
    let mut world = world();
    let provider = world.provider_for(
        agent,
        vec![
            Turn::say("Noted."),
            Turn::say("Again.").and(Action::Shell("touch made".into())),
            Turn::say("Done."),
        ],
    );
    world.runpen(&headless(agent, "first")).ok();
    provider.fail_next_two_calls();
    world.runpen(&crate::resuming(agent, "second"));
    let shown = world.show();
    // The agent may ask for a title between the failed request and its retry.
    let main_exchanges: Value = shown["exchanges"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|exchange| exchange["step"].is_u64())
        .cloned()
        .collect();
    assert!(
        pick(&main_exchanges, &["step", "status"]).to_string().starts_with("[[1,503],[1,200]"),
        "{main_exchanges}"
    );
    assert!(crate::last_request(&provider).contains("Noted."));
    world.go_offline(provider);
    world.assert_replays_identical();
}

/// Records Claude Code with `~/today` mounted read-only. That folder is not recorded, so a test can
/// make the replay find something else there.
fn record_claude_with_today(world: &mut World, turns: Vec<Turn>) -> Provider {
    world.write("~/today/value", "first\n");
    world.write("~/today/rules.md", "Be brief.\n");
    // Otherwise runpen would join the rules with its own lines, in a file that it records.
    world.write("~/.config/runpen/config.toml", "tell_model = false");
    let provider = world.provider(turns);
    let rules = world.path("~/today/rules.md");
    world
        .runpen(&[
            "--add-dir",
            "~/today:ro",
            "claude",
            "-p",
            "go",
            "--append-system-prompt-file",
            rules.to_str().unwrap(),
        ])
        .ok();
    provider
}

#[test]
fn planted_changes_are_caught_at_their_step_and_a_divergence_stops_the_agent() {
    let mut world = world();
    let turns = vec![
        Turn::shell("true"),
        Turn::default().and(Action::Read(world.path("~/today/value"))),
        Turn::shell("cp ~/today/file made 2>/dev/null; true"),
        Turn::shell("test ! -e ~/today/exit"),
        // A replay that has diverged must not get here.
        Turn::shell("test ! -e ~/today/file -a ! -e ~/today/exit || sleep 999"),
        Turn::say("Done."),
    ];
    let provider = record_claude_with_today(&mut world, turns);
    world.go_offline(provider);
    for (file, expected) in [
        ("rules.md", json!(["drifted", 1, "request"])),
        ("value", json!(["drifted", 3, "request"])),
        ("file", json!(["diverged", 3, "file"])),
        ("exit", json!(["diverged", 4, "exit_code"])),
    ] {
        world.sh(&format!("cp -a ~/today ~/before; echo planted > ~/today/{file}"));
        let report = world.replay();
        let difference = &report["first_difference"];
        assert_eq!(
            json!([report["verdict"], difference["step"], difference["kind"]]),
            expected,
            "{report}"
        );
        world.sh("rm -r ~/today; mv ~/before ~/today");
    }
}

#[test]
fn a_stalled_replay_says_what_it_was_waiting_for() {
    let world = world();
    world.sh("mkdir ~/today");
    world
        .runpen(&["--add-dir", "~/today:ro", "shell", "test ! -e ~/today/stall || sleep 999"])
        .ok();
    world.write("~/today/stall", "");
    let report = world.runpen(&["replay", "--json", "--patience", "3s"]).json();
    assert!(
        report["verdict"] == "diverged"
            && report["notes"].to_string().contains("waiting for the end of `test ! -e"),
        "{report}"
    );
}

#[test]
fn a_loose_replay_goes_on_live_from_the_first_request_with_no_answer() {
    let mut world = world();
    let provider = world.provider(vec![Turn::say("Done.")]);
    world.write("~/today/times", "1");
    let ask = r#"curl -sf --json '{"model":"m","messages":[{"role":"user","content":"'$i'"}]}' -H "x-api-key: $ANTHROPIC_API_KEY" https://api.anthropic.com/v1/messages"#;
    let script = format!("for i in $(seq $(cat ~/today/times)); do {ask} > $i || exit; done");
    world.runpen(&["--add-dir", "~/today:ro", "exec", "--", "bash", "-c", &script]).ok();
    let first_id = world.show()["id"].clone();
    let before = world.fingerprint();

    // While every request has a recorded answer, nothing goes live.
    assert_eq!(world.runpen(&["replay", "--loose", "--json"]).ok().json()["live_run"], Value::Null);
    assert_eq!((provider.requests().len(), &world.show()["id"]), (1, &first_id));

    // Two more requests go to the provider, in a new run that works on a copy.
    world.write("~/today/times", "3");
    let report = world.runpen(&["replay", "--loose", "--json"]).ok().json();
    let shown = world.show();
    assert_eq!(
        (&shown["id"], &shown["parent"], &shown["steps"]),
        (&report["live_run"], &first_id, &json!(3))
    );
    assert!(pick(&shown["changes"], &["step", "path"]).to_string().ends_with(r#"[3,"3"]]"#));
    assert!(
        provider.requests().len() == 3
            && provider.requests().iter().all(|request| request.credential() == KEY)
    );
    assert_eq!(world.fingerprint(), before);
    assert!(
        world.runpen(&["undo", shown["id"].as_str().unwrap()]).stderr.contains("worked on a copy")
    );
    world.assert_not_stored(KEY);
    world.go_offline(provider);
    world.assert_replays_identical();
}

#[test]
fn a_compacted_conversation_replays_on_another_day_and_another_version_is_named() {
    let mut world = world();
    let turns = vec![
        Turn::shell("echo one"),
        Turn {
            input_tokens: Some(990_000),
            text: "So far, one.".into(),
            ..Turn::shell("echo two")
        },
        Turn::say("Done."),
    ];
    // After the summary, the history has at most the newest turn.
    let others = vec![("ran out of context".into(), vec![Turn::say("Done after all."); 2])];
    let provider = world.provider(Script { turns, others });
    world.write_program(
        "~/bin/claude",
        &format!(
            "#!/bin/sh\nexec '{}' \"$@\"",
            runpen_testkit::tool("agents/node_modules/.bin/claude").display()
        ),
    );
    world.put_on_path("~/bin");
    let tools = format!("--add-dir={}:ro", runpen_testkit::tool("agents").display());
    assert_eq!(world.runpen(&[&tools, "claude", "-p", "go"]).ok().stdout, "Done after all.\n");
    assert!(pick(&world.show()["exchanges"], &["thread"]).to_string().contains("compaction"));
    world.go_offline(provider);
    // Whatever the hour, one of these zones is in another day.
    for zone in ["Etc/GMT+12", "Etc/GMT-14"] {
        let exports =
            format!("export TZ={zone} ANTHROPIC_CUSTOM_HEADERS='User-Agent: claude-cli/9.9.9'");
        world
            .sh(&format!("sed -i '/^export/d' ~/bin/claude; sed -i \"1a {exports}\" ~/bin/claude"));
        let report = world.replay();
        assert!(
            report["verdict"] == "identical"
                && report["notes"].to_string().contains("and is now 9.9.9"),
            "{report}"
        );
    }
}
