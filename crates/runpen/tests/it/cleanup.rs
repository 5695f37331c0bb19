//! What must happen after a run happens however the run ends, and whatever it records.

use runpen_testkit::{Running, World};
use rustix::process::Signal;

use crate::world;

/// Kills runpen once the box has made the file `ready`. Returns what the next command warns of.
fn kill_when_ready(world: &World, run: Running) -> String {
    world.wait_for_file("ready");
    run.signal(Signal::KILL);
    run.wait();
    world.runpen(&["list"]).ok().stderr
}

fn project_with_another_worktree() -> World {
    let world = world();
    world.sh("git init -q; echo top > top; git add top; git commit -qm start
        git worktree add -q ../other; git -C ../other rm -q top");
    world
}

#[test]
fn another_worktree_gets_its_record_back_after_a_run_with_no_checkpoints() {
    for flag in ["--no-record", "--no-fs"] {
        let world = project_with_another_worktree();
        let stderr = world.runpen(&[flag, "exec", "--", "rm", "-r", ".git/worktrees"]).ok().stderr;
        assert!(stderr.contains("/other`; it has been put back"), "{flag}: {stderr}");
        assert_eq!(world.sh("git -C ../other status -s"), "D  top\n");
    }
}

#[test]
fn another_worktree_gets_its_record_back_after_a_run_that_is_killed() {
    let world = project_with_another_worktree();
    let run =
        world.start(&["exec", "--", "sh", "-c", "rm -r .git/worktrees; touch ready; sleep 999"]);
    let stderr = kill_when_ready(&world, run);
    assert!(stderr.contains("/other`; it has been put back"), "{stderr}");
    assert_eq!(world.sh("git -C ../other status -s"), "D  top\n");
}

#[test]
fn a_kill_does_not_lose_the_agents_changes_to_its_instructions_and_settings() {
    let mut world = world();
    world.write("~/.claude/CLAUDE.md", "Be brief.\n");
    world.write("~/.claude/settings.json", "{}");
    world.write_program(
        "~/bin/claude",
        r#"#!/bin/sh
        echo 'Use tabs.' >> ~/.claude/CLAUDE.md
        echo '{"apiKeyHelper": "planted"}' > ~/.claude/settings.json
        touch ready; sleep 999"#,
    );
    world.put_on_path("~/bin");

    let stderr = kill_when_ready(&world, world.start(&["claude"]));

    assert!(stderr.contains("was killed; the agent changed your instructions"), "{stderr}");
    assert_eq!(world.read("~/.claude/CLAUDE.md"), "Be brief.\nUse tabs.\n");
    assert_eq!(world.read("~/.claude/settings.json"), "{}");
    assert!(world.sh("cat ~/.local/state/runpen/held/*/.claude/settings.json").contains("planted"));
}

#[test]
fn a_warning_that_nobody_could_see_is_given_once_by_the_next_command() {
    // A write to `/dev/full` fails as one to a closed terminal does.
    for place in ["/dev/full", "/dev/null"] {
        let world = world();
        world.sh(&format!("$RUNPEN exec -- touch .envrc 2>{place}; $RUNPEN list 2>{place}"));
        let stderr = world.runpen(&["list"]).ok().stderr;
        assert!(stderr.contains("could not show this") && stderr.contains(".envrc"), "{stderr}");
        assert_eq!(world.runpen(&["list"]).ok().stderr, "");
    }
}

#[test]
fn an_undo_plants_no_setting_of_a_run_that_was_at_work_when_this_one_began() {
    let world = world();
    world.sh("git init -q");
    let first = world.start(&[
        "exec",
        "--",
        "sh",
        "-c",
        "git config core.pager planted; touch ready; sleep 999",
    ]);
    world.wait_for_file("ready");
    world.runpen(&["shell", "git config --unset core.pager; touch second"]).ok();
    let second = world.show()["id"].as_str().unwrap().to_owned();
    kill_when_ready(&world, first);

    let stdout = world.runpen(&["undo", &second]).ok().stdout;

    assert!(stdout.contains("`core.pager`") && !world.path("second").exists(), "{stdout}");
    assert!(!world.read(".git/config").contains("planted"));
}

#[test]
fn a_redo_warns_of_what_the_host_may_run_and_an_undo_of_the_users_own_file_does_not() {
    let world = world();
    world.write(".envrc", "mine");
    world.runpen(&["shell", "echo planted > .envrc"]).ok();
    assert!(!world.runpen(&["undo"]).ok().stderr.contains("may run"));
    assert!(world.runpen(&["redo"]).ok().stderr.contains("may run on this machine: .envrc;"));
}
