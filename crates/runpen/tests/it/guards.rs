//! Commands that the user has blocked.

use runpen_scripted::Turn;
use serde_json::json;

use crate::user_shell::{
    assert_gives, assert_gives_with, configure, doctor, for_each_shell, with_rc,
};
use crate::{for_each_agent, headless, last_request, pick};

for_each_shell!(a_blocked_name_stops_the_whole_command, a_malformed_list_means_no_guards);
for_each_agent!(the_files_of_opencode_shell_rc_keep_working);

fn a_blocked_name_stops_the_whole_command(shell: &str) {
    let world = with_rc(shell, "mine() { grep -c a f; }\nalias also='grep -c a f'");
    let settings = r#"[shell.blocked]
grep = { replacement = "rg", reason = "it skips ignored files" }
git = { replacement = "mine --please", except = ["stash list", "--version"] }
sed = "not-installed"
cat = "rg"
"#;
    configure(&world, settings);
    world.write("f", "a\n");
    world.write_program("script", &format!("#!/bin/{shell}\ngrep -c a f"));
    world.write("Makefile", "all:\n\t@grep -c a f\n");
    let refusal =
        "runpen: `grep` is blocked: use `rg` (it skips ignored files). Nothing was run.[127]";
    let stopped = [
        "grep a f",
        "touch ran; cat f | grep a | wc -l",
        "if grep -q a f; then :; else touch ran; fi",
        "\\grep a f",
        "'grep' a f",
        "echo \"$(grep a f)\"",
        "A=1 grep a f",
        "timeout 5 env A=1 grep a f",
        "for f in f; do ! grep a $f; done",
        "eval 'grep a f'",
        "true &&\n  grep a f",
    ];
    let passed = [
        "command grep -c a f",
        "/usr/bin/grep -c a f",
        "./script",
        "make",
        "mine",
        "also",
        "echo f | xargs grep -c a",
        "sh -c 'grep -c a f'",
        "cat f | sed s/a/1/",
        "cat <<'E' | wc -l\ngrep a\nE",
        "echo grep '| grep' | wc -l # ; grep",
        "git --version | wc -l",
        "git -C . stash list 2>&1 | head -1 | wc -l",
        "git stash list 2>&1 | head -1 | wc -l",
    ];
    let table: Vec<_> = stopped
        .map(|command| (command, refusal))
        .into_iter()
        .chain(passed.map(|command| (command, "1")))
        .collect();
    assert_gives(&world, shell, &table);
    assert_gives(
        &world,
        shell,
        &[("git stash", "runpen: `git` is blocked: use `mine --please`. Nothing was run.[127]")],
    );
    assert!(!world.path("ran").exists());

    // A guard whose replacement cannot be used is off, and `doctor` says so.
    let notes = doctor(&world)["shell"]["notes"].to_string();
    assert!(
        notes.contains("`sed` is not blocked: `not-installed` is not installed")
            && notes.contains("`cat` is not blocked"),
        "{notes}"
    );
}

fn a_malformed_list_means_no_guards(shell: &str) {
    let world = with_rc(shell, "");
    let works = [("echo a | grep -c a", "1")];
    assert!(!assert_gives_with(&world, &[], shell, &works).stderr.contains("blocked"));

    // A malformed `shell-rc.json` blocks nothing, and gets a warning.
    for json in [
        "{",
        r#"{"blocked": "grep"}"#,
        r#"{"blocked": {"grep": "rg", "ls": 3}}"#,
        r#"{"blocked": [{"alternative": "rg"}]}"#,
    ] {
        world.write("~/.config/opencode/shell-rc.json", json);
        assert!(
            assert_gives_with(&world, &[], shell, &works)
                .stderr
                .contains("shell-rc.json` is mended"),
            "{json}"
        );
    }

    // A byte order mark, a trailing comma and a comment do not make the file malformed.
    world.write(
        "~/.config/opencode/shell-rc.json",
        "\u{feff}{\"blocked\": {\"grep\": \"rg\",}} // mine\r\n",
    );
    assert_gives(
        &world,
        shell,
        &[("grep a", "runpen: `grep` is blocked: use `rg`. Nothing was run.[127]")],
    );

    // A malformed setting blocks nothing either.
    for toml in [
        "['grep']",
        "{ grep = 'rg', 'a; b' = 'rg' }",
        "{ grep = { replacement = 'rg', excpet = [] } }",
    ] {
        configure(&world, &format!("shell.blocked = {toml}"));
        assert!(
            assert_gives_with(&world, &[], shell, &works)
                .stderr
                .contains("no command is blocked until `shell.blocked`"),
            "{toml}"
        );
    }

    // runpen's own setting, even an empty one, takes the place of `shell-rc.json`.
    configure(&world, "shell.blocked = {}");
    assert_gives(&world, shell, &works);
}

fn the_files_of_opencode_shell_rc_keep_working(agent: &str) {
    let mut world = with_rc("zsh", "alias ls='echo eza'");
    world
        .write("~/.config/opencode/shell.zsh", "unalias ls\nnpm() { print -r -- \"my npm $1\" }\n");
    let blocked = json!([{"name": "grep", "alternative": "rg", "reason": "faster"}, {"name": "npm", "alternative": "rg"}]);
    world.write("~/.config/opencode/shell-rc.json", json!({"blocked": blocked}).to_string());
    let turns = vec![
        Turn::shell("npm stage; ls -d /"),
        Turn::shell("echo a | grep b | wc -l"),
        Turn::say("Done."),
    ];
    let provider = world.provider_for(agent, turns);
    world.runpen(&headless(agent, "go")).ok();
    let commands = pick(&world.show()["commands"], &["exit_code", "stdout"]);
    assert_eq!((&commands[0], &commands[1][0]), (&json!([0, "my npm stage\n/\n"]), &json!(127)));
    assert!(
        last_request(&provider)
            .contains("runpen: `grep` is blocked: use `rg` (faster). Nothing was run.")
    );
    world.go_offline(provider);
    world.sh("rm -r ~/.config/opencode");
    world.assert_replays_identical();
}
