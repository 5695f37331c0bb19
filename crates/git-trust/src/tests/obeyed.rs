//! What the user's settings have git obey.

use std::collections::BTreeSet;

use runpen_files::Dir;

use super::host_git;
use crate::ObeyedPaths;

#[test]
fn hooks_includes_and_programs_are_found_through_every_config() {
    let top = tempfile::tempdir().unwrap();
    let home = top.path().canonicalize().unwrap();
    let dir = Dir::open(&home).unwrap();
    for (path, text) in [
        (".gitconfig", "[include]\npath = ~/main/shared\n"),
        ("main/shared", "[core]\nhooksPath = ~/main/checks\n"),
        ("main/.git/config", "[includeIf \"onbranch:never\"]\npath = ../local\n"),
        (
            "main/local",
            "[include]\npath = local\n[filter \"x\"]\nclean = python3 'clean.py' %f\n[alias]\nt = !./test\n",
        ),
        ("main/.git/worktrees/side/commondir", "../..\n"),
        ("main/.git/worktrees/side/config.worktree", "[core]\nhooksPath = scripts/hooks\n"),
        ("side/.git", "gitdir: ../main/.git/worktrees/side\n"),
        ("side/clean.py", ""),
        ("side/test", ""),
    ] {
        dir.write(path, text.as_bytes(), 0o644).unwrap();
    }

    let found = ObeyedPaths::find(&host_git(&home), &home, &home.join("side/src"));

    let expected = ObeyedPaths {
        hook_folders: BTreeSet::from([home.join("main/checks"), "scripts/hooks".into()]),
        includes: BTreeSet::from([home.join("main/shared"), home.join("main/local")]),
        programs: BTreeSet::from([home.join("side/clean.py")]),
        work_tree: home.join("side"),
    };
    assert_eq!(found, expected);
}
