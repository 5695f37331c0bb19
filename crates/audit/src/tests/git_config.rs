//! Which changes to a config are reverted.

use super::driver::{NOTHING, World};
use crate::{Cleanup, Evidence, OtherBoxes};

const UNCHECKED: &str = "the run changed what git runs on this machine: /top/project/.git/config; read them before you use git there";

/// Runs `script` as the box would, and returns the audit's findings.
fn audit(world: &World, script: &str) -> Vec<String> {
    let task = world.baseline();
    world.sh(script);
    world.audit(&world.scratch(), task, None)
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
        let start = format!("held back, since git would obey it on your machine: `{key}`;");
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
            "held back, since git would obey it on your machine: `core.pager`; to accept it: `git config --file /top/project/.git/config core.pager 'less -R'`"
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

#[test]
fn the_command_in_the_warning_accepts_every_value_and_a_removal() {
    for (before, in_box) in [
        ("git config x.y mine", "git config --add x.y 'a b'; git config --add x.y c"),
        ("git config core.hooksPath checks", "git config --unset core.hooksPath"),
    ] {
        let world = World::with_repository(before);
        let settings = || world.sh("git config --list | sort");
        let users_settings = settings();
        let task = world.baseline();
        world.sh(in_box);
        let boxs_settings = settings();

        let findings = world.audit(&world.scratch(), task, None);

        assert_eq!(settings(), users_settings);
        let command = findings[0].split('`').nth(3).unwrap();
        world.sh(&command.replace("/top", world.top.to_str().unwrap()));
        assert_eq!(settings(), boxs_settings);
    }
}

#[test]
fn a_setting_of_a_box_that_was_at_work_is_never_taken_for_the_users() {
    /// Run A sets the pager, and then run B starts. `in_b` runs just before B ends.
    #[track_caller]
    fn check(has_a_ended: bool, in_b: &str, expected_pager: &str) {
        let world = World::with_repository("git config core.pager mine");
        let [a, b] = [world.scratch(), world.scratch()];
        world.write_list(&a, "a", vec![world.baseline()]);
        world.sh("git config core.pager from-a");
        let Cleanup::AuditRoots(mut baseline) = world.baseline() else { panic!() };
        let mut other_boxes = OtherBoxes::default();
        other_boxes.look(world.machine());
        other_boxes.note_in(&mut baseline);
        assert!(baseline.is_shared());
        if has_a_ended {
            world.finish(&a, &Evidence::default());
        }
        world.sh(in_b);
        world.audit(&b, Cleanup::AuditRoots(baseline), None);
        assert_eq!(world.sh("git config core.pager"), expected_pager);
    }
    check(true, "git config core.pager from-a", "mine");
    check(true, "git config core.pager from-b", "mine");
    check(false, "git config core.pager from-b", "mine");
    // A is still to be audited, and will say so itself.
    check(false, "", "from-a");
}
