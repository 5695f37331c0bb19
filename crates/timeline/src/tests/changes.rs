//! The net changes of a step, of a run, and between two runs.

use runpen_host::Silent;

use super::fixture::Act::{self, Put, Remove, Shell};
use super::fixture::Fixture;
use crate::ChangeKind::{Added, Deleted, Modified};
use crate::{ChangeKind, Diff, FileChange, runs};

fn own(step: u32, kind: ChangeKind, path: &str) -> FileChange {
    FileChange { step, path: path.into(), kind, is_outside: false }
}

/// The project starts with the file `old`.
#[track_caller]
fn check(script: &[Act<'_>], expected: &[FileChange]) {
    let fixture = Fixture::new(&[("old", "0")]);
    let run = runs::open(&fixture.machine, &fixture.record(script)).unwrap();
    assert_eq!(run.changes().unwrap(), expected);
}

fn files_of<'a>(diff: &'a Diff<'_>) -> Vec<(ChangeKind, &'a str)> {
    diff.files.iter().map(|file| (file.kind, file.change.path.to_str().unwrap())).collect()
}

#[test]
fn each_step_lists_its_files_but_no_folders_and_nothing_of_gits() {
    check(
        &[
            Shell("one", &[Put("src/new", "1"), Put("old", "1"), Put(".git/HEAD", "1")]),
            Shell("two", &[Remove("old")]),
        ],
        &[own(1, Modified, "old"), own(1, Added, "src/new"), own(2, Deleted, "old")],
    );
}

#[test]
fn what_a_step_takes_back_is_no_change() {
    // The inner command's checkpoints see the files in between.
    let there_and_back = [
        Put("old", "1"),
        Put("temporary", "1"),
        Act::Start("inner"),
        Act::End(2),
        Put("old", "0"),
        Remove("temporary"),
    ];
    check(&[Shell("outer", &there_and_back)], &[]);
}

#[test]
fn outside_changes_follow_the_steps_own() {
    check(
        &[Shell("one", &[Put("z", "1")]), Put("a", "1")],
        &[own(1, Added, "z"), FileChange { is_outside: true, ..own(1, Added, "a") }],
    );
}

#[test]
fn changes_are_worked_out_once_and_again_after_a_new_checkpoint() {
    let fixture = Fixture::new(&[]);
    let id = fixture.record(&[Shell("one", &[Put("a", "1")])]);
    let mut run = runs::open(&fixture.machine, &id).unwrap();
    let first_trees = run.checkpoints[0].trees.clone();
    let changes = run.changes().unwrap();

    let checkpoints = std::mem::take(&mut run.checkpoints);
    assert_eq!(run.changes().unwrap(), [own(1, Added, "a")]);

    run.checkpoints = checkpoints;
    run.push_final_checkpoint(first_trees, run.record.objects.clone());
    assert_ne!(run.changes().unwrap(), changes);
}

#[test]
fn a_diff_has_the_runs_own_net_changes_and_counts_the_rest() {
    let fixture = Fixture::new(&[("old", "0")]);
    let id = fixture.record(&[
        Shell("one", &[Put("a", "1"), Put("temporary", "1")]),
        Shell("two", &[Put("a", "2"), Remove("temporary"), Remove("old")]),
        Put("notes/mine", "1"),
    ]);
    let run = runs::open(&fixture.machine, &id).unwrap();
    let diff = |step| Diff::of_run(&fixture.machine, &run, step, &Silent);

    let mut whole = diff(None).unwrap();
    assert_eq!(files_of(&whole), [(Added, "a"), (Deleted, "old")]);
    assert_eq!(whole.outside_files.len(), 1);
    whole.put_deletions_first();
    assert_eq!(files_of(&whole), [(Deleted, "old"), (Added, "a")]);
    assert_eq!(files_of(&diff(Some(1)).unwrap()), [(Added, "a"), (Added, "temporary")]);
    assert!(diff(Some(3)).is_err());
}

#[test]
fn a_diff_of_two_runs_compares_their_ends() {
    let fixture = Fixture::new(&[]);
    let ids = [
        fixture.record(&[Shell("one", &[Put("a", "1"), Put("b", "1")])]),
        fixture.record(&[Shell("two", &[Remove("a")])]),
    ];
    let [first, second] = ids.map(|id| runs::open(&fixture.machine, &id).unwrap());
    assert_eq!(files_of(&Diff::between(&first, &second, &Silent).unwrap()), [(Deleted, "a")]);
}
