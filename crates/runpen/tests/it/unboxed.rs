//! `--box none`, and the switches for each part of the record.

use runpen_scripted::Turn;
use runpen_testkit::{KEY, Screen, tool, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::routes::ASK;
use crate::{RUNPEN, approving, for_each_agent, headless, last_request, pick, unboxed, world};

for_each_agent!(a_run_is_recorded_whole_and_replays_in_a_box, the_permission_prompts_stay_on);

/// A command that makes one model call, with the key that its environment has.
fn model_call() -> String {
    format!(
        "curl -sf --json '{ASK}' -H \"x-api-key: $ANTHROPIC_API_KEY\" https://api.anthropic.com/v1/messages > /dev/null"
    )
}

fn a_run_is_recorded_whole_and_replays_in_a_box(agent: &str) {
    let mut world = world();
    // The count is of runpen's traces in the command's variables. The pinned agents are on its PATH,
    // and their folder does not count, since the checkout may well be called `runpen` too.
    world.write("tools-folder", tool(".").to_str().unwrap());
    let command = "echo made > made; echo out; sh -c 'touch ~/outside'; \
        env | grep -iE '^(\\w*_proxy|ssl_\\w*|path|shell|bash_env|zdotdir)=' | tr : '\\n' \
        | grep -vFf tools-folder | grep -ci runpen; true";
    let provider = world.provider_for(
        agent,
        vec![Turn::shell("echo first"), Turn::shell(command), Turn::say("Done.")],
    );
    world.runpen(&unboxed(&approving(agent, "go"))).ok();
    let shown = world.show();
    assert_eq!(
        json!([
            shown["box"],
            shown["steps"],
            shown["coverage"]["gaps"],
            pick(&shown["changes"], &["path"])
        ]),
        json!(["none", 3, [], [["made"]]])
    );
    assert_eq!(
        pick(&shown["commands"], &["step", "command", "stdout"])[1],
        json!([2, command, "out\n0\n"])
    );
    world.sh("rm ~/outside");
    world.assert_not_stored(KEY);
    world.go_offline(provider);
    assert_eq!(world.replay()["verdict"], "identical");
    assert!(!world.path("~/outside").exists());
}

fn the_permission_prompts_stay_on(agent: &str) {
    let mut world = world();
    world.write("~/.config/opencode/opencode.json", r#"{"permission": {"bash": "ask"}}"#);
    world.set("GEMINI_CLI_TRUST_WORKSPACE", "true");
    let provider =
        world.provider_for(agent, vec![Turn::shell("touch ~/ran ran"), Turn::say("Done.")]);
    world.runpen(&unboxed(&headless(agent, "go")));
    assert!(last_request(&provider).contains("go"));
    assert!(!world.path("~/ran").exists() && !world.path("ran").exists());
    assert_eq!(world.show()["coverage"]["gaps"], json!([]));
}

#[test]
fn a_command_in_codexs_own_sandbox_is_recorded() {
    let mut world = world();
    let command = "touch made; python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", 1))' 2>&1 | grep -c Permission";
    let provider = world.provider_for(
        "codex",
        vec![Turn::shell(command), Turn::shell("exit 3"), Turn::say("Done.")],
    );
    world
        .runpen(&unboxed(
            &[&headless("codex", "go")[..], &["--sandbox", "workspace-write"]].concat(),
        ))
        .ok();
    assert_eq!(
        pick(&world.show()["commands"], &["command", "exit_code", "stdout"]),
        json!([[command, 0, "1\n"], ["exit 3", 3, ""]]),
        "{}",
        last_request(&provider)
    );
}

#[test]
fn the_listener_serves_only_the_runs_clients_and_keeps_its_token() {
    let mut world = world();
    let provider = world.provider(Vec::new());
    let script = "echo $HTTPS_PROXY > ~/proxy-url; touch ready; until [ -e go ]; do sleep 0.05; done; curl -s --json \"$0\" http://a.example/v1/messages";
    let run = world.start(&unboxed(&["exec", "--", "sh", "-c", script, ASK]));
    world.wait_for_file("ready");
    let proxy_url = world.read("~/proxy-url");
    let (account, address) =
        proxy_url.trim().trim_start_matches("http://").split_once('@').unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    let status = "curl -s -o /dev/null -w '%{http_code}%{http_connect} '";
    let strangers = format!(
        "{status} -x {address} http://a.example/; {status} -x runpen:wrong@{address} https://a.example/ || true
        {status} --noproxy '*' {address}/forward/https%3A%2F%2Fa.example/; {status} --noproxy '*' {address}/wrong/forward/https%3A%2F%2Fa.example/"
    );
    assert_eq!(world.sh(&strangers), "407000 000407 401000 401000 ");
    let token = account.split_once(':').unwrap().1;
    assert!(!world.sh("ps -eo args").contains(token));
    world.write("go", "");
    run.wait().ok();
    assert_eq!(provider.requests().len(), 1);
    assert!(!provider.requests()[0].headers.contains_key("proxy-authorization"));
    world.assert_not_stored(token);
}

