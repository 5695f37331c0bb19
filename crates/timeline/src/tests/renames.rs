//! Which files a diff takes for renamed, and that git can apply its patches.

use std::process::Command;

use runpen_host::Silent;

use super::fixture::Act::{Put, Remove, Shell};
use super::fixture::Fixture;
use crate::{Diff, FileDiff, runs};

const TEXT: &str = "one\ntwo\nthree\nfour\n";

/// The project goes from the files `before` to the files `after`.
#[track_caller]
fn check(before: &[(&str, &str)], after: &[(&str, &str)], expected: &[&str]) {
    let fixture = Fixture::new(before);
    let removals = before.iter().map(|(path, _)| Remove(path));
    let acts: Vec<_> = removals.chain(after.iter().map(|(path, text)| Put(path, text))).collect();
    let run = runs::open(&fixture.machine, &fixture.record(&[Shell("mv", &acts)])).unwrap();
    let mut diff = Diff::of_run(&fixture.machine, &run, None, &Silent).unwrap();
    diff.join_renames().unwrap();
    let describe = |file: &FileDiff| match &file.rename {
        Some(rename) => {
            format!("{} {}% {}", rename.from.display(), rename.similarity, rename.to.display())
        }
        None => format!("{} {}", file.kind.word(), file.change.path.display()),
    };
    assert_eq!(Vec::from_iter(diff.files.iter().map(describe)), expected);

    diff.put_deletions_first();
    let patch: Vec<_> = diff.files.iter().flat_map(|file| diff.patch(file).unwrap().text).collect();
    let other = Fixture::new(before);
    std::fs::write(other.project.join("../patch"), patch).unwrap();
    let mut git = Command::new("git");
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    let applied = git.args(["apply", "../patch"]).current_dir(&other.project).output().unwrap();
    assert!(applied.status.success(), "{applied:?}");
    for (path, _) in before.iter().chain(after) {
        assert_eq!(other.read(path), fixture.read(path), "{path}");
    }
}

#[test]
fn a_file_is_renamed_if_half_of_it_stays() {
    check(&[("a b", TEXT)], &[("sub/é", TEXT)], &["a b 100% sub/é"]);
    check(&[("a", TEXT)], &[("b", "one\ntwo\nthree\n4\n")], &["a 73% b"]);
    check(&[("a", TEXT)], &[("b", "one\n2\n3\n4\n5\n6\n7\n")], &["deleted a", "added b"]);
    check(&[("a", "\0binary")], &[("b", "\0binary")], &["a 100% b"]);
}

#[test]
fn each_file_pairs_with_its_best_match() {
    let twins = [("old/x", TEXT), ("old/y", TEXT)];
    check(&twins, &[("a/y", TEXT), ("b/x", TEXT)], &["old/y 100% a/y", "old/x 100% b/x"]);
    let twins = [("old/a/LICENSE", TEXT), ("old/b/LICENSE", TEXT)];
    let expected = ["old/b/LICENSE 100% new/b/LICENSE", "deleted old/a/LICENSE"];
    check(&twins, &[("new/b/LICENSE", TEXT)], &expected);
    let expected = ["deleted old/a/LICENSE", "old/b/LICENSE 100% old/b/COPYING"];
    check(&twins, &[("old/b/COPYING", TEXT)], &expected);
    let copies = [("far", "one\ntwo\nthree\n"), ("near", "one\ntwo\nthree\nfour\n5\n")];
    check(&[("a", TEXT)], &copies, &["added far", "a 90% near"]);
}

#[test]
fn equal_and_empty_files_follow_their_folder() {
    let before = [("a/L", TEXT), ("a/u", "a"), ("b/L", TEXT), ("b/sub/init", ""), ("b/u", "b")];
    let after = [("y/L", TEXT), ("y/sub/init", ""), ("y/u", "b"), ("z/L", TEXT), ("z/u", "a")];
    let moves_of_b = ["b/L 100% y/L", "b/sub/init 100% y/sub/init", "b/u 100% y/u"];
    check(&before, &after, &[&moves_of_b[..], &["a/L 100% z/L", "a/u 100% z/u"]].concat());
    check(&before, &after[..3], &[&["deleted a/L", "deleted a/u"], &moves_of_b[..]].concat());
}

#[test]
fn empty_files_and_a_file_that_became_a_folder_are_not_renamed() {
    check(&[("a", "")], &[("b", "")], &["deleted a", "added b"]);
    check(&[("a", TEXT)], &[("a/mod", TEXT)], &["deleted a", "added a/mod"]);
    check(&[("a", TEXT)], &[("a/new", "new\n"), ("b", TEXT)], &["added a/new", "a 100% b"]);
}

#[test]
fn why_does_not_pair_the_users_deletion_with_the_runs_addition() {
    let fixture = Fixture::new(&[("old", TEXT)]);
    fixture.record(&[Shell("write", &[Put("new", TEXT)]), Remove("old")]);
    let project = &fixture.project;
    let changes = crate::attribute(&fixture.machine, project, project, &[]).unwrap();
    let found = changes.iter().map(|change| (change.step, change.author, change.rename.is_some()));
    assert_eq!(
        Vec::from_iter(found),
        [(1, crate::Author::Outside, false), (1, crate::Author::Run, false)]
    );
}

#[test]
fn why_names_the_other_path_of_a_moved_file() {
    let fixture = Fixture::new(&[("old", TEXT), ("gone", "other\n")]);
    fixture.record(&[Shell("mv", &[Remove("old"), Put("new", TEXT), Remove("gone")])]);
    let moved = Some(("old".into(), "new".into()));
    for (path, expected) in [("old", &moved), ("new", &moved), ("gone", &None)] {
        let project = &fixture.project;
        let changes =
            crate::attribute(&fixture.machine, project, &project.join(path), &[]).unwrap();
        let renames =
            changes.into_iter().map(|change| change.rename.map(|rename| (rename.from, rename.to)));
        assert_eq!(Vec::from_iter(renames), std::slice::from_ref(expected), "{path}");
    }
}
