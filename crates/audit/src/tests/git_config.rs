//! Which git settings are harmless, and which changes to a config are reverted.

use super::driver::{NOTHING, World};
use crate::git_config::is_harmless;
use crate::{Cleanup, GitBaseline};

const UNCHECKED: &str = "the run changed what git runs on this machine: /top/project/.git/config; read them before you use git there";

/// Runs `script` as the box would, and returns the audit's findings.
fn audit(world: &World, script: &str) -> Vec<String> {
    let baselines = GitBaseline::of_roots(&world.roots());
    world.sh(script);
    world.audit(&world.scratch(), Cleanup::HoldBackGitChanges(baselines), None)
}

#[test]
fn a_setting_is_harmless_only_if_it_is_listed_and_names_no_helper() {
    let check = |key: &str, values: &[&str], expected: bool| {
        let values: Vec<_> = values.iter().map(|value| value.to_string()).collect();
        assert_eq!(is_harmless(key, &values), expected, "{key} = {values:?}");
    };
    for (key, value) in [
        ("user.name", "Ada"),
        ("branch.main.remote", "origin"),
        ("branch.release/1.2.merge", "refs/heads/release/1.2"),
        ("remote.origin.url", "https://example.test/a.git"),
        ("remote.origin.url", "git@example.test:a.git"),
        ("remote.origin.url", "ssh://[2001:db8::1]/a.git"),
        ("submodule.lib.active", "true"),
        ("core.filemode", "false"),
        ("diff.algorithm", "histogram"),
    ] {
        check(key, &[value], true);
    }
    for (key, value) in [
        ("alias.st", "status"),
        ("core.pager", "less"),
        ("core.hookspath", ".husky"),
        ("core.fsmonitor", "watcher"),
        ("core.sshcommand", "ssh"),
        ("core.worktree", "/elsewhere"),
        ("credential.helper", "store"),
        ("diff.external", "difft"),
        ("filter.lfs.smudge", "git-lfs smudge"),
        ("include.path", "more"),
        ("remote.origin.uploadpack", "pack"),
        ("submodule.lib.update", "!make"),
        ("remote.origin.url", "hg::place"),
        ("remote.origin.url", "ext::tunnel ssh://example.test"),
        ("branch.main.remote", "hg::place"),
        ("future.setting", "true"),
    ] {
        check(key, &[value], false);
    }
    check("remote.origin.url", &["hg::place", "https://example.test/a.git"], false);
}

#[test]
fn only_a_changed_setting_that_could_run_something_is_reverted() {
    /// `values` are those of `key` after the audit.
    #[track_caller]
    fn check(before: &str, in_box: &str, key: &str, values: &[&str], is_held_back: bool) {
        let world = World::with_repository(before);
        let findings = audit(&world, in_box);
        let listed = world.sh(&format!("git config --get-all {key} || true"));
        assert_eq!(Vec::from_iter(listed.lines()), values);
        assert_eq!(findings.len(), usize::from(is_held_back), "{findings:?}");
        let start = format!("held back, since git could run it on your machine: `{key}`;");
        assert!(findings.iter().all(|finding| finding.starts_with(&start)), "{findings:?}");
    }
    let less = "git config core.pager less";
    let most = "git config core.pager most";
    check("", "git config user.name Bo", "user.name", &["Bo"], false);
    check("", most, "core.pager", &[], true);
    check(less, most, "core.pager", &["less"], true);
    check(less, "git config user.name Bo", "core.pager", &["less"], false);
    check(less, "git config --unset core.pager", "core.pager", &[], false);
    check("", "git config remote.origin.url hg::place", "remote.origin.url", &[], true);
    check(
        "git config --add include.path a; git config --add include.path b",
        "git config --add include.path c",
        "include.path",
        &["a", "b"],
        true,
    );
}

#[test]
fn reverting_one_setting_keeps_the_rest_of_the_file_and_its_mode() {
    let world = World::with_repository("echo '# mine' >> .git/config; chmod 640 .git/config");
    let findings = audit(&world, "git config user.name Bo; git config core.pager 'less -R'");
    assert_eq!(
        findings,
        [
            "held back, since git could run it on your machine: `core.pager`; to accept it: `git config --file /top/project/.git/config core.pager 'less -R'`"
        ]
    );
    assert_eq!(world.sh("git config user.name; grep mine .git/config"), "Bo\n# mine");
    assert!(world.sh("ls -l .git/config").starts_with("-rw-r-----"));
}

#[test]
fn the_configs_of_submodules_and_worktrees_are_audited_too() {
    for (before, config) in [
        ("", ".git/config.worktree"),
        ("git init -q --bare .git/modules/vendor/lib", ".git/modules/vendor/lib/config"),
        ("git worktree add -q ../side", ".git/worktrees/side/config.worktree"),
    ] {
        let world = World::with_repository(before);
        let findings = audit(&world, &format!("git config --file {config} core.pager most"));
        assert_eq!(findings.len(), 1, "{config}: {findings:?}");
        assert!(findings[0].ends_with(&format!("/top/project/{config} core.pager most`")));
        assert!(!world.fixture.read(config).unwrap().contains("most"), "{config}");
    }
}

#[test]
fn a_config_that_cannot_be_checked_is_named() {
    for script in [
        "echo '[broken' >> .git/config",
        "mv .git/config ../config; ln -s ../../config .git/config",
    ] {
        assert_eq!(audit(&World::with_repository(""), script), [UNCHECKED], "{script}");
    }
}

#[test]
fn a_project_that_becomes_a_repository_gives_no_finding() {
    assert_eq!(audit(&World::new(), "git init -q"), NOTHING);
}
