//! Claude Code when another program drives it: the Agent SDK, or an editor through a wrapper.

use runpen_scripted::{Action, Provider, Turn};
use runpen_testkit::{World, tool};
use serde_json::json;

use crate::{last_request, pick, world};

const QUOTED: &str = "mkdir sub; echo \"it's\" | tee -a log; cd sub";
const SECOND: &str = "pwd; cat ../log ../notes";

/// Runs one query. The first argument, if there is one, is the program to start as Claude Code.
const APP: &str = r#"
import asyncio, sys
from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query

async def main():
    options = ClaudeAgentOptions(permission_mode="bypassPermissions", cli_path=next(iter(sys.argv[1:]), None))
    async for message in query(prompt="the task", options=options):
        if isinstance(message, ResultMessage):
            print(message.result)

asyncio.run(main())
"#;

fn set_up() -> (World, Provider) {
    let mut world = world();
    world.write("notes", "old\n");
    let path = world.path("notes");
    let provider = world.provider(vec![
        Turn::default().and(Action::Read(path.clone())),
        Turn::shell(QUOTED),
        Turn::default().and(Action::Edit { path, old: "old".into(), new: "new".into() }),
        Turn::shell(SECOND),
        Turn::say("Done."),
    ]);
    (world, provider)
}

/// Checks the last run, replays it, and forks it after the agent has read a file and changed folder.
fn check_run(world: &World, provider: &Provider) {
    let printed = format!("{}\nit's\nnew\n", world.path("sub").display());
    let shown = world.show();
    assert_eq!(
        pick(&shown["commands"], &["step", "command", "stdout"]),
        json!([[2, QUOTED, "it's\n"], [4, SECOND, printed]])
    );
    assert_eq!(shown["coverage"], json!({"complete": true, "gaps": []}));
    world.assert_replays_identical();

    world.runpen(&["fork", "--from", "3"]).ok();
    assert_eq!(pick(&world.show()["commands"], &["command", "stdout"]), json!([[SECOND, printed]]));
    assert!(last_request(provider).contains("tee -a log"));
}

#[test]
fn claude_code_below_any_program_has_its_own_rules() {
    let (world, provider) = set_up();
    let start = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))";
    let claude = ["claude", "--dangerously-skip-permissions", "-p", "the task"];
    world.runpen(&[&["exec", "--", "python3", "-c", start][..], &claude].concat()).ok();
    check_run(&world, &provider);
}

#[test]
fn real_sdk_under_exec_is_recorded_replayed_and_forked() {
    let (world, provider) = set_up();
    let python = tool("agent-sdk/venv").join("bin/python");
    let run = world.runpen(&["exec", "--", python.to_str().unwrap(), "-c", APP]).ok();
    assert_eq!(run.stdout, "Done.\n");
    check_run(&world, &provider);
}

#[test]
fn real_sdk_drives_a_wrapper_that_names_claude_code_by_its_path() {
    let (mut world, provider) = set_up();
    let claude = tool("agents/node_modules/.bin").join("claude");
    world.set("CLAUDE", claude);
    world.write_program("~/wrapper", "#!/bin/sh\nexec $RUNPEN \"$CLAUDE\" \"$@\"\n");
    world.write("~/app.py", APP);
    world.set("PYTHON", tool("agent-sdk/venv").join("bin/python"));
    assert_eq!(world.sh("\"$PYTHON\" ~/app.py ~/wrapper"), "Done.\n");
    assert_eq!(world.show()["agent"], "claude");
    check_run(&world, &provider);
}
