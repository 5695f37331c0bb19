//! `doctor`, and the default agent.

use serde_json::json;

use crate::{pick, world};

#[test]
fn every_agent_passes_on_every_back_end_and_nothing_of_the_users_is_touched() {
    let world = world();
    let report = world.runpen(&["doctor", "--json"]).ok().json();
    let expected_checks = ["claude", "codex", "opencode", "gemini"]
        .map(|name| ["bwrap", "none"].map(|back_end| json!([name, back_end, true])));
    assert_eq!(
        pick(&report["checks"], &["name", "box", "ok"]).as_array().unwrap()[4..],
        expected_checks.concat()
    );
    assert_eq!(
        world.sh("cd; find . -type f ! -name format ! -name bubblewrap-works"),
        "./.gitconfig\n"
    );
}

#[test]
fn what_fails_is_named_with_its_fix() {
    let mut world = world();
    world.sh("mkdir ~/bin; cd /usr/bin; ln -s $PWD/{bash,sh,tee} ~/bin");
    world.set("PATH", world.path("~/bin"));
    let report = world.runpen(&["doctor"]);
    assert_eq!(report.status.code(), Some(1));
    for text in [
        "failed: bubblewrap is not installed",
        "install bubblewrap",
        "--box none   ok",
        "not installed: claude, codex",
    ] {
        assert!(report.stdout.contains(text), "{report:?}");
    }

    // An agent that prints an answer and exits 0, but calls no model, is not healthy.
    world.set("PATH", "/usr/bin:/bin");
    world.write_program("~/bin/codex", "#!/bin/sh\necho Done.");
    world.put_on_path("~/bin");
    world.write("~/.config/runpen/config.toml", "tol = 1");
    let report = world.runpen(&["doctor", "codex", "--json"]).json();
    assert_eq!(
        pick(&report["checks"], &["ok"]),
        json!([[false], [true], [true], [true], [false], [false]])
    );
    let last_check = report["checks"][5].to_string();
    assert!(
        last_check.contains("no model exchange")
            && last_check.contains("npm install -g @openai/codex"),
        "{last_check}"
    );
}

#[test]
fn the_default_agent_is_the_option_the_variable_the_setting_or_the_first_installed() {
    let mut world = world();
    world.sh("mkdir ~/bin; ln -s /usr/bin/bwrap ~/bin");
    world.set("PATH", world.path("~/bin"));
    let refused = world.runpen(&[]);
    assert!(
        refused.status.code() == Some(2) && refused.stderr.contains("no agent is on your PATH"),
        "{refused:?}"
    );

    // With no choice made, the agent that comes first in runpen's order is started.
    let started = |world: &runpen_testkit::World, args: &[&str]| world.runpen(args).ok().stdout;
    for name in ["gemini", "opencode2", "codex", "claude"] {
        world.write_program(
            &format!("~/bin/{name}"),
            &format!("#!/bin/sh\nfor last; do :; done; echo {name} $last"),
        );
        assert!(started(&world, &[]).starts_with(name));
    }

    // The setting beats that order, the variable beats the setting, and an argument beats both.
    world.write(
        "~/.config/runpen/config.toml",
        "tool = 'gemini'\nshell.cd = 'off'\ntell_model = false",
    );
    assert_eq!(started(&world, &["--", "list"]), "gemini list\n");
    world.set("RUNPEN_TOOL", "codex");
    assert!(started(&world, &["record"]).starts_with("codex"));
    assert!(started(&world, &["--tool", "opencode"]).starts_with("opencode2"));
    assert!(started(&world, &["claude"]).starts_with("claude"));
    world.set("RUNPEN_TOOL", "cursor");
    assert!(world.runpen(&[]).stderr.contains("`RUNPEN_TOOL` names `cursor`"));
}
