//! Merging by line, where somebody else has changed a file too.

use super::driver::on;
use super::fixture::Act::{Put, Shell};
use super::fixture::Fixture;
use crate::Disposition;

/// A file with one word to a line.
fn lines(words: &str) -> String {
    words.replace(' ', "\n") + "\n"
}

fn project() -> Fixture {
    Fixture::new(&[("f", &lines("1 2 3 4 5 6 7"))])
}

fn record(fixture: &Fixture, words: &str) -> String {
    fixture.record(&[Shell("edit", &[Put("f", &lines(words))])])
}

#[track_caller]
fn check(fixture: &Fixture, words: &str) {
    assert_eq!(fixture.read("f").unwrap(), lines(words));
}

#[test]
fn the_middle_one_of_three_runs_is_undone_and_redone() {
    let fixture = project();
    record(&fixture, "a 2 3 4 5 6 7");
    let middle = record(&fixture, "a 2 3 b 5 6 7");
    record(&fixture, "a 2 3 b 5 6 c");
    assert_eq!(Vec::from_iter(on(&fixture).undo_run(&middle).unwrap().merged), ["f"]);
    check(&fixture, "a 2 3 4 5 6 c");
    assert_eq!(on(&fixture).undo_run(&middle).unwrap().path_count, 0);

    fixture.put("f", &lines("mine 2 3 4 5 6 c"));
    on(&fixture).redo().unwrap();
    check(&fixture, "mine 2 3 b 5 6 c");
}

#[test]
fn a_save_between_two_of_the_runs_edits_stays() {
    let fixture = project();
    fixture.record(&[
        Shell("one", &[Put("f", &lines("a 2 3 4 5 6 7"))]),
        Put("f", &lines("a 2 3 mine 5 6 7")),
        Shell("two", &[Put("f", &lines("a 2 3 mine 5 6 b"))]),
    ]);
    on(&fixture).undo();
    check(&fixture, "1 2 3 mine 5 6 7");
}

#[test]
fn lines_that_overlap_are_a_conflict_or_get_markers() {
    let fixture = project();
    record(&fixture, "a 2 3 4 5 6 b");
    fixture.put("f", &lines("mine 2 3 4 5 6 b"));
    let report = on(&fixture).undo();
    assert!(report.disposition == Disposition::StoppedByConflicts && report.has_overlapping_lines);

    assert_eq!(Vec::from_iter(on(&fixture).with_markers().undo().marked), ["f"]);
    let marked = "<<<<<<< ours\nmine\n=======\n1\n>>>>>>> theirs\n2\n3\n4\n5\n6\n7\n";
    assert_eq!(fixture.read("f").unwrap(), marked);
}

#[test]
fn a_file_that_the_run_made_or_that_is_binary_is_not_merged() {
    let fixture = Fixture::new(&[("binary", "\0\n2\n3\n4\n")]);
    fixture.record(&[Shell("edit", &[Put("new", "a\n"), Put("binary", "\0\nb\n3\n4\n")])]);
    fixture.put("new", "a\nmine\n");
    fixture.put("binary", "\0\nb\n3\nmine\n");
    assert_eq!(on(&fixture).undo().conflicts, ["binary", "new"]);
    assert!(on(&fixture).with_markers().undo().has_failed());
    assert_eq!(fixture.read("new").unwrap(), "a\nmine\n");
}

/// A run that changes the first line and then the fourth, and a fork from between the two for each text.
fn with_forks<const N: usize>(fixture: &Fixture, results: [&str; N]) -> [String; N] {
    let at_fork = lines("early 2 3 4 5 6 7");
    let parent = fixture.record(&[
        Shell("one", &[Put("f", &at_fork)]),
        Shell("two", &[Put("f", &lines("early 2 3 late 5 6 7"))]),
    ]);
    results.map(|words| {
        let fork = fixture.start_fork(&parent, 2, &[("f", &at_fork)]);
        fork.play(&[Shell("other", &[Put("f", &lines(words))])]).finish()
    })
}

#[test]
fn a_second_sibling_is_merged_with_the_first() {
    let fixture = project();
    let [first, second] = with_forks(&fixture, ["early 2 3 first 5 6 7", "early 2 3 4 5 6 second"]);
    on(&fixture).apply(&first).unwrap();
    on(&fixture).apply(&second).unwrap();
    check(&fixture, "early 2 3 first 5 6 second");
    on(&fixture).undo_run(&second).unwrap();
    check(&fixture, "early 2 3 first 5 6 7");
}

#[test]
fn a_fork_is_merged_with_the_users_edit_whether_or_not_its_parent_was_undone() {
    for is_undone in [false, true] {
        let fixture = project();
        let [fork] = with_forks(&fixture, ["early 2 3 4 5 6 fork"]);
        if is_undone {
            on(&fixture).undo();
        }
        let with_edit = fixture.read("f").unwrap().replace("2\n", "2\nmine\n");
        fixture.put("f", &with_edit);
        on(&fixture).apply(&fork).unwrap();
        check(&fixture, "early 2 mine 3 4 5 6 fork");
    }
}
