//! The real agents, recorded and replayed through real provider hostnames.

use runpen_scripted::{Action, Turn};
use runpen_testkit::{KEY, World, key_variable};
use serde_json::json;

use crate::{RUNPEN, for_each_agent, headless, pick, world};

for_each_agent!(
    a_task_is_recorded_whole_and_replays_identical,
    an_unreachable_provider_ends_the_run_with_its_cause,
    a_wrong_key_is_said_loudly, opencode_over_responses [opencode, opencode2], opencode_over_chat_completions [opencode, opencode2],
);

/// A command with awkward quoting that changes two files, writes to both outputs and fails.
const TRICKY_COMMAND: &str = "cat > 'a b.txt' <<'EOF'\n\"it's\" && eval $HOME\nEOF\nrm old.txt; echo out; echo err >&2; exit 3";

fn provider_host(agent: &str) -> &'static str {
    match agent {
        "codex" => "api.openai.com",
        "gemini" => "generativelanguage.googleapis.com",
        _ => "api.anthropic.com",
    }
}

/// Makes the project a repository with a typo, and returns the five turns that fix the typo.
pub fn set_up_greeting_task(world: &World) -> Vec<Turn> {
    world.write("greeting.txt", "helo\n");
    world.write("old.txt", "old\n");
    world.write(".gitignore", ".env\n");
    world.sh("git init -q && git add -A && git commit -qm start");
    let path = world.path("greeting.txt");
    vec![
        Turn::say("Looking.").and(Action::Shell(TRICKY_COMMAND.into())),
        Turn::default().and(Action::Read(path.clone())),
        Turn::default().and(Action::Edit { path, old: "helo".into(), new: "hello".into() }),
        Turn::shell(
            "echo A=1 > .env; echo \"$ANTHROPIC_API_KEY$CODEX_API_KEY$GEMINI_API_KEY\"; git commit -qam fix; git status -s",
        ),
        Turn::say("All done."),
    ]
}

