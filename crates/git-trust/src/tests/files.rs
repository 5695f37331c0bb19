//! The verdicts on files, and how git folders are recognised.

use std::path::Path;

use crate::{ContentRule, FileKind, harmless_dot_git_target, innermost_git_folder, is_git_folder};

#[test]
fn every_file_of_gits_manual_has_its_verdict() {
    let table = include_str!("layout_files.txt").lines().filter(|line| !line.starts_with('#'));
    let rows: Vec<_> = table.filter_map(|line| line.split_once(' ')).collect();
    assert!(rows.len() > 40);
    for (verdict, path) in rows {
        assert_eq!(format!("{:?}", FileKind::of(path.as_ref())), verdict, "{path}");
    }
}

#[test]
fn some_files_are_harmless_only_as_git_writes_them() {
    let check = |rule: ContentRule, harmless: &[&str], others: &[&str]| {
        let accepts = |text: &str| rule.accepts(text.as_bytes(), Path::new(".git/worktrees/side"));
        assert!(harmless.iter().all(|text| accepts(text)), "{rule:?}");
        assert_eq!(others.iter().find(|text| accepts(text)), None);
    };
    check(
        ContentRule::TodoList,
        &["", "pick 1a2b exec it\n\n# exec x\n; comment\nf 3c4d fix\n"],
        &["exec x", "pick 1a2b\n\t x touch y\n", "newcommand x"],
    );
    check(ContentRule::Strategy, &["ort\n"], &["a/../evil\n", "ort\nevil"]);
    check(
        ContentRule::SequencerOptions,
        &["[options]\n\tstrategy = ort\n\tstrategy-option = theirs\n\tmainline = 1\n"],
        &[
            "[options]\n\tStrategy = mine\n",
            "[options] strategy = mine",
            "[options]\nstrategy=mine",
        ],
    );
    check(
        ContentRule::ApplyOptions,
        &["\n", " '-p2' '--whitespace=fix'\n"],
        &[" '--unsafe-paths'", " '-p1' '--directory=/home'"],
    );
    check(
        ContentRule::PlainWords,
        &[" 'src/a.rs'\n", "-SABCD\n", "fix/#12-grün\n"],
        &["$(touch x)", "a; b"],
    );
    check(ContentRule::CommonDir, &["../..\n"], &["../../../elsewhere\n"]);
    assert!(!ContentRule::CommonDir.accepts(b"../..\n", Path::new("a/b/.git")));
}

#[test]
fn an_index_is_harmless_only_if_its_paths_stay_in_the_work_tree() {
    let accepts = |path: &str| {
        let mut index =
            [b"DIRC\0\0\0\x02\0\0\0\x01", &[1; 60][..], &[0, path.len() as u8]].concat();
        index.extend(path.bytes().chain([0; 28]));
        ContentRule::Index.accepts(&index, Path::new(".git"))
    };
    for path in ["src/a.rs", ".gitignore", "a..b", "sparse/", ""] {
        assert!(accepts(path), "{path}");
    }
    for path in ["../x", "a/../../x", "/etc/x", ".git/hooks/x", "sub/.GIT/config"] {
        assert!(!accepts(path), "{path}");
    }
    assert!(!ContentRule::Index.accepts(b"DIRC\0\0\0\x02\0\0\0\x01cut", Path::new(".git")));
}

#[test]
fn a_file_belongs_to_the_innermost_git_folder() {
    let repositories = ["data", ".git/modules/tools/hooks", ".git/refs/heads/odd"];
    let is_one = |folder: &Path| {
        is_git_folder(folder, |_| repositories.iter().any(|known| folder == Path::new(known)))
    };
    for (path, expected) in [
        ("src/config", None),
        ("data/config", Some("data")),
        ("lib/.git/config", Some("lib/.git")),
        (".git/modules/tools/hooks/HEAD", Some(".git/modules/tools/hooks")),
        (".git/refs/heads/odd/HEAD", Some(".git")),
    ] {
        assert_eq!(innermost_git_folder(path.as_ref(), is_one), expected.map(Path::new), "{path}");
    }
}

#[test]
fn a_dot_git_file_is_harmless_only_if_it_leads_to_a_folder_that_is_judged() {
    let top = tempfile::tempdir().unwrap();
    let project = top.path().canonicalize().unwrap();
    std::os::unix::fs::symlink(".", project.join("link")).unwrap();
    let target = |content: &str| {
        harmless_dot_git_target(&project.join("lib/.git"), content.as_bytes(), &[&project])
    };
    assert_eq!(target("gitdir: ../.git/modules/lib\n"), Some(project.join(".git/modules/lib")));
    assert_eq!(
        target(&format!("gitdir: {}/store\r\n", project.display())),
        Some(project.join("store"))
    );
    for content in
        ["gitdir: ../../other", "gitdir: ../link/store", "gitdir: ../.git/objects/ab", "x"]
    {
        assert_eq!(target(content), None, "{content}");
    }
}
