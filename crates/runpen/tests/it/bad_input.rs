//! Each mistake gets one error, and a hint.

use runpen_testkit::{Outcome, Running, World};

use crate::world;

#[track_caller]
fn assert_refused(world: &World, outcome: &Outcome, error: &str, hint: &str) {
    assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(2), ""), "{outcome:?}");
    assert!(
        outcome.stderr.starts_with("error: ") && outcome.stderr.matches("error:").count() == 1,
        "{outcome:?}"
    );
    let (first_line, other_lines) = outcome.stderr.split_once('\n').unwrap();
    assert!(first_line.contains(error) && other_lines.contains(hint), "{outcome:?}");
    assert!(!world.path("ran").exists());
    assert_eq!(world.runpen(&["list", "--all", "--json"]).stdout, "[]\n");
}

#[test]
fn mistakes_on_the_command_line() {
    let world = world();
    world.write("plain", "");
    world.write_program("orphan", "#!/no/such/interpreter");
    for (args, error, hint) in [
        ("cluade", "`cluade` is not a command", "`runpen claude`"),
        ("goose --yes", "`goose` is not a command", "`runpen exec -- goose --yes`"),
        ("--projcet . claude", "unexpected argument '--projcet'", "'--project'"),
        ("exec -- no-such-program", "is not on your PATH", "./no-such-program"),
        ("exec -- ./plain", "is not executable", "chmod +x"),
        ("exec -- ./orphan", "cannot start", "--add-dir"),
        ("--project ~ exec -- touch ran", "it is your home", "--project DIR"),
        ("--project / exec -- touch ran", "it holds your home", "--project DIR"),
        ("--project nowhere exec -- touch ran", "there is no folder `nowhere`", "--project"),
        (
            "--add-dir a --add-dir /etc exec -- touch ran",
            "there is no folder or file `a`; `/etc` cannot be added",
            "--add-dir",
        ),
        ("--add-dir ~/.local exec -- touch ran", "runpen's own files", "--add-dir"),
        ("-e UNSET exec -- touch ran", "`UNSET` is not set", "-e UNSET=VALUE"),
        ("-e HTTPS_PROXY=x exec -- touch ran", "sets `HTTPS_PROXY`", "leave out"),
        ("--allow-host http://a exec -- touch ran", "expected HOST or HOST:PORT", "--help"),
        ("show", "there is no run for", "runpen demo"),
        ("show abc --json", "there is no run `abc`", "runpen list --all"),
        ("replay ../x", "there is no run `../x`", "runpen list --all"),
    ] {
        assert_refused(&world, &world.runpen(&args.split(' ').collect::<Vec<_>>()), error, hint);
    }
    let in_home =
        Running::new(world.command(&world.binary, &["claude"]).current_dir(&world.home)).wait();
    assert_refused(&world, &in_home, "it is your home", "--project DIR");
}

#[test]
fn a_missing_agent_or_bubblewrap() {
    let mut world = world();
    world.set("PATH", "/nowhere");
    assert_refused(
        &world,
        &world.runpen(&["--box", "bwrap", "opencode"]),
        "`opencode` is not on your PATH",
        "npm install -g opencode-ai",
    );
    assert_refused(
        &world,
        &world.runpen(&["exec", "--", "/bin/touch", "ran"]),
        "bubblewrap is not installed",
        "install bubblewrap",
    );
}

#[test]
fn user_namespaces_that_are_forbidden() {
    let world = world();
    // An outer box forbids user namespaces, as a host's administrator can.
    let outer_box = "--unshare-user --disable-userns --dev-bind / /";
    let script = format!("bwrap {outer_box} {} exec -- touch ran", world.binary.display());
    let outcome = Running::new(&mut world.command("sh", &["-c", &script])).wait();
    assert_refused(&world, &outcome, "does not let bubblewrap make a user namespace", "sudo ");
}

#[test]
fn settings_or_a_proxy_that_cannot_be_used() {
    let mut world = world();
    let args = ["exec", "--", "touch", "ran"];
    for (text, error) in [
        ("\n[checkpoint]\ninclde = []", "line 3: unknown field `inclde`"),
        ("net.allow_hosts = ['a b']", "`a b`"),
    ] {
        world.write("~/.config/runpen/config.toml", text);
        assert_refused(&world, &world.runpen(&args), error, "config.toml");
    }
    world.write("~/.config/runpen/config.toml", "");
    world.set("HTTPS_PROXY", "socks5://127.0.0.1:1080");
    assert_refused(
        &world,
        &world.runpen(&args),
        "`HTTPS_PROXY` is not the URL of an HTTP proxy",
        "unset HTTPS_PROXY",
    );
}

#[test]
fn a_program_that_a_link_in_the_project_leads_to_names_the_folder_to_add() {
    let mut world = world();
    world.write_program("~/versions/1", "#!/bin/sh\necho started");
    world.sh("mkdir bin; ln -s ~/versions/1 bin/claude; ln -s project/bin ~/bin");
    world.put_on_path("~/bin");
    let folder = format!("{}:ro", world.path("~/versions").display());
    assert_refused(
        &world,
        &world.runpen(&["claude"]),
        "cannot start",
        &format!("--add-dir {folder}"),
    );
    assert_eq!(world.runpen(&["--add-dir", &folder, "claude"]).ok().stdout, "started\n");
}

#[test]
fn a_newcomers_mistakes_each_get_their_fix() {
    let world = world();
    for script in ["echo 1 > z", "echo 2 > b"] {
        world.in_box(script).ok();
    }
    world.runpen(&["undo"]).ok();
    for (args, fix) in [
        (&["--model", "sonnet", "claude"][..], "`runpen claude --model …`"),
        (&["fix the bug"], "`runpen claude 'fix the bug'`"),
        (&["log"], "`runpen list`"),
        (&["python3", "x.py"], "`runpen exec -- python3 x.py`"),
        (&["show", "z"], "`runpen why z`"),
        (&["undo"], "for the run before this one: `runpen undo "),
    ] {
        let stderr = world.runpen(args).stderr;
        assert!(stderr.contains(fix), "{args:?}: {stderr}");
    }
    assert_eq!(world.runpen(&["why", "z:1:5", "--json"]).json()[0]["path"], "z");
    assert_eq!(
        world.sh("$RUNPEN export -o ~/x.runpen >&2; head -1 ~/x.runpen"),
        "runpen bundle 2\n"
    );
    world.write("~/.config/runpen/config.toml", "net = 'model'");
    assert!(world.in_box("true").stderr.contains("as in `net.mode = "));
}
