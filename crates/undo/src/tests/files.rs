//! What an undo does to the user's files: conflicts, outside changes and named paths.

use runpen_timeline::ChangeKind::{Added, Deleted, Modified};

use super::driver::{check_files, on, skipped};
use super::fixture::Act::{self, Put, Remove, Shell};
use super::fixture::Fixture;
use crate::Disposition;

const BEFORE: &[(&str, &str)] = &[("edited", "0"), ("src/removed", "0")];
const AFTER: &[(&str, &str)] = &[("edited", "1"), ("new/added", "1")];
const RUN: Act<'_> = Shell("make", &[Put("edited", "1"), Remove("src"), Put("new/added", "1")]);

fn after_run() -> Fixture {
    let fixture = Fixture::new(BEFORE);
    fixture.record(&[RUN]);
    fixture
}

#[test]
fn files_and_folders_go_back_but_not_in_a_dry_run() {
    let fixture = after_run();
    let expected = [(Modified, "edited"), (Deleted, "new/added"), (Added, "src/removed")]
        .map(|(kind, path)| (kind, path.to_owned()));

    let preview = on(&fixture).dry_run().undo();
    assert_eq!(preview.disposition, Disposition::DryRun);
    assert_eq!(preview.files, expected);
    check_files(&fixture, AFTER);

    assert_eq!(on(&fixture).undo().files, expected);
    check_files(&fixture, BEFORE);
    assert!(!fixture.project.join("new").exists());
}

#[test]
fn a_change_by_somebody_else_stops_the_undo_unless_it_is_forced() {
    // Each case has what else happens during the run, what happens later, and the conflict.
    let cases: [(&[Act<'_>], _, _); 4] = [
        (&[], Some("edited"), "edited"),
        (&[], Some("src"), "src"),
        (&[Put("edited", "mine")], None, "edited"),
        (&[Put("edited", "mine"), Shell("make", &[Put("edited", "2")])], None, "edited"),
    ];
    for (during, later, conflict) in cases {
        let fixture = Fixture::new(BEFORE);
        fixture.start().play(&[RUN]).play(during).finish();
        if let Some(path) = later {
            fixture.put(path, "mine");
        }

        let report = on(&fixture).undo();
        assert_eq!(report.disposition, Disposition::StoppedByConflicts);
        assert_eq!(report.conflicts, [conflict]);
        assert_eq!(fixture.read("new/added").unwrap(), "1");

        on(&fixture).forced().undo();
        check_files(&fixture, BEFORE);
    }
}

#[test]
fn a_state_that_the_run_went_through_is_no_conflict() {
    let fixture = Fixture::new(&[("a", "0")]);
    fixture.record(&[Shell("one", &[Put("a", "1")]), Shell("two", &[Put("a", "2")])]);
    fixture.put("a", "1");
    on(&fixture).undo();
    check_files(&fixture, &[("a", "0")]);
}

#[test]
fn a_link_where_a_folder_must_be_is_a_conflict_and_is_not_followed() {
    let fixture = Fixture::new(&[("src/a", "0"), ("other/b", "0")]);
    fixture.record(&[Shell("make", &[Remove("src/a")])]);
    std::fs::remove_dir(fixture.project.join("src")).unwrap();
    std::os::unix::fs::symlink("other", fixture.project.join("src")).unwrap();

    assert_eq!(on(&fixture).undo().conflicts, ["src"]);
    on(&fixture).forced().undo();
    check_files(&fixture, &[("src/a", "0"), ("other/b", "0")]);
}

#[test]
fn an_outside_change_goes_back_only_if_it_is_named_and_forced() {
    let fixture = Fixture::new(&[]);
    fixture.record(&[Shell("make", &[Put("a", "1")]), Put("notes/mine", "1")]);

    assert_eq!(on(&fixture).forced().undo().outside, ["notes/mine"]);
    assert_eq!(on(&fixture).undo_paths(&["notes"]).unwrap().outside, ["notes/mine"]);
    check_files(&fixture, &[("notes/mine", "1")]);
    on(&fixture).forced().undo_paths(&["notes"]).unwrap();
    check_files(&fixture, &[]);
}

#[test]
fn only_the_named_paths_go_back() {
    let check = |paths: &[&str], expected: &[(&str, &str)]| {
        let fixture = after_run();
        on(&fixture).undo_paths(paths).unwrap();
        check_files(&fixture, expected);
    };
    check(&["edited"], &[("edited", "0"), ("new/added", "1")]);
    check(&["new"], &[("edited", "1")]);
    check(&["new", "src/removed"], &[("edited", "1"), ("src/removed", "0")]);
}

#[test]
fn a_folder_stays_if_it_holds_a_file_of_the_users() {
    let fixture = after_run();
    fixture.put("new/mine", "1");
    let report = on(&fixture).undo();
    assert_eq!(Vec::from_iter(report.failed.iter().map(|problem| &problem.path)), ["new"]);
    check_files(&fixture, &[BEFORE, &[("new/mine", "1")]].concat());
}

#[test]
fn a_deleted_folder_that_no_checkpoint_covered_is_reported() {
    let fixture = Fixture::new(&[("node_modules/a", "0")]);
    fixture.record(&[Shell("clean", &[Remove("node_modules"), Put("log", "1")])]);
    assert_eq!(skipped(&on(&fixture).undo()), ["node_modules"]);
}

#[test]
fn content_that_the_store_has_lost_is_a_failure() {
    let fixture = after_run();
    let store = runpen_store::Store::open(&fixture.machine.store).unwrap();
    assert!(!on(&fixture).undo().has_failed());
    crate::revise_journals(&store, &mut |journal| {
        for content in journal
            .entries
            .iter_mut()
            .filter(|entry| entry.to.is_none())
            .flat_map(|entry| entry.contents())
        {
            *content = runpen_store::Hash::of(b"never stored");
        }
        Ok(true)
    })
    .unwrap();
    let report = on(&fixture).redo().unwrap();
    assert!(report.has_failed());
    assert_eq!(Vec::from_iter(report.failed.iter().map(|problem| &problem.path)), ["new/added"]);
}

#[test]
fn undoing_only_the_new_place_of_a_moved_file_names_the_old_one() {
    let fixture = Fixture::new(&[("old/file", "text")]);
    fixture.record(&[Shell("mv old new", &[Remove("old"), Put("new/file", "text")])]);
    let advice = |paths| on(&fixture).dry_run().undo_paths(paths).unwrap().advice;
    assert!(advice(&["new"])[0].ends_with("also undo their old paths: old/file"));
    assert!(advice(&["new", "old"]).is_empty() && advice(&["old"]).is_empty());
}
