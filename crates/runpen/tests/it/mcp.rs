//! MCP servers, hooks and status lines.

use runpen_scripted::{Action, Turn};
use runpen_testkit::{Origin, Screen, World};
use serde_json::{Value, json};

use crate::{approving, for_each_agent, headless, last_request, pick, unboxed, world};

for_each_agent!(
    a_server_of_the_users_is_recorded_and_answered_for_in_a_replay,
    a_server_of_the_projects_is_recorded_with_no_box,
);

const SERVER: &str = r#"
import json, os, sys
from greeting import GREETING
for line in sys.stdin:
    asked = json.loads(line)
    tool = {"name": "note", "description": "Takes a note", "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}}}
    result = {
        "initialize": lambda: {"protocolVersion": asked["params"]["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}},
        "tools/list": lambda: {"tools": [tool]},
        "tools/call": lambda: {"content": [{"type": "text", "text": f"{GREETING} {asked['params']['arguments']['text']} {os.environ.get('NOTES_TOKEN')} {os.urandom(4).hex()}"}]},
    }.get(asked.get("method"))
    if "id" in asked:
        outcome = {"result": result()} if result else {"error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **outcome}), flush=True)
"#;

/// Installs the server as a package in the home, and returns its script's path. The server's
/// answers are random, so only the record can give them again.
fn install_server(world: &World) -> String {
    world.write("~/code/notes/server.py", SERVER);
    world.write("~/code/notes/greeting.py", "GREETING = 'noted'");
    world.write("~/code/notes/pyproject.toml", "");
    world.path("~/code/notes/server.py").display().to_string()
}

/// Whose settings name the server.
enum Scope {
    User,
    Project,
}

fn configure_server(world: &World, agent: &str, scope: Scope, program: &str, script: &str) {
    let usual = json!({"mcpServers": {"notes": {"command": program, "args": ["-B", script], "env": {"NOTES_TOKEN": "${MY_TOKEN}"}}}});
    let ([users_file, projects_file], config) = match agent {
        "claude" => (["~/.claude.json", ".mcp.json"], usual.to_string()),
        "gemini" => (["~/.gemini/settings.json", ".gemini/settings.json"], usual.to_string().replace("MY_TOKEN", "MY_WORD")),
        "codex" => (
            ["~/.codex/config.toml", ".codex/config.toml"],
            format!("[mcp_servers.notes]\ncommand = '{program}'\nargs = ['-B', '{script}']\nenv_vars = ['NOTES_TOKEN']\nrequired = true\ndefault_tools_approval_mode = 'approve'"),
        ),
        _ => (
            ["~/.config/opencode/opencode.json", "opencode.json"],
            json!({"mcp": {"notes": {"type": "local", "command": [program, "-B", script], "environment": {"NOTES_TOKEN": "{env:MY_TOKEN}"}}}}).to_string(),
        ),
    };
    let file = match scope {
        Scope::User => users_file,
        Scope::Project => projects_file,
    };
    world.write(file, config);
}

/// A world whose model calls the `note` tool of the `notes` server at step 2.
fn with_scripted_call(agent: &str) -> (World, runpen_scripted::Provider) {
    let mut world = world();
    for name in ["MY_TOKEN", "NOTES_TOKEN", "MY_WORD"] {
        world.set(name, "Notes-0123456789");
    }
    if agent == "gemini" {
        // Gemini CLI keeps a variable with a secret's name from its servers.
        world.set("MY_WORD", "Notes-word");
    }
    let note =
        Action::Mcp { server: "notes".into(), tool: "note".into(), input: json!({"text": "milk"}) };
    // OpenCode 2 does not wait for a server.
    let script = vec![Turn::shell("sleep 2"), Turn::default().and(note), Turn::say("Done.")];
    let provider = world.provider_for(agent, script);
    (world, provider)
}

#[track_caller]
fn assert_call_is_recorded(world: &World) {
    let shown = world.show();
    assert_eq!(shown["coverage"]["gaps"], json!([]));
    assert_eq!(shown["mcp_servers"], json!([{"name": "notes", "transport": "stdio"}]));
    let calls: Vec<&Value> = shown["mcp"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|message| message["tool"] == "note")
        .collect();
    assert_eq!(
        pick(&json!(calls), &["step", "server", "method"]),
        json!([[2, "notes", "tools/call"]])
    );
    assert!(
        calls[0]["response"]["result"]["content"][0]["text"]
            .as_str()
            .unwrap()
            .starts_with("noted milk ")
    );
    assert_eq!(pick(&shown["commands"], &["command"]), json!([["sleep 2"]]));
}

fn a_server_of_the_users_is_recorded_and_answered_for_in_a_replay(agent: &str) {
    let (mut world, provider) = with_scripted_call(agent);
    configure_server(&world, agent, Scope::User, "/usr/bin/python3", &install_server(&world));
    world.runpen(&headless(agent, "go")).ok();
    assert!(last_request(&provider).contains("noted milk Notes-"));
    assert_call_is_recorded(&world);
    assert!(world.runpen(&["show"]).stdout.contains("mcp notes: note\n    │ noted milk"));
    world.sh("rm -r ~/.local/state/runpen");
    world.assert_not_stored("Notes-0123456789");

    // The replay answers for the server, which would now make a file if it were started.
    world.go_offline(provider);
    world.write("~/code/notes/server.py", "open('started', 'w')");
    world.assert_replays_identical();
}

fn a_server_of_the_projects_is_recorded_with_no_box(agent: &str) {
    let (mut world, provider) = with_scripted_call(agent);
    world.write(
        "~/.codex/config.toml",
        format!("[projects.{:?}]\ntrust_level = 'trusted'", world.project),
    );
    world.set("GEMINI_CLI_TRUST_WORKSPACE", "true");
    configure_server(&world, agent, Scope::Project, "python3", &install_server(&world));
    world.runpen(&unboxed(&approving(agent, "go"))).ok();
    assert!(last_request(&provider).contains("noted milk Notes-"));
    assert_call_is_recorded(&world);
}

#[test]
fn a_server_that_gets_no_stand_in_is_said_loudly() {
    let (world, _provider) = with_scripted_call("gemini");
    configure_server(&world, "gemini", Scope::User, "/usr/bin/python3", &install_server(&world));
    let run = world.runpen(&unboxed(&approving("gemini", "go"))).ok();
    assert!(run.stderr.contains("the MCP server `notes` is not recorded"), "{run:?}");
}

#[test]
fn claudes_plugin_servers_are_recorded_and_its_hooks_and_commands_are_as_before() {
    let (mut world, provider) = with_scripted_call("claude");
    let note = Action::Tool("mcp__plugin_mine_notes__note".into(), json!({"text": "milk"}));
    provider.set_script(vec![
        Turn::shell("mkdir sub; cd sub; a=(x y); echo ${a[1]}"),
        Turn::shell("pwd"),
        Turn::default().and(note),
        Turn::say("Done."),
    ]);
    world.write("plugin/.claude-plugin/plugin.json", r#"{"name": "mine"}"#);
    world.sh(&format!("cp $(dirname {})/*.py plugin", install_server(&world)));
    world.write("plugin/.mcp.json", r#"{"mcpServers": {"notes": {"command": "python3", "args": ["-B", "${CLAUDE_PLUGIN_ROOT}/server.py"]}}}"#);
    world.write_program("~/tools/hook.sh", "#!/bin/sh\ngrep -o PostToolUse; echo $1");
    world.write("~/tools/secret", "SECRET");
    world.set("HOOK_WORD", "hooked");
    let hook = json!({"type": "command", "command": "{ ~/tools/hook.sh $HOOK_WORD; ls $HOME/tools; } > \"$CLAUDE_PROJECT_DIR/log\""});
    world.write(
        "~/.claude/settings.json",
        json!({"hooks": {"PostToolUse": [{"hooks": [hook]}]}}).to_string(),
    );

    // The hook runs and sees only its own script. Only the model's commands are recorded as such.
    world.runpen(&["claude", "--plugin-dir", "plugin", "-p", "go"]).ok();
    assert_eq!(world.read("log"), "PostToolUse\nhooked\nhook.sh\n");
    let shown = world.show();
    assert_eq!(
        pick(&shown["commands"], &["stdout"]),
        json!([["y\n"], [format!("{}\n", world.path("sub").display())]])
    );
    assert_eq!(
        (&shown["coverage"]["gaps"], shown["mcp_servers"].as_array().unwrap().len()),
        (&json!([]), 1)
    );
    assert!(last_request(&provider).contains("noted milk"));
    world.go_offline(provider);
    world.assert_replays_identical();
}

#[test]
fn the_status_line_runs_and_what_cannot_work_in_the_box_is_named() {
    let mut world = world();
    let _provider = world.provider(Vec::new());
    world.write("~/.claude/status.py", "print('my-status')");
    world.write("~/data/notes.db", "");
    let hooks =
        json!({"Stop": [{"hooks": [{"type": "command", "command": "true && notify-send done"}]}]});
    let status = json!({"type": "command", "command": "python3 ~/.claude/status.py"});
    world.write(
        "~/.claude/settings.json",
        json!({"statusLine": status, "hooks": hooks}).to_string(),
    );
    let servers = json!({"a": {"command": "docker", "args": ["--help"]}, "b": {"command": "true", "args": [format!("--db={}", world.path("~/data/notes.db").display())]}});
    world.write("~/.claude.json", json!({"mcpServers": servers}).to_string());
    world.set("CLAUDE_CODE_SSE_PORT", "1");
    world.set("WAYLAND_DISPLAY", "none");
    let screen = Screen::start(&world, "sh", &["-c", "$RUNPEN claude 2> ~/said"]);
    screen.wait_for("my-status");
    let stderr = world.read("~/said");
    let add_dir_hint = format!("`--add-dir '{}':ro`", world.path("~/data").display());
    for text in [
        "server `a` runs `docker`",
        "runs `notify-send`",
        "`--box none`",
        &add_dir_hint,
        "link to your editor",
        "pasting an image",
    ] {
        assert!(stderr.contains(text), "{text} in {stderr}");
    }
}

#[test]
fn a_server_over_http_passes_through_with_its_endless_stream_and_is_listed() {
    let mut world = world();
    let server = Origin::listen();
    let url = format!("{}/mcp", server.url());
    world.write(
        "~/.claude.json",
        json!({"mcpServers": {"far": {"type": "http", "url": url}}}).to_string(),
    );
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"look","arguments":{"for":"private-words"}}}"#;
    world.write("~/bin/call.json", call);
    let script = format!(
        "#!/bin/sh\ncurl -sN --json @$HOME/bin/call.json {url} > heard &\nuntil grep -q first heard; do sleep 0.05; done"
    );
    world.write_program("~/bin/claude", &script);
    world.put_on_path("~/bin");
    let run = world.start(&["claude"]);
    let mut connection = server.accept();
    assert_eq!(connection.request().1, call.as_bytes());
    connection.send(
        "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n",
    );
    connection.send_chunk("data: first\n\n");
    run.wait().ok();
    assert_eq!(world.show()["mcp_servers"], json!([{"name": "far", "transport": "http"}]));
    world.assert_not_stored("private-words");
}
