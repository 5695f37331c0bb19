//! What `runpen why PATH:LINE` finds out.

use super::fixture::Act::{Put, Remove, Shell};
use super::fixture::Fixture;
use crate::{LineOrigin, attribute_line};

/// `expected` has the command that wrote each line of the file today, or `-`.
#[track_caller]
fn check(fixture: &Fixture, path: &str, expected: &[&str]) {
    let text = fixture.read(path).unwrap();
    let author_of = |index| {
        let Fixture { machine, project, .. } = fixture;
        let bytes = text.clone().into_bytes();
        match attribute_line(machine, project, &project.join(path), &[], bytes, index).unwrap() {
            LineOrigin::Written(change) => change.commands.concat(),
            LineOrigin::NoRun => "-".into(),
            LineOrigin::NotCovered => "?".into(),
        }
    };
    assert_eq!(Vec::from_iter((0..text.lines().count()).map(author_of)), expected);
}

#[test]
fn a_line_is_followed_through_later_runs_and_the_users_edits() {
    let fixture = Fixture::new(&[("f", "old\n")]);
    fixture.record(&[
        Shell("one", &[Put("f", "old\na\nb\n")]),
        Shell("two", &[Put("f", "top\nold\na\nb\n")]),
    ]);
    fixture.put("f", "mine\ntop\nold\na\nb\n");
    fixture.record(&[Shell("three", &[Put("f", "mine\ntop\nold\nA\nb\n")])]);
    fixture.put("f", "\u{feff}mine\r\ntop\r\nlater\r\nold\r\nA\r\nb");
    check(&fixture, "f", &["-", "two", "-", "-", "three", "one"]);
}

#[test]
fn a_run_that_was_undone_wrote_nothing() {
    let fixture = Fixture::new(&[("f", "old\n")]);
    fixture.record(&[Shell("one", &[Put("f", "old\na\n")])]);
    fixture.record(&[Shell("two", &[Put("f", "other\n")])]);
    fixture.put("f", "old\na\n");
    check(&fixture, "f", &["-", "one"]);
}

#[test]
fn putting_a_version_back_is_not_writing_it() {
    let fixture = Fixture::new(&[("f", "old\n")]);
    fixture.record(&[
        Shell("edit", &[Put("f", "new\n")]),
        Shell("git stash", &[Put("f", "old\n")]),
        Shell("git stash pop", &[Put("f", "new\n")]),
    ]);
    check(&fixture, "f", &["edit"]);
}

#[test]
fn a_line_is_followed_through_a_rename() {
    let fixture = Fixture::new(&[("f", "the first line\n")]);
    fixture.record(&[Shell("one", &[Put("f", "the first line\nthe second\n")])]);
    let moved = Shell("mv", &[Remove("f"), Put("sub/g", "the first line\nthe second\nnew\n")]);
    fixture.start().play(&[moved]).kill();
    check(&fixture, "sub/g", &["-", "one", "mv"]);
}

#[test]
fn a_line_is_followed_through_a_move_that_leaves_a_stub() {
    let fixture = Fixture::new(&[("f", "old\n")]);
    fixture.record(&[Shell("one", &[Put("f", "old\nnew\n")])]);
    fixture.record(&[Shell("mv", &[Put("g", "old\nnew\n"), Put("f", "see g\n")])]);
    check(&fixture, "g", &["-", "one"]);
    check(&fixture, "f", &["mv"]);
}

#[test]
fn a_file_like_one_that_somebody_else_changes_is_not_moved() {
    let fixture = Fixture::new(&[("f", "usual\n")]);
    fixture.record(&[Shell("new", &[Put("g", "usual\n")]), Put("f", "mine\n")]);
    check(&fixture, "g", &["new"]);
}