#[test]
fn it_needs_no_bubblewrap_has_the_terminal_and_ends_with_runpen() {
    let mut world = world();
    world.set("PATH", "/nowhere");
    assert_eq!(
        world.runpen(&unboxed(&["exec", "--", "/bin/sh", "-c", "exit 7"])).status.code(),
        Some(7)
    );

    world.set("PATH", "/usr/bin:/bin");
    let script = "$SHELL -c '[ -t 1 ] && echo on a terminal'; trap 'exit 5' INT; echo ready; while :; do sleep 0.05; done";
    let mut screen = Screen::start(&world, RUNPEN, &unboxed(&["exec", "--", "bash", "-c", script]));
    screen.wait_for("ready");
    screen.type_in("\x03");
    assert_eq!(screen.wait_for_exit().code(), Some(5));
    assert_eq!(world.show()["commands"][0]["stdout"], "on a terminal\n");

    let run = world.start(&unboxed(&[
        "exec",
        "--",
        "sh",
        "-c",
        "echo $$ > pid; touch ready; exec sleep 999",
    ]));
    world.wait_for_file("ready");
    run.signal(Signal::KILL);
    let is_gone = || !world.sh("ps -o stat= -p $(cat pid) || true").contains('S');
    wait_until(is_gone, || "for the agent to end".into());
}

#[test]
fn each_switch_turns_off_just_its_part() {
    let ask = model_call();
    let script = format!("{ask} && $SHELL -c 'echo $HTTPS_PROXY; touch made ~/.outside'; true");
    for (switch, expected) in
        [("--no-shell", [1, 0, 1]), ("--no-fs", [1, 1, 0]), ("--no-record", [0, 0, 0])]
    {
        let mut world = world();
        let provider = world.provider(Vec::new());
        let run = world.runpen(&[switch, "exec", "--", "bash", "-c", &script]).ok();
        assert_eq!(run.stdout, "http://127.0.0.1:28472\n");
        assert!(world.path("made").exists() && !world.path("~/.outside").exists());
        if switch == "--no-record" {
            assert_eq!(run.stderr, "");
            // All that is left is about the machine and the project, and nothing about the run.
            let left = "find ~/.local -type f ! -name bubblewrap-works ! -path '*/runpen/etc/*' ! -path '*/runpen/vouched/*'";
            assert_eq!(world.sh(left), "");
            continue;
        }
        let shown = world.show();
        assert_eq!(
            ["exchanges", "commands", "changes"]
                .map(|field| shown[field].as_array().unwrap().len()),
            expected
        );
        assert_eq!(pick(&shown["coverage"]["gaps"], &["kind"]), json!([["switched_off"]]));
        world.go_offline(provider);
        world.sh("rm made");
        world.assert_replays_identical();
        assert!(!world.path("made").exists());
    }
}

#[test]
fn a_run_inside_a_run_ends_and_both_are_recorded() {
    let ask = model_call();
    for inner_back_end in ["none", "bwrap"] {
        let mut world = world();
        let _provider = world.provider(Vec::new());
        world.write("inner.sh", format!("{ask} && $SHELL -c 'bash -c \"echo deep\"'; true"));
        // Once as one of the outer agent's commands, and once as its own child.
        let run =
            format!("{} --box {inner_back_end} exec -- bash inner.sh", world.binary.display());
        let script = format!("$SHELL -c '{run}'; {run}; true");
        assert_eq!(
            world.runpen(&unboxed(&["exec", "--", "bash", "-c", &script])).ok().stdout,
            "deep\ndeep\n"
        );
        let runs = world.runpen(&["list", "--json"]).json();
        let recorded = runs.as_array().unwrap().iter().map(|listed| {
            let shown = world.runpen(&["show", listed["id"].as_str().unwrap(), "--json"]).json();
            json!([
                shown["exchanges"].as_array().unwrap().len(),
                pick(&shown["commands"], &["command", "stdout"])
            ])
        });
        let inner = json!([1, [["bash -c \"echo deep\"", "deep\n"]]]);
        assert_eq!(
            recorded.collect::<Vec<_>>(),
            [inner.clone(), inner, json!([1, [[run, "deep\n"]]])]
        );
    }
}

#[test]
fn commands_still_start_after_the_binary_was_removed() {
    let world = crate::world();
    world.sh(r#"cp $RUNPEN ~/copy; ~/copy --box none exec -- sh -c 'rm ~/copy; $SHELL -c "echo ran"; exit'"#);
    assert_eq!(world.show()["commands"][0]["stdout"], "ran\n");
}
