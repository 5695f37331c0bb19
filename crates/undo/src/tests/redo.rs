//! Taking an undo back.

use runpen_host::ErrorKind;
use runpen_store::{Root, RootKind};

use super::driver::{API_KEY, check_files, on};
use super::fixture::Act::{Put, Remove, Shell};
use super::fixture::Fixture;
use crate::Entry;
use crate::git::layout::{GitFolders, Role, role_of};

#[test]
fn undos_are_taken_back_newest_first() {
    let fixture = Fixture::new(&[("a", "0")]);
    let first = fixture.record(&[Shell("one", &[Put("a", "1")])]);
    fixture.record(&[Shell("two", &[Put("a", "2")])]);
    let driver = on(&fixture);
    driver.undo();
    driver.undo_run(&first).unwrap();

    for text in ["1", "2"] {
        assert!(!driver.redo().unwrap().can_be_taken_back());
        check_files(&fixture, &[("a", text)]);
    }
    assert_eq!(driver.redo().unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_redo_brings_back_what_a_forced_undo_overwrote_with_its_api_key() {
    let fixture = Fixture::new(&[("a", "0")]);
    fixture.record(&[Shell("make", &[Put("a", "1")])]);
    fixture.put("a", API_KEY);
    on(&fixture).forced().undo();
    check_files(&fixture, &[("a", "0")]);

    let store = runpen_store::Store::open(&fixture.machine.store).unwrap();
    let run = store.open_run(&store.run_ids().unwrap()[0]).unwrap();
    assert!(!run.objects.contains(runpen_store::Hash::of(API_KEY.as_bytes())));
    on(&fixture).redo().unwrap();
    check_files(&fixture, &[("a", API_KEY)]);
}

#[test]
fn an_edit_after_the_undo_is_a_conflict_and_survives_a_forced_redo() {
    let fixture = Fixture::new(&[("a", "0")]);
    fixture.record(&[Shell("make", &[Put("a", "1")])]);
    on(&fixture).undo();
    fixture.put("a", "mine");

    assert_eq!(on(&fixture).redo().unwrap().conflicts, ["a"]);
    assert!(on(&fixture).forced().redo().unwrap().can_be_taken_back());
    check_files(&fixture, &[("a", "1")]);
    on(&fixture).redo().unwrap();
    check_files(&fixture, &[("a", "mine")]);
}

#[test]
fn a_folder_called_objects_is_redone_whatever_the_project_is_called() {
    let fixture = Fixture::with_project_name("game.git", &[]);
    let files = [("objects/a.py", "1"), ("src/objects/a.py", "1"), ("wiki.git/objects/a", "1")];
    fixture.record(&[Shell("make", &files.map(|(path, text)| Put(path, text)))]);
    on(&fixture).undo();
    check_files(&fixture, &[]);
    on(&fixture).redo().unwrap();
    check_files(&fixture, &files);
}

#[test]
fn a_redo_removes_no_git_object() {
    // The second is the git folder of a linked worktree, which is a root of its own.
    for git_folder in [".git", "../bare"] {
        let fixture = Fixture::new(&[]);
        let [object, branch] =
            ["objects/aa/aa", "refs/heads/objects/x"].map(|path| format!("{git_folder}/{path}"));
        fixture.put(&object, "object");
        fixture.put(&branch, "aaaa\n");
        let run = fixture.start_with(|launch| {
            if git_folder != ".git" {
                let path = fixture.project.with_file_name("bare").into();
                launch.roots.push(Root { path, kind: RootKind::Git });
            }
        });
        run.play(&[Shell("git gc", &[Remove(&object), Remove(&branch)])]).finish();

        on(&fixture).undo();
        assert!(fixture.read(&branch).is_some());
        on(&fixture).redo().unwrap();
        assert!(fixture.read(&object).is_some(), "{object}");
        assert!(fixture.read(&branch).is_none(), "{branch}");
    }
}

#[test]
fn only_real_object_folders_count() {
    let cases = [
        ("objects/pack/pack-1.pack", true),
        ("lfs/objects/ab/cd/abcd", true),
        ("modules/lib/objects/ab/cd", true),
        ("modules/vendor/lib/modules/inner/objects/pack/pack-1.idx", true),
        ("modules/objects/objects/ab/cd", true),
        ("worktrees/fix/modules/lib/objects/info/alternates", true),
        ("refs/heads/objects/ab", false),
        ("logs/refs/heads/objects", false),
        ("worktrees/objects/HEAD", false),
        ("modules/objects/HEAD", false),
        ("modules/src/objects/refs/heads/main", false),
        ("modules/lib/refs/heads/objects/ab", false),
    ];
    let entry = |path: &str| Entry {
        is_uncovered: false,
        root: "/nowhere".into(),
        path: format!(".git/{path}").into(),
        from: None,
        to: None,
    };
    let submodules = [
        "modules/lib",
        "modules/vendor/lib",
        "modules/vendor/lib/modules/inner",
        "modules/objects",
        "modules/src/objects",
        "worktrees/fix/modules/lib",
    ];
    let layout = submodules
        .map(|folder| ["HEAD", "objects", "refs"].map(|name| entry(&format!("{folder}/{name}"))));
    let launch = Default::default();
    let mut folders = GitFolders::around(layout.as_flattened(), &launch);
    for (path, expected) in cases {
        let role = role_of(folders.locate(&entry(path)).unwrap().1);
        assert_eq!(role == Role::Object, expected, "{path}");
    }
}

#[test]
fn a_run_counts_as_undone_as_far_as_it_is() {
    let fixture = Fixture::new(&[]);
    let id = fixture.record(&[Shell("one", &[Put("a", "1"), Put("b", "1")])]);
    let summary = runpen_store::Summary { id: id.clone(), ..Default::default() };
    let fate = || crate::fates(&fixture.machine, [&summary]).unwrap().get(&id).copied();
    let driver = on(&fixture);
    assert_eq!(fate(), None);
    driver.undo_paths(&["a"]).unwrap();
    assert_eq!(fate(), Some(crate::Fate::PartlyUndone));
    driver.undo();
    assert_eq!(fate(), Some(crate::Fate::Undone));
    driver.redo().unwrap();
    assert_eq!(fate(), Some(crate::Fate::PartlyUndone));
    driver.redo().unwrap();
    assert_eq!(fate(), None);
}
