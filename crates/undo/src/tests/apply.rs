//! Bringing a fork's result into the project.

use runpen_host::ErrorKind;

use super::driver::{check_files, on, skipped};
use super::fixture::Act::{Put, Shell};
use super::fixture::Fixture;
use crate::{Action, Disposition};

const START: &[(&str, &str)] = &[("shared", "0")];
const AT_STEP_2: &[(&str, &str)] = &[("shared", "0"), ("early", "parent")];
const PARENTS_END: &[(&str, &str)] =
    &[("shared", "parent"), ("early", "parent"), ("late", "parent")];
const FORKS_END: &[(&str, &str)] = &[("shared", "fork"), ("early", "parent"), ("own", "fork")];

/// A project as a run left it, and the id of a fork from that run's second step.
fn with_fork() -> (Fixture, String) {
    let fixture = Fixture::new(START);
    let parent = fixture.record(&[
        Shell("one", &[Put("early", "parent")]),
        Shell("two", &[Put("shared", "parent"), Put("late", "parent")]),
    ]);
    let fork = fixture.start_fork(&parent, 2, AT_STEP_2);
    let id = fork.play(&[Shell("other", &[Put("shared", "fork"), Put("own", "fork")])]).finish();
    (fixture, id)
}

#[test]
fn the_forks_result_replaces_what_its_parent_went_on_to_do() {
    let (fixture, fork) = with_fork();
    on(&fixture).dry_run().apply(&fork).unwrap();
    check_files(&fixture, PARENTS_END);
    assert_eq!(on(&fixture).apply(&fork).unwrap().action, Action::Apply);
    check_files(&fixture, FORKS_END);
}

#[test]
fn a_fork_applies_after_its_parent_was_undone() {
    let (fixture, fork) = with_fork();
    on(&fixture).undo();
    check_files(&fixture, START);
    on(&fixture).apply(&fork).unwrap();
    check_files(&fixture, FORKS_END);
}

#[test]
fn a_fork_of_a_fork_replaces_the_work_of_all_its_ancestors() {
    let (fixture, fork) = with_fork();
    let grandchild = fixture.start_fork(&fork, 1, AT_STEP_2);
    let grandchild = grandchild.play(&[Shell("third", &[Put("own", "grandchild")])]).finish();
    on(&fixture).apply(&grandchild).unwrap();
    check_files(&fixture, &[AT_STEP_2, &[("own", "grandchild")]].concat());
}

#[test]
fn the_users_own_edit_is_a_conflict() {
    let (fixture, fork) = with_fork();
    fixture.put("shared", "mine");
    let report = on(&fixture).apply(&fork).unwrap();
    assert_eq!(report.disposition, Disposition::StoppedByConflicts);
    assert_eq!(report.conflicts, ["shared"]);
    assert_eq!(fixture.read("own"), None);
}

#[test]
fn an_undo_takes_the_apply_back_unless_a_run_has_written_since() {
    let (fixture, fork) = with_fork();
    on(&fixture).apply(&fork).unwrap();
    assert_eq!(on(&fixture).dry_run().undo().run, fork);

    let later = fixture.record(&[Shell("make", &[Put("newest", "1")])]);
    assert_eq!(on(&fixture).dry_run().undo().run, later);
    on(&fixture).undo_run(&fork).unwrap();
    check_files(&fixture, &[PARENTS_END, &[("newest", "1")]].concat());
}

#[test]
fn a_forks_commit_is_applied_but_not_its_git_config_or_hooks() {
    let repository = [(".git/config", "plain"), (".git/refs/heads/main", "aaaa\n")];
    let fixture = Fixture::new(&repository);
    let commit = [
        Put(".git/config", "changed"),
        Put(".git/hooks/pre-commit", "code"),
        Put(".git/hooks/pre-push.sample", "code"),
        Put(".git/objects/bb/bb", "new"),
        Put(".git/refs/heads/main", "bbbb\n"),
    ];
    let fork = fixture.start_fork(&fixture.record(&[]), 0, &repository);
    let report = on(&fixture).apply(&fork.play(&[Shell("git", &commit)]).finish()).unwrap();

    assert_eq!(skipped(&report), [".git/config", ".git/hooks/pre-commit"]);
    check_files(
        &fixture,
        &[repository[0], (".git/objects/bb/bb", "new"), (".git/refs/heads/main", "bbbb\n")],
    );
}

#[test]
fn only_a_fork_that_has_ended_can_be_applied() {
    let fixture = Fixture::new(&[]);
    let parent = fixture.record(&[]);
    let live_fork = fixture.start_fork(&parent, 0, &[]).keep_running();
    assert_eq!(on(&fixture).apply(&parent).unwrap_err().kind(), ErrorKind::Usage);
    assert_eq!(on(&fixture).apply(&live_fork).unwrap_err().kind(), ErrorKind::Busy);
}