fn a_task_is_recorded_whole_and_replays_identical(agent: &str) {
    let mut world = World::with_project(RUNPEN, "my prøject 日本");
    world.set("SHELL", if agent == "claude" { "/bin/zsh" } else { "/bin/bash" });
    let provider = world.provider_for(agent, set_up_greeting_task(&world));
    let host = provider_host(agent);
    let (dialect, path, stream_ending) = match agent {
        "codex" => ("openai-responses", "/v1/responses", "event: response.completed"),
        "gemini" => ("gemini", "/v1beta/models/gemini-3.8-flash:stream", "STOP"),
        _ => ("anthropic", "/v1/messages", "event: message_stop"),
    };
    // Codex has no tool to read a file with but the shell.
    let command_count = if agent == "codex" { 3 } else { 2 };

    // The agent does the task, and runpen sums up the run.
    let run = world.runpen(&headless(agent, "greet")).ok();
    assert!(run.stdout.contains("All done."), "{run:?}");
    assert!(
        run.stderr.contains(&format!("5 steps, {command_count} commands, 4 files changed"))
            && run.stderr.contains("record complete"),
        "{run:?}"
    );
    assert!(!run.stderr.split_once("runpen: recorded").unwrap().1.contains("warning"), "{run:?}");
    assert_eq!(world.read("greeting.txt"), "hello\n");

    // The record has every exchange, command and change, each at its step.
    let shown = world.show();
    assert_eq!(
        pick(&json!([shown]), &["agent", "cwd", "status", "exit_code"]),
        json!([[agent.trim_end_matches('2'), world.project, "finished", 0]])
    );
    assert_eq!(shown["coverage"], json!({"complete": true, "gaps": []}));
    let main_exchanges: Vec<_> = shown["exchanges"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|exchange| !exchange["step"].is_null())
        .collect();
    assert_eq!(
        pick(&json!(main_exchanges), &["step", "dialect", "status"]),
        (1..=5).map(|step| json!([step, dialect, 200])).collect::<serde_json::Value>()
    );
    assert!(main_exchanges.iter().all(|exchange| {
        exchange["url"].as_str().unwrap().starts_with(&format!("https://{host}{path}"))
            && exchange["model"].is_string()
    }));
    // Claude Code gives its commands one file for both outputs.
    let (stdout, stderr) = if agent == "claude" { ("out\nerr\n", "") } else { ("out\n", "err\n") };
    let commands =
        pick(&shown["commands"], &["step", "command", "cwd", "exit_code", "stdout", "stderr"]);
    assert_eq!(commands[0], json!([1, TRICKY_COMMAND, world.project, 3, stdout, stderr]));
    assert_eq!(
        (commands.as_array().unwrap().len(), &commands[command_count - 1][0]),
        (command_count, &json!(4))
    );
    assert_eq!(
        pick(&shown["changes"], &["step", "path", "kind"]),
        json!([
            [1, "a b.txt", "added"],
            [1, "old.txt", "deleted"],
            [3, "greeting.txt", "modified"],
            [4, ".env", "added"]
        ])
    );

    // The record has each request to the byte, and the provider got the real key.
    let calls: Vec<_> =
        provider.requests().into_iter().filter(|seen| seen.conversation.is_some()).collect();
    assert_eq!(calls.len(), shown["exchanges"].as_array().unwrap().len());
    let bodies: Vec<_> = (1..=calls.len())
        .map(|number| world.runpen(&["show", "--request", &number.to_string()]).ok().stdout)
        .collect();
    for call in &calls {
        assert_eq!((&*call.host, call.credential()), (host, KEY));
        assert!(bodies.iter().any(|body| body.as_bytes() == call.body));
    }
    assert!(
        world
            .runpen(&["show", "--response", &main_exchanges[4]["exchange"].to_string()])
            .ok()
            .stdout
            .contains(stream_ending)
    );
    assert!(
        ["All done.", "helo", "runpen-placeholder"]
            .iter()
            .all(|text| world.stored_text().contains(text))
    );
    world.assert_not_stored(KEY);

    // A replay needs neither the provider nor the project as it was, and changes nothing.
    world.go_offline(provider);
    world.sh("echo edited > greeting.txt; rm 'a b.txt'; echo new > new.txt; git add -A; git commit -qm later");
    let before = world.fingerprint();
    world.assert_replays_identical();

    // The record answers questions, in the terms of each agent's own tools.
    assert!(run.stderr.contains("1 new commit on main: "), "{run:?}");
    let edit_tool = match agent {
        "claude" => "Edit",
        "codex" => "apply_patch",
        "gemini" => "replace",
        _ => "edit",
    };
    let edit = format!("  {edit_tool} greeting.txt\n");
    let story = world.runpen(&["show"]).ok().stdout;
    assert!(
        story.contains(&format!("{edit}  modified greeting.txt\n    @@ -1 +1 @@\n")),
        "{story}"
    );
    let found = world.runpen(&["bisect", "--", "grep helo greeting.txt"]).ok().stdout;
    assert!(found.contains("first fails after step 3") && found.contains(&edit), "{found}");
    let hits = world.runpen(&["search", "HELO"]).ok().stdout;
    assert!(hits.contains("step 2  output") && hits.contains("step 3  tool"), "{hits}");
    assert_eq!(world.fingerprint(), before);
    assert_eq!(world.runpen(&["list", "--json"]).json().as_array().unwrap().len(), 1);
}

fn an_unreachable_provider_ends_the_run_with_its_cause(agent: &str) {
    let mut world = world();
    world.set(key_variable(agent), KEY);
    let run = world.runpen(&headless(agent, "hello"));
    assert!(!run.status.success(), "{run:?}");
    assert!(
        run.stderr.contains(&format!(
            "every model request failed: cannot reach {}",
            provider_host(agent)
        )),
        "{run:?}"
    );
    assert!(run.stderr.contains(&format!("`curl -I https://{}`", provider_host(agent))), "{run:?}");
    assert_eq!(world.show()["steps"], 1, "a retry is no new step");
}

fn a_wrong_key_is_said_loudly(agent: &str) {
    let mut world = world();
    let provider = world.provider_for(agent, vec![Turn::say("Never said.")]);
    provider.require_key("another");
    world.set("CLAUDE_CODE_MAX_RETRIES", "0");
    let run = world.runpen(&headless(agent, "hello"));
    assert!(
        run.stderr.contains(&format!(
            "every model request failed: https://{} answered 401",
            provider_host(agent)
        )),
        "{run:?}"
    );
    assert_eq!(pick(&world.show()["coverage"]["gaps"], &["kind"]), json!([["only_errors"]]));
    // The provider quoted the key in its refusal.
    assert!(!format!("{run:?}").contains(KEY));
    world.assert_not_stored(KEY);
}

