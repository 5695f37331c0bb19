//! Which instructions a box gets of a home.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use runpen_files::Dir;
use runpen_guest::RunFolder;

use super::{Voucher, carry_instructions, imports_in};
use crate::{Placement, SetupContext, by_name, shipped};

const APPROVED: (&str, &str) = (
    "home/.claude.json",
    r#"{"projects": {"<TOP>/home/work/shop": {"hasClaudeMdExternalIncludesApproved": true}}}"#,
);

#[derive(Clone, Copy, PartialEq)]
enum Project {
    Untouched,
    /// Git tracks all of its files.
    Cloned,
    /// A box has been able to write it.
    Written,
}

impl Voucher for Project {
    fn vouches(&self, file: &Path, _: &Path) -> bool {
        *self != Self::Written || !file.iter().any(|part| part == "shop")
    }

    fn is_tracked(&self, _: &Path) -> bool {
        *self == Self::Cloned
    }
}

/// The project is `home/work/shop`, and a text that starts with `->` makes a link. Returns the paths in
/// the box's home of what is carried, and then how many notices there are.
fn carried(
    command: &[&str],
    project_state: Project,
    files: &[(&str, &str)],
) -> (Vec<String>, usize) {
    let folder = tempfile::tempdir().unwrap();
    let top = folder.path().canonicalize().unwrap();
    let filled = |text: &str| text.replace("<TOP>", top.to_str().unwrap());
    let dir = Dir::open(&top).unwrap();
    for (path, text) in files {
        match text.strip_prefix("->") {
            Some(target) => dir.symlink(path, filled(target).as_ref()).unwrap(),
            None => dir.write(path, filled(text).as_bytes(), 0o644).unwrap(),
        }
    }
    let (home, project) = (&top.join("home"), &top.join("home/work/shop"));
    std::fs::create_dir_all(project).unwrap();
    let folder = RunFolder::in_box();
    let context = SetupContext {
        skips_managed_settings: true,
        env: &BTreeMap::new(),
        home,
        box_home: home,
        cwd: project,
        project,
        repository: project,
        writable: &[project],
        program: Path::new(""),
        version_in_image: Some("1.0.0"),
        box_logins: Path::new(""),
        login_shell: None,
        find_program: &|_| None,
        placement: &Placement { is_boxed: true, skips_prompts: true, network: vec![], folder },
    };
    let mut agents = by_name(command[0]).into_iter().chain(shipped().iter().copied());
    let agent = agents.find(|agent| agent.name() == command[0]).unwrap();
    let args: Vec<OsString> = command[1..].iter().map(|arg| filled(arg).into()).collect();
    let mut setup = agent.set_up(&context, &args);
    let (usual_files, usual_notices) = (setup.files.len(), setup.notices.len());
    carry_instructions(agent, &context, &args, &project_state, &mut setup);
    let paths = setup.files[usual_files..].iter().map(|file| file.path.to_string_lossy());
    let mut paths: Vec<_> = paths.map(|path| path.replace(top.to_str().unwrap(), "")).collect();
    paths.sort();
    (paths, setup.missing_paths.len() + setup.notices.len() - usual_notices)
}

#[test]
fn imports_are_words_outside_code() {
    let text = "\u{feff}@a.md and **@b/c.txt**, @~/my\\ notes.md#top.\r\n`@no` me@no\n```\n@no\n```\n- @/d";
    assert_eq!(imports_in(text.as_bytes()), ["a.md", "b/c.txt", "~/my notes.md", "/d"]);
}

#[test]
fn the_users_imports_and_the_folders_above_the_project_come_along() {
    let files = [
        ("home/.claude/CLAUDE.md", "->../dotfiles/claude.md"),
        ("home/dotfiles/claude.md", "@style.md @~/notes/api.txt @<TOP>/srv/company.md @nobody"),
        ("home/dotfiles/style.md", "@style.md"),
        ("home/notes/api.txt", "@schema.json"),
        ("home/notes/schema.json", "{}"),
        ("home/notes/diary.md", ""),
        ("srv/company.md", ""),
        ("home/work/CLAUDE.md", ""),
        ("home/work/.claude/rules/team/tests.md", ""),
        ("AGENTS.md", ""),
    ];
    let expected = [
        ".claude/style.md",
        ".runpen-outside/AGENTS.md",
        ".runpen-outside/srv/company.md",
        "notes/api.txt",
        "notes/schema.json",
        "work/.claude/rules/team/tests.md",
        "work/CLAUDE.md",
    ];
    assert_eq!(carried(&["claude"], Project::Written, &files).0, expected);
}

#[test]
fn what_settings_and_arguments_name_comes_along() {
    let rules = [("home/rules/a.md", ""), ("home/rules/b.json", ""), ("home/rules/sub/c.md", "")];
    for (command, settings, expected) in [
        (
            &["opencode"][..],
            ("home/.config/opencode/opencode.json", r#"{"instructions": ["~/rules/*.md"]}"#),
            &["rules/a.md"][..],
        ),
        (&["aider"], ("home/.aider.conf.yml", "read: [~/rules/sub]"), &["rules/sub/c.md"]),
        (&["claude", "--system-prompt-file", "<TOP>/home/rules/a.md"], ("x", ""), &["rules/a.md"]),
        (
            &["claude"],
            ("home/.claude/settings.json", r#"{"permissions": {"deny": ["~/rules/a.md"]}}"#),
            &[],
        ),
    ] {
        let files = [&rules[..], &[settings]].concat();
        assert_eq!(carried(command, Project::Written, &files).0, expected, "{command:?}");
    }
}

#[test]
fn an_import_that_holds_a_secret_stays_out() {
    let files = [
        ("home/.claude/CLAUDE.md", "@~/.aws/credentials @~/app.ini"),
        ("home/.aws/credentials", ""),
        ("home/app.ini", "password = m4deUp7Hq2xN5vLp"),
    ];
    assert_eq!(carried(&["claude"], Project::Untouched, &files), (Vec::new(), 2));
}

#[test]
fn the_project_brings_in_only_what_the_host_vouches_for() {
    let targets = [("home/mine.md", ""), ("home/.claude/shop.md", ""), ("home/.npmrc", "a=b")];
    let import = ("home/work/shop/CLAUDE.md", "@~/mine.md");
    let link = ("home/work/shop/CLAUDE.md", "->../../mine.md");
    let cases: [(&[_], Project, &[&str]); 8] = [
        (&[import, APPROVED], Project::Cloned, &["mine.md"]),
        (&[import], Project::Untouched, &[]),
        (&[import, APPROVED], Project::Written, &[]),
        (&[("home/work/shop/CLAUDE.md", "@~/.npmrc"), APPROVED], Project::Untouched, &[]),
        (
            &[("home/work/shop/CLAUDE.md", "@~/.claude/shop.md")],
            Project::Written,
            &[".claude/shop.md"],
        ),
        (&[link], Project::Untouched, &["mine.md"]),
        (&[link], Project::Cloned, &[]),
        (&[link], Project::Written, &[]),
    ];
    for (files, project, expected) in cases {
        let (paths, notices) = carried(&["claude"], project, &[&targets, files].concat());
        assert_eq!(paths, expected, "{files:?}");
        assert_eq!(notices, 1 - expected.len(), "{files:?}");
    }
}
