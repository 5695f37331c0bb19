//! What an undo does to a git folder. The repositories are made by hand, with made-up object ids.

use runpen_store::{Event, Gap, GapKind};

use super::driver::{check_files, on, skipped};
use super::fixture::Act::{self, Log, Put, Remove, Shell};
use super::fixture::Fixture;

const HEAD: &str = ".git/HEAD";
const MAIN: &str = ".git/refs/heads/main";
const PACKED: &str = ".git/packed-refs";
const OLD_OBJECT: &str = ".git/objects/aa/aa";
const NEW_OBJECT: &str = ".git/objects/bb/bb";
const REFLOG: &str = ".git/logs/HEAD";
const REPOSITORY: &[(&str, &str)] = &[
    (HEAD, "ref: refs/heads/main\n"),
    (MAIN, "aaaa\n"),
    (OLD_OBJECT, "old"),
    (REFLOG, "first\n"),
    (".git/config", "plain"),
    (".git/index", "nothing staged"),
];
const COMMIT: &[Act<'_>] =
    &[Put(NEW_OBJECT, "new"), Put(MAIN, "bbbb\n"), Put(REFLOG, "first\nsecond\n")];

fn after(command: &[Act<'_>]) -> Fixture {
    let fixture = Fixture::new(REPOSITORY);
    fixture.record(&[Shell("git", command)]);
    fixture
}

/// Undoes a run of one command. `expected` has paths, each with its text if it is to exist.
#[track_caller]
fn check(command: &[Act<'_>], expected: &[(&str, Option<&str>)]) {
    let fixture = after(command);
    on(&fixture).undo();
    for (path, text) in expected {
        assert_eq!(fixture.read(path).as_deref(), *text, "{path}");
    }
}

#[test]
fn a_commit_leaves_its_branch_but_stays_in_the_objects_and_the_reflog() {
    check(
        COMMIT,
        &[(MAIN, Some("aaaa\n")), (NEW_OBJECT, Some("new")), (REFLOG, Some("first\nsecond\n"))],
    );
    assert_eq!(on(&after(COMMIT)).undo().git_files, ["refs/heads/main"]);
}

#[test]
fn head_the_index_and_a_new_branch_go_back_but_a_remote_ref_stays() {
    let topic = ".git/refs/heads/topic";
    let remote = ".git/refs/remotes/origin/topic";
    check(
        &[
            Put(topic, "aaaa\n"),
            Put(remote, "aaaa\n"),
            Put(HEAD, "ref: refs/heads/topic\n"),
            Put(".git/index", "staged"),
        ],
        &[
            (topic, None),
            (remote, Some("aaaa\n")),
            (HEAD, Some("ref: refs/heads/main\n")),
            (".git/index", Some("nothing staged")),
        ],
    );
}

#[test]
fn refs_count_by_their_value_whether_loose_or_packed() {
    let unmoved = "aaaa refs/heads/main\n";
    check(&[Remove(MAIN), Put(PACKED, unmoved)], &[(MAIN, None), (PACKED, Some(unmoved))]);
    check(
        &[Remove(MAIN), Put(PACKED, "bbbb refs/heads/main\ncccc refs/tags/v1\n^bbbb\n")],
        &[(MAIN, Some("aaaa\n")), (PACKED, Some("bbbb refs/heads/main\n"))],
    );
}

#[test]
fn a_packed_name_that_leads_out_of_the_refs_is_ignored() {
    let fixture = Fixture::new(&[REPOSITORY, &[(PACKED, "aaaa refs/../../escaped\n")]].concat());
    fixture.record(&[Shell("git", &[Put(PACKED, "")])]);
    assert_eq!(on(&fixture).dry_run().undo().path_count, 0);
}

#[test]
fn lost_and_damaged_objects_come_back() {
    check(&[Put(OLD_OBJECT, "damaged")], &[(OLD_OBJECT, Some("old"))]);
    let fixture = after(&[Remove(".git")]);
    on(&fixture).undo();
    check_files(&fixture, REPOSITORY);
}

#[test]
fn a_later_commit_stays_on_its_branch_even_by_force() {
    let fixture = after(COMMIT);
    fixture.put(MAIN, "cccc\n");
    let report = on(&fixture).forced().undo();
    assert!(report.conflicts.is_empty() && report.advice[0].contains("you have committed too"));
    assert_eq!(fixture.read(MAIN).unwrap(), "cccc\n");
    // Git knows neither commit here, so the earlier one is taken to need a branch.
    assert_eq!(fixture.read(&format!("{MAIN}-{}", report.run)).unwrap(), "aaaa\n");
}

#[test]
fn so_does_a_commit_after_an_undo() {
    let fixture = after(COMMIT);
    on(&fixture).undo();
    fixture.put(MAIN, "cccc\n");
    assert!(on(&fixture).forced().redo().unwrap().advice[0].contains("stay as they are"));
    assert_eq!(fixture.read(MAIN).unwrap(), "cccc\n");
}

#[test]
fn a_setting_goes_back_unless_the_user_has_changed_it_since() {
    check(&[Put(".git/config", "the run's")], &[(".git/config", Some("plain"))]);
    let fixture = after(&[Put(".git/config", "the run's")]);
    fixture.put(".git/config", "mine");
    assert!(on(&fixture).forced().undo().conflicts.is_empty());
    assert_eq!(fixture.read(".git/config").unwrap(), "mine");
}

#[test]
fn a_submodules_branch_goes_back_and_its_objects_stay() {
    let branch = ".git/modules/lib/refs/heads/main";
    let object = ".git/modules/lib/objects/bb/bb";
    let submodule = [(".git/modules/lib/HEAD", "ref: refs/heads/main\n"), (branch, "aaaa\n")];
    let fixture = Fixture::new(&[REPOSITORY, &submodule].concat());
    fixture.record(&[Shell("git", &[Put(object, "new"), Put(branch, "bbbb\n")])]);
    on(&fixture).undo();
    assert_eq!(fixture.read(branch).unwrap(), "aaaa\n");
    assert_eq!(fixture.read(object).unwrap(), "new");
}

#[test]
fn a_repository_that_the_run_made_stays() {
    let fixture = Fixture::new(&[]);
    fixture.record(&[Shell("git init", COMMIT)]);
    assert_eq!(skipped(&on(&fixture).undo()), [".git"]);
    assert_eq!(fixture.read(MAIN).unwrap(), "bbbb\n");
}

#[test]
fn git_stays_as_it_is_when_a_folder_is_named_or_objects_were_scrubbed() {
    let fixture = after(COMMIT);
    on(&fixture).undo_paths(&[""]).unwrap();
    assert_eq!(fixture.read(MAIN).unwrap(), "bbbb\n");

    let scrubbed = Event::Gap(Gap::new(GapKind::ScrubbedGit, ""));
    check(&[Put(MAIN, "bbbb\n"), Log(&scrubbed)], &[(MAIN, Some("bbbb\n"))]);
}
