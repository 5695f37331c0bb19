//! Runs, undos and redos that were killed half way.

use runpen_checkpoint::{KeyFilter, Patterns, Rules, Scanner};
use runpen_store::{Hash, Store};

use super::driver::{API_KEY, check_files, on, skipped};
use super::fixture::Act::{Put, Remove, Shell, Start, Step};
use super::fixture::Fixture;
use crate::{Journal, revise_journals};

/// A run writes `seen`, and is killed in a command that has written `unseen`.
fn after_killed_run() -> (Fixture, String) {
    let fixture = Fixture::new(&[]);
    let script = [Shell("one", &[Put("seen", "1")]), Step(&[]), Start("two"), Put("unseen", "1")];
    let id = fixture.start().play(&script).kill();
    (fixture, id)
}

/// An undo from "1" to "0" has written the file `a`, and is killed before `b`.
fn after_killed_undo(adjust: impl Fn(&mut Journal)) -> (Fixture, String) {
    let fixture = Fixture::new(&[("a", "0"), ("b", "0")]);
    let id = fixture.record(&[Shell("make", &[Put("a", "1"), Put("b", "1")])]);
    on(&fixture).undo();
    fixture.put("b", "1");
    revise_journals(&Store::open(&fixture.machine.store).unwrap(), &mut |journal| {
        journal.is_finished = false;
        adjust(journal);
        Ok(true)
    })
    .unwrap();
    (fixture, id)
}

#[test]
fn what_changed_after_a_runs_kill_goes_back_only_by_force() {
    let (fixture, _) = after_killed_run();
    let report = on(&fixture).undo();
    assert_eq!(skipped(&report), ["unseen"]);
    assert!(report.has_failed());
    check_files(&fixture, &[("unseen", "1")]);

    let driver = on(&fixture).forced();
    driver.undo();
    check_files(&fixture, &[]);
    assert_eq!(driver.key_lookups.get(), 1);
}

#[test]
fn after_a_later_run_the_files_that_it_found_count_for_a_killed_one_and_not_todays() {
    let (fixture, id) = after_killed_run();
    fixture.record(&[Shell("make", &[Put("later", "1")])]);
    assert_eq!(skipped(&on(&fixture).undo_run(&id).unwrap()), ["unseen"]);
    on(&fixture).forced().undo_run(&id).unwrap();
    check_files(&fixture, &[("later", "1")]);
    assert!(!on(&fixture).undo_run(&id).unwrap().has_failed());
}

#[test]
fn a_file_that_the_checkpoint_cache_knows_is_not_read_again() {
    // The fixture's checkpoints mask no key, so a second reading of this file would differ.
    let fixture = Fixture::new(&[(".env", API_KEY)]);
    let id = fixture.start().play(&[Step(&[]), Start("make")]).kill();
    let driver = on(&fixture).dry_run();
    assert_eq!(skipped(&driver.undo_run(&id).unwrap()), [".env"]);

    // A cache keeps no file that changed within the clock's last tick.
    std::thread::sleep(std::time::Duration::from_millis(30));
    let store = Store::open(&fixture.machine.store).unwrap();
    let mut scanner = Scanner::new(
        &fixture.project,
        Rules::new(&Patterns::default()),
        KeyFilter::new(Default::default()),
    );
    scanner.checkpoint(&store.open_run(&id).unwrap().objects).unwrap();
    let name = Hash::of(fixture.project.as_os_str().as_encoded_bytes()).short();
    store.write_cache(&name, scanner.cache()).unwrap();
    assert!(driver.undo_run(&id).unwrap().skipped.is_empty());
}

#[test]
fn the_next_undo_finishes_a_killed_one_but_a_dry_run_does_not() {
    let (fixture, id) = after_killed_undo(|_| {});
    on(&fixture).dry_run().undo();
    check_files(&fixture, &[("a", "0"), ("b", "1")]);

    let driver = on(&fixture);
    assert!(!driver.undo().has_written());
    assert_eq!(
        driver.notices.take(),
        [format!("finished what was interrupted for run {id}: 2 paths")]
    );
    check_files(&fixture, &[("a", "0"), ("b", "0")]);
}

#[test]
fn finishing_a_killed_undo_overwrites_no_later_edit() {
    let (fixture, _) = after_killed_undo(|_| {});
    fixture.put("b", "mine");
    on(&fixture).undo();
    check_files(&fixture, &[("a", "0"), ("b", "mine")]);
}

#[test]
fn a_redo_takes_a_killed_undo_back_but_finishes_a_killed_redo() {
    for (is_redo, text) in [(false, "1"), (true, "0")] {
        let (fixture, _) = after_killed_undo(|journal| journal.is_redo = is_redo);
        on(&fixture).redo().unwrap();
        check_files(&fixture, &[("a", text), ("b", text)]);
    }
}

#[test]
fn a_journal_keeps_its_stored_form() {
    let stored = r#"{"run":"b27ade4618","entries":[{"root":"/shop","path":"notes","from":null,"to":null}],"is_finished":false,"is_redo":true,"applied_us":null,"is_last":true}"#;
    let journal: Journal = serde_json::from_str(stored).unwrap();
    assert_eq!(serde_json::to_string(&journal).unwrap(), stored);
}

#[test]
fn after_a_failed_checkpoint_what_earlier_ones_hold_comes_back() {
    let fixture = Fixture::new(&[("draft", "mine")]);
    let script = [Step(&[]), Start("clean"), Remove("draft")];
    fixture.start().play(&script).finish_with_failed_checkpoint();
    assert!(on(&fixture).undo().has_failed());
    assert!(!on(&fixture).forced().undo().has_failed());
    check_files(&fixture, &[("draft", "mine")]);
}
