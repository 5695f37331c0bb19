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
fn another_worktree_survives_a_prune_in_a_run_with_no_checkpoints() {
    for flag in ["--no-record", "--no-fs"] {
        let world = project_with_another_worktree();
        let stderr = world.runpen(&[flag, "exec", "--", "git", "worktree", "prune"]).ok().stderr;
        assert!(stderr.contains("/other`; it has been put back"), "{flag}: {stderr}");
        assert_eq!(world.sh("git -C ../other status -s"), "D  top\n");
    }
}

#[test]
fn another_worktree_survives_a_prune_in_a_run_that_is_killed() {
    let world = project_with_another_worktree();
    let run =
        world.start(&["exec", "--", "sh", "-c", "git worktree prune; touch ready; sleep 999"]);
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