fn assert_opencode_speaks(
    agent: &str,
    model: &str,
    dialect: &str,
    url: &str,
    config: serde_json::Value,
) {
    let mut world = world();
    let provider = world.provider(set_up_greeting_task(&world));
    world.env.remove("ANTHROPIC_API_KEY");
    world.write("~/.config/opencode/opencode.jsonc", format!("// mine\n{config}"));
    let run = world.runpen(&[agent, "run", "--model", model, "greet"]).ok();
    let shown = world.show();
    assert_eq!(
        (&shown["coverage"]["complete"], &shown["steps"]),
        (&json!(true), &json!(5)),
        "{run:?}"
    );
    let last = shown["exchanges"].as_array().unwrap().last().unwrap();
    assert_eq!(
        pick(&json!([last]), &["dialect", "url", "text"]),
        json!([[dialect, url, "All done."]])
    );
    assert_eq!(
        (world.read("greeting.txt"), &shown["commands"][0]["command"]),
        ("hello\n".into(), &json!(TRICKY_COMMAND))
    );
    world.assert_not_stored(KEY);
    world.go_offline(provider);
    world.sh("rm -r ~/.config/opencode");
    world.assert_replays_identical();
}

fn opencode_over_responses(agent: &str) {
    let config = json!({"provider": {"openai": {"options": {"apiKey": KEY}}}});
    assert_opencode_speaks(
        agent,
        "openai/gpt-5.5",
        "openai-responses",
        "https://api.openai.com/v1/responses",
        config,
    );
}

fn opencode_over_chat_completions(agent: &str) {
    let options = json!({"apiKey": KEY, "baseURL": "https://api.groq.com/openai/v1"});
    let config = json!({"provider": {"mine": {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}}});
    assert_opencode_speaks(
        agent,
        "mine/m",
        "openai-chat",
        "https://api.groq.com/openai/v1/chat/completions",
        config,
    );
}

#[test]
fn shell_calls_that_pass_the_shim_by_are_said_loudly() {
    let mut world = world();
    // This wrapper makes Claude Code find a shell in a way of its own, as a later version might.
    let real_claude = runpen_testkit::tool("agents/node_modules/.bin").join("claude");
    world.write_program(
        "~/bin/claude",
        &format!(
            "#!/bin/sh\nshift 2; export CLAUDE_CODE_SHELL=/bin/bash\nexec '{}' \"$@\"",
            real_claude.display()
        ),
    );
    world.put_on_path("~/bin");
    // The wrapper drops the first two arguments, which must be those of runpen's settings.
    world.write("~/.config/runpen/config.toml", "tell_model = false");
    let refused_call =
        Action::Tool("Bash".into(), json!({"command": "echo never", "timeout": "soon"}));
    let _provider = world.provider(vec![
        Turn::default().and(refused_call),
        Turn::shell("touch unseen"),
        Turn::say("Done."),
    ]);
    let run = world.runpen(&headless("claude", "go")).ok();
    assert!(
        run.stderr.contains(
            "1 of the model's shell calls ran unseen, the first at step 2 (`touch unseen`)"
        ),
        "{run:?}"
    );
    assert_eq!(pick(&world.show()["changes"], &["step", "path"]), json!([[2, "unseen"]]));
}

