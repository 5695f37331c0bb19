//! What a receipt says of a made-up run.

#[path = "../../../timeline/src/tests/fixture.rs"]
mod fixture;

use runpen_store::{Event, Uncovered, WriteJournal};
use runpen_timeline::runs;

use self::fixture::Act::{self, Log, Put, Remove, Shell};
use self::fixture::Fixture;
use super::*;

fn receipt(fixture: &Fixture, id: &str) -> String {
    let run = runs::open(&fixture.machine, id).unwrap();
    render(&run, None, &run.record.summary).unwrap()
}

/// `expected` says of each check whether it ran on the final tree.
#[track_caller]
fn check(script: &[Act<'_>], expected: &[&str]) {
    let fixture = Fixture::new(&[("a", "0")]);
    let page = receipt(&fixture, &fixture.record(script));
    let verdicts = page.lines().filter_map(|line| Some(line.split_once("final tree: ")?.1));
    assert_eq!(verdicts.collect::<Vec<_>>(), expected, "{page}");
}

#[test]
fn a_check_ran_on_the_final_tree_only_if_no_file_differs() {
    let edit = Shell("edit", &[Put("a", "1")]);
    let test = Shell("pytest", &[]);
    check(&[edit, test, Shell("git commit", &[Put(".git/HEAD", "moved")])], &["**yes**"]);
    check(&[test, edit], &["**no**; changed later: `a`"]);
    check(&[test, Put("a", "the user's")], &["**no**; changed later: `a`"]);
    check(&[test, edit, Shell("revert", &[Put("a", "0")])], &["**yes**"]);
    check(&[test, Shell("mypy", &[]), edit, test], &["**no**; changed later: `a`", "**yes**"]);
    check(
        &[Shell("edit; pytest", &[Put("a", "1")])],
        &["**not known**; changed while it ran: `a`"],
    );
}

#[test]
fn the_write_journal_tells_what_checkpoints_cannot() {
    let journal = Event::WriteJournal(WriteJournal::On);
    let write = Event::Writes { root: 0, command: Some(1), paths: vec!["a".into()] };
    let stashed = Shell("git stash; pytest; git stash pop", &[Log(&write)]);
    check(&[Log(&journal), stashed], &["**not known**; changed while it ran: `a`"]);

    let content = Uncovered::Saved;
    let install = Event::UncoveredWrite { root: 0, path: ".venv".into(), content, command: None };
    check(&[Shell("pytest", &[]), Log(&install)], &["**no**; changed later: `.venv`"]);
}

#[test]
fn a_killed_run_has_no_final_tree() {
    let fixture = Fixture::new(&[]);
    let page = receipt(&fixture, &fixture.start().play(&[Shell("pytest", &[])]).kill());
    assert!(
        page.contains("**not known**; the record lacks") && page.contains("was interrupted"),
        "{page}"
    );
}

#[test]
fn tests_are_counted_also_in_a_source_file() {
    let two_tests = "#[test]\nfn a() {}\n#[test]\nfn b() {}\n";
    let fixture = Fixture::new(&[("lib.rs", two_tests), ("tests/data", "1"), ("main.rs", "1")]);
    let acts = [Put("lib.rs", "#[test]\nfn a() {}\n"), Remove("tests/data"), Put("main.rs", "2")];
    let page = receipt(&fixture, &fixture.record(&[Shell("edit", &acts)]));
    let expected =
        "deleted\n\n- modified `lib.rs`: 2 tests before, 1 after\n- deleted `tests/data`\n\n###";
    assert!(page.contains(expected), "{page}");
}
