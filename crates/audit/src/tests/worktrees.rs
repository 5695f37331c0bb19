//! Git's records of the user's other worktrees.

use runpen_sandbox::{Mount, MountSource};

use super::driver::{NOTHING, World};
use super::fixture::Act;
use crate::{Cleanup, WorktreeRecords, worktree_placeholders};

const ADD_WORKTREE: &str = "git worktree add -q ../side";
/// Prunes as git does in a box, where the worktree cannot be seen.
const PRUNE: &str = "mv ../side ../hidden; git worktree prune; mv ../hidden ../side";
const PUT_BACK: &str =
    "the run deleted git's record of your worktree `/top/side`; it has been put back";

/// Checks a run of `in_box` twice: with the records in a copy, and with the records in checkpoints.
#[track_caller]
fn check(before: &str, in_box: &str, expected: &[&str]) {
    for has_checkpoints in [false, true] {
        let world = World::with_repository(before);
        let scratch = world.scratch();
        let findings = if has_checkpoints {
            let records = WorktreeRecords::in_checkpoints(world.roots());
            let timeline = world.record(in_box);
            world.audit(&scratch, Cleanup::RestoreWorktrees(records), Some(&timeline))
        } else {
            let records = WorktreeRecords::copy(world.roots(), &scratch).unwrap();
            world.sh(in_box);
            world.audit(&scratch, Cleanup::RestoreWorktrees(records), None)
        };
        let caveat =
            if has_checkpoints { "" } else { ", but no commit that `git gc` removed meanwhile" };
        let expected: Vec<_> =
            expected.iter().map(|finding| format!("{finding}{caveat}")).collect();
        assert_eq!(findings, expected, "with checkpoints: {has_checkpoints}");
        if !expected.is_empty() {
            assert_eq!(world.sh("git -C ../side status --short --branch"), "## side\nA  staged");
        }
    }
}

#[test]
fn a_pruned_record_is_put_back_with_its_branch_and_index() {
    let before = format!("{ADD_WORKTREE}; cd ../side; echo a > staged; git add staged");
    check(&before, PRUNE, &[PUT_BACK]);
}

#[test]
fn no_other_record_is_put_back() {
    check("", "", &[]);
    check(ADD_WORKTREE, "", &[]);
    check(ADD_WORKTREE, "git worktree remove ../side", &[]);
    check(ADD_WORKTREE, "rm -rf .git", &[]);
}

/// Records a run that takes a checkpoint between two scripts, and returns the audit's findings.
fn audit_two_steps(world: &World, first: &str, second: &str) -> Vec<String> {
    let run = world.fixture.start();
    world.sh(first);
    let run = run.play(&[Act::Step(&[])]);
    world.sh(second);
    let timeline = runpen_timeline::runs::open(world.machine(), &run.finish()).unwrap();
    let records = WorktreeRecords::in_checkpoints(world.roots());
    world.audit(&world.scratch(), Cleanup::RestoreWorktrees(records), Some(&timeline))
}

#[test]
fn a_record_comes_from_the_newest_checkpoint_that_has_it() {
    let world = World::with_repository(ADD_WORKTREE);
    assert_eq!(audit_two_steps(&world, "git -C ../side switch -q -c later", PRUNE), [PUT_BACK]);
    assert_eq!(world.sh("git -C ../side branch --show-current"), "later");
}

#[test]
fn a_record_made_during_the_run_is_not_believed() {
    let world = World::with_repository("");
    assert_eq!(audit_two_steps(&world, ADD_WORKTREE, PRUNE), NOTHING);
    assert!(!world.fixture.project.join(".git/worktrees/side").exists());
}

#[test]
fn the_objects_that_only_the_worktree_needs_come_back_with_its_record() {
    let world = World::with_repository(
        "git worktree add -q --detach ../side; cd ../side; echo a > a; git add a; git commit -q -m mine",
    );
    let findings = audit_two_steps(&world, "", "rm -r .git/worktrees; git gc -q --prune=now");
    assert_eq!(findings, [PUT_BACK]);
    assert_eq!(world.sh("cd ../side; git fsck; git show HEAD:a"), "a");
}

#[test]
fn a_worktree_gets_a_placeholder_only_if_it_is_real_and_in_no_mount() {
    let world = World::with_repository(
        "for tree in ../side ../added ../forged inner; do git worktree add -q $tree; done
        echo 'gitdir: elsewhere' > ../forged/.git",
    );
    let project = &world.fixture.project;
    let mounts = [
        Mount::new(project, MountSource::Writable(project.clone())),
        Mount::read_only(world.top.join("added")),
    ];
    let roots = world.roots();
    let roots = roots.iter().map(|root| (root, root.path.path()));
    let placeholders = worktree_placeholders(roots, &mounts, &world.scratch()).unwrap();
    assert_eq!(
        Vec::from_iter(placeholders.into_iter().map(|mount| mount.at)),
        [world.top.join("side/.git")]
    );
}
