//! The cleanup list: on disk, worked through once, and finished after a kill.

use runpen_host::Scratch;

use super::driver::{NOTHING, World};
use crate::{Cleanup, CleanupList, Evidence, WorktreeRecords};

const PAGER_HELD_BACK: &str = "held back, since git would obey it on your machine: `core.pager`; to accept it: `git config --file /top/project/.git/config core.pager most`";
const ENVRC_CHANGED: &str = "the run changed files that your shell, editor, git or agent may run on this machine: .envrc; read them before you go on";
const RISKY_CHANGES: &str = "git config core.pager most; echo a > .envrc";

/// Writes the list of a run called `r1`, which then makes changes that the audit will find.
fn start_run(world: &World) -> Scratch {
    let scratch = world.scratch();
    let tasks = vec![world.baseline()];
    world.write_list(&scratch, "r1", tasks);
    world.sh(RISKY_CHANGES);
    scratch
}

fn after_kill(run: &str, findings: &[&str]) -> Vec<String> {
    let doubt = |finding| match finding {
        PAGER_HELD_BACK => "; it may be a change of your own, made after the kill",
        _ => "",
    };
    findings
        .iter()
        .map(|finding| format!("run {run} was killed; {finding}{}", doubt(finding)))
        .collect()
}

#[test]
fn a_list_is_read_back_as_it_was_written() {
    let world = World::with_repository("printf '# caf\\351\\n' >> .git/config; echo a > .envrc");
    let scratch = world.scratch();
    assert!(CleanupList::read(scratch.path()).is_none());
    let tasks = vec![
        Cleanup::RestoreWorktrees(WorktreeRecords::in_checkpoints(world.roots())),
        world.baseline(),
    ];
    let written = CleanupList { run: "r1".into(), project: "/srv/app".into(), tasks };
    written.write(&scratch).unwrap();

    let read = CleanupList::read(scratch.path()).unwrap();

    assert_eq!(serde_json::to_value(read).unwrap(), serde_json::to_value(written).unwrap());
}

#[test]
fn the_tasks_are_done_in_order_and_only_once() {
    let world = World::with_repository("");
    let scratch = start_run(&world);
    assert_eq!(world.finish(&scratch, &Evidence::default()), [PAGER_HELD_BACK, ENVRC_CHANGED]);

    // The user accepts the setting, and a kill keeps the scratch folder from being removed.
    world.sh("git config core.pager most");
    assert_eq!(world.finish(&scratch, &Evidence::default()), NOTHING);
    world.kill(scratch);
    assert_eq!(world.finish_killed_runs(), NOTHING);
    assert_eq!(world.sh("git config core.pager"), "most");
}

#[test]
fn a_run_is_finished_by_a_later_command_only_if_it_was_killed() {
    let world = World::with_repository("git config core.pager less");
    let scratch = start_run(&world);
    assert_eq!(world.finish_killed_runs(), NOTHING);
    assert_eq!(world.sh("git config core.pager"), "most");

    world.kill(scratch);

    assert_eq!(world.finish_killed_runs(), after_kill("r1", &[PAGER_HELD_BACK, ENVRC_CHANGED]));
    assert_eq!(world.sh("git config core.pager"), "less");
    assert!(Scratch::all_paths(&world.machine().state).is_empty());
}

#[test]
fn a_killed_runs_checkpoints_are_used() {
    let world = World::with_repository("git worktree add -q ../side");
    let scratch = world.scratch();
    let run = world.fixture.start().kill();
    let task = Cleanup::RestoreWorktrees(WorktreeRecords::in_checkpoints(world.roots()));
    world.write_list(&scratch, &run, vec![task]);
    world.sh("rm -r .git/worktrees");
    world.kill(scratch);

    let put_back =
        "the run deleted git's record of your worktree `/top/side`; it has been put back";
    assert_eq!(world.finish_killed_runs(), after_kill(&run, &[put_back]));
}

#[test]
fn a_killed_command_with_no_list_only_loses_its_scratch_folder() {
    let world = World::new();
    world.kill(world.scratch());
    assert_eq!(world.finish_killed_runs(), NOTHING);
    assert!(Scratch::all_paths(&world.machine().state).is_empty());
}

#[test]
fn a_run_killed_under_the_first_release_is_finished() {
    // The list has the fingerprints of these two files, so neither may be reported.
    let world = World::with_repository(
        "mkdir -p .git/hooks; echo mine | tee mise.toml > .git/hooks/pre-push",
    );
    let scratch = world.scratch();
    let list = include_str!("first_release_aftermath.json");
    world.put(
        scratch.path().join("aftermath.json"),
        &list.replace("/top", world.top.to_str().unwrap()),
    );
    world.sh_in(scratch.path(), "mkdir -p home/mounted; echo a > home/notes.md");
    world.sh(RISKY_CHANGES);
    world.kill(scratch);

    let notes_kept = "the agent left files outside the project: /home/ada/notes.md; they are kept, so get them with `cp -Ri /top/state/kept/old1/home/* /home/ada`";
    let findings = [notes_kept, PAGER_HELD_BACK, ENVRC_CHANGED];
    assert_eq!(world.finish_killed_runs(), after_kill("old1", &findings));
    assert_eq!(world.sh("git config core.pager"), "less");
    assert!(Scratch::all_paths(&world.machine().state).is_empty());
}