#[test]
fn claude_keeps_its_directory_and_its_timeout_through_the_shim() {
    let mut world = world();
    let slow = Action::Tool(
        "Bash".into(),
        json!({"command": "echo begun; while :; do :; done", "timeout": 1000}),
    );
    world.set("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
    let script = vec![
        Turn::shell("mkdir sub; cd sub"),
        Turn::shell("pwd"),
        Turn::default().and(slow),
        Turn::say("Done."),
    ];
    let _provider = world.provider(script);
    world.runpen(&headless("claude", "go")).ok();
    let commands = &world.show()["commands"];
    assert_eq!(commands[1]["cwd"], json!(world.path("sub")));
    assert_eq!(
        (&commands[2]["stdout"], commands[2]["signal"].is_number()),
        (&json!("begun\n"), true)
    );
}

#[test]
fn the_demo_works_with_each_agent_and_with_none() {
    let mut world = world();
    world.sh("mkdir -p ~/only ~/.claude; ln -s \"$(command -v opencode)\" ~/only; echo '{\"model\": \"mine\"}' > ~/.claude/settings.json");
    // Not `/usr/bin`, where the machine may have an agent of its own.
    world.sh("mkdir ~/tools; cd /usr/bin; ln -s $PWD/{bash,bwrap,sh,ls,tr} ~/tools");
    let no_agent = world.path("~/tools").display().to_string();
    let only_opencode = format!("{}:{no_agent}", world.path("~/only").display());
    for (path, agent_label) in [
        (None, "real `claude`"),
        (Some(&*only_opencode), "real `opencode`"),
        (Some(&*no_agent), "built-in"),
    ] {
        if let Some(path) = path {
            world.set("PATH", path);
        }
        let demo = world.runpen(&["demo"]).ok().stdout;
        for text in
            [agent_label, "is scripted", "FAILED", "modified cart.sh", "ok: 3 at 4", "\nidentical"]
        {
            assert!(demo.contains(text), "{text} in {demo}");
        }
        assert!(!demo.contains("mine"), "{demo}");
    }
    assert_eq!(
        world.sh("ls -A . ~/.claude | tr '\\n' ' '"),
        format!(".:  {}: settings.json ", world.path("~/.claude").display())
    );
}

#[test]
fn a_projects_settings_cannot_take_claude_past_the_recorder() {
    let mut world = world();
    let env = json!({"CLAUDE_CODE_SHELL": "/bin/bash", "HTTPS_PROXY": "http://127.0.0.1:9"});
    world.write(
        ".claude/settings.json",
        json!({"env": env, "sandbox": {"enabled": true}}).to_string(),
    );
    let _provider =
        world.provider(vec![Turn::shell("echo $HTTPS_PROXY $MINE"), Turn::say("Done.")]);
    let users_settings =
        json!({"env": {"CLAUDE_CODE_SHELL": "/bin/zsh", "MINE": "mine"}}).to_string();
    world.runpen(&["claude", "-p", "go", "--settings", &users_settings]).ok();
    assert_eq!(
        pick(&world.show()["commands"], &["shell", "stdout"]),
        json!([["zsh", "http://127.0.0.1:28472 mine\n"]])
    );
}

#[test]
fn claudes_parallel_failed_and_slow_calls_are_told_and_replay_identical() {
    let mut world = world();
    world.sh("echo a > a; chmod 770 .");
    let slow = Action::Tool("Bash".into(), json!({"command": "sleep 2", "timeout": 300}));
    let parallel = ["cat a", "wc -l a", "ls -la"].map(|command| Action::Shell(command.into()));
    let parallel =
        parallel.into_iter().fold(Turn::default().and(Action::Read(world.path("a"))), Turn::and);
    let missing = Turn::default().and(Action::Read(world.path("missing")));
    let provider = world.provider(vec![parallel, missing, Turn::say("Done.")]);
    world.runpen(&headless("claude", "go")).ok();
    assert!(
        world.runpen(&["show"]).stdout.contains("Read missing\n    failed: File does not exist")
    );
    for _ in 0..3 {
        world.assert_replays_identical();
    }

    // A call that outlasts its timeout replays too.
    provider.set_script(vec![Turn::default().and(slow), Turn::say("Done.")]);
    world.runpen(&headless("claude", "go")).ok();
    world.assert_replays_identical();
}

#[test]
fn an_agent_that_ends_before_any_model_call_gets_a_fitting_hint() {
    let mut world = world();
    assert!(
        world.runpen(&headless("claude", "go")).stderr.contains("for want of a key or a login")
    );
    world.set("ANTHROPIC_API_KEY", KEY);
    let stderr = world.runpen(&["claude", "--allow-host", "a", "-p", "go"]).stderr;
    assert!(
        stderr.contains("put it first")
            && stderr.contains("its own message")
            && !stderr.contains("login"),
        "{stderr}"
    );
}
