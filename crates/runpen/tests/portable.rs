//! The code that runpen runs on macOS, built for Linux by the feature `portable`. The keychain is a stand-in.

#![allow(clippy::unwrap_used, reason = "a failure in a helper is the test's failure")]

use runpen_scripted::{Provider, Turn};
use runpen_testkit::{World, tool};
use rustix::process::Signal;
use serde_json::{Value, json};

const ITEM: &str = "~/keychain/tester.Claude Code-credentials";

fn world() -> World {
    let mut world = World::new(env!("CARGO_BIN_EXE_runpen"));
    let security = std::fs::read_to_string(tool("stand-in-security")).unwrap();
    world.write_program("~/bin/security", &security);
    world.put_on_path("~/bin");
    world.write("~/keychain/arguments", "");
    world
}

/// A world whose only login is in the keychain and has expired. `other` is stored beside it.
fn logged_in(other: &str) -> (World, Provider) {
    let mut world = world();
    let provider =
        world.provider(vec![Turn::shell("cat ~/.claude/.credentials.json"), Turn::say("Done.")]);
    world.env.remove("ANTHROPIC_API_KEY");
    let [access, refresh] = provider.log_in();
    let login = json!({"accessToken": access, "refreshToken": refresh, "expiresAt": 1, "scopes": ["user:inference"]});
    world.write(ITEM, json!({"claudeAiOauth": login, "mcpOAuth": other}).to_string());
    (world, provider)
}

/// Runs Claude Code, and checks that the keychain has the renewed login and the box had none of it.
fn assert_login_is_renewed(other: &str) -> World {
    let (world, provider) = logged_in(other);
    assert!(world.runpen(&["claude", "-p", "go"]).ok().stdout.contains("Done."));
    let stored: Value = serde_json::from_str(&world.read(ITEM)).unwrap();
    let [access, refresh] = provider.current_tokens().unwrap();
    assert!(access.ends_with("0001"), "{access}");
    assert_eq!(stored["claudeAiOauth"]["refreshToken"], refresh);
    assert_eq!(stored["mcpOAuth"], other);
    assert!(!world.path("~/.claude/.credentials.json").exists());
    let in_box = world.show()["commands"][0]["stdout"].to_string();
    assert!(in_box.contains("runpen-placeholder") && !in_box.contains("mcpOAuth"), "{in_box}");
    world.assert_not_stored("scripted-refresh");
    world
}

#[test]
fn a_login_in_the_keychain_is_renewed_there_and_is_in_no_argument() {
    let world = assert_login_is_renewed("caf\u{e9}");
    assert!(!world.read("~/keychain/arguments").contains("-X"));
}

#[test]
fn a_login_too_long_for_one_line_is_renewed_too() {
    assert_login_is_renewed(&"long ".repeat(1000));
}

#[test]
fn a_locked_keychain_is_named_with_the_fix() {
    let (world, _provider) = logged_in("");
    world.write("~/keychain/locked", "");
    let stderr = world.runpen(&["claude", "-p", "go"]).stderr;
    assert!(stderr.contains("security unlock-keychain"), "{stderr}");
}

#[test]
fn an_unboxed_run_is_recorded_replayed_and_undone() {
    let world = world();
    world.sh("mkdir folder; echo old > folder/a");
    let script = r#"read line; $SHELL -c "echo $line | tee folder/a"; $SHELL -c "chmod 700 folder; touch b; exit 3"; exit"#;
    let status =
        world.sh(&format!("echo new | $RUNPEN --box none exec -- sh -c '{script}' || echo $?"));
    assert_eq!(status, "new\n3\n");
    let shown = world.show();
    assert_eq!(shown["commands"][0]["stdout"], "new\n");
    assert_eq!(shown["commands"][1]["exit_code"], 3);
    world.assert_replays_identical();
    world.runpen(&["undo"]).ok();
    assert_eq!(world.sh("ls; cat folder/a"), "folder\nold\n");
}

#[test]
fn a_signal_reaches_a_command_through_the_shim() {
    let world = world();
    let command = "trap 'echo caught; exit 7' TERM; touch ready; while :; do sleep 0.1; done";
    let agent = r#"$SHELL -c "$0" & trap "kill $!; wait $!" TERM; touch trapped; wait"#;
    let run = world.start(&["--box", "none", "exec", "--", "sh", "-c", agent, command]);
    world.wait_for_file("ready");
    world.wait_for_file("trapped");
    run.signal(Signal::TERM);
    assert_eq!(run.wait().stdout, "caught\n");
    assert_eq!(world.show()["commands"][0]["exit_code"], 7);
}
