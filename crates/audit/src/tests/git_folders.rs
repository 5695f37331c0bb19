//! Hooks, deleted repositories, and repositories inside the project.

use std::path::PathBuf;

use runpen_host::Scratch;
use runpen_sandbox::MountSource;
use runpen_store::{Root, RootKind};

use super::driver::{NOTHING, World};
use crate::{Cleanup, GitBaseline, copy_hooks_for_box};

const USERS_HOOK: &str = "mkdir -p .git/hooks; echo mine > .git/hooks/pre-push";

/// Copies the hooks of `roots`. Returns the mount point and the source of each copy.
fn mount_hooks(roots: &[Root], scratch: &Scratch) -> Vec<(PathBuf, PathBuf)> {
    let mounts =
        copy_hooks_for_box(roots.iter().map(|root| (root, root.path.path())), scratch).unwrap();
    let paths = mounts.into_iter().map(|mount| match mount.source {
        MountSource::Writable(copy) => (mount.at, copy),
        source => panic!("hooks are mounted as {source:?}"),
    });
    paths.collect()
}

/// Records a run of `script`, and returns the audit's findings.
fn audit(world: &World, script: &str) -> Vec<String> {
    let baselines = GitBaseline::of_roots(&world.roots());
    let timeline = world.record(script);
    world.audit(&world.scratch(), Cleanup::HoldBackGitChanges(baselines), Some(&timeline))
}

fn left_in_place(path: &str) -> String {
    format!(
        "the run changed what git runs on this machine: /top/project/{path}; read them before you use git there"
    )
}

#[test]
fn a_new_or_changed_hook_is_held_back() {
    /// `script` runs in the box's copy of the hooks.
    #[track_caller]
    fn check(script: &str, held_hook: Option<&str>) {
        let world = World::with_repository(USERS_HOOK);
        let scratch = world.scratch();
        let [(at, copy)] = &mount_hooks(&world.roots(), &scratch)[..] else { panic!() };
        assert_eq!(*at, world.fixture.project.join(".git/hooks"));
        let task = Cleanup::HoldBackGitChanges(GitBaseline::of_roots(&world.roots()));
        let list_users_hooks = "ls -l .git/hooks; cat .git/hooks/pre-push";
        let users_hooks = world.sh(list_users_hooks);
        world.sh_in(copy, script);

        let findings = world.audit(&scratch, task, None);

        assert_eq!(world.sh(list_users_hooks), users_hooks);
        let Some(hook) = held_hook else { return assert_eq!(findings, NOTHING) };
        let kept = format!("state/held/r1/git-0/hooks/{hook}");
        assert_eq!(
            findings,
            [format!(
                "held back, since git would run them on your machine: .git/hooks/{hook}; to accept one: `cp -P /top/{kept} /top/project/.git/hooks/{hook}`"
            )]
        );
        assert!(world.top.join(kept).symlink_metadata().is_ok());
    }
    check("", None);
    check("rm pre-push", None);
    check("echo new > post-merge.sample", None);
    check("echo new > pre-commit", Some("pre-commit"));
    check("echo changed > pre-push", Some("pre-push"));
    check("chmod +x pre-push", Some("pre-push"));
    check("ln -s ../../scripts/lint pre-commit", Some("pre-commit"));
}

#[test]
fn each_root_has_hooks_of_its_own() {
    let world = World::new();
    world.sh("git init -q --bare ../bare; mkdir -p ../bare/hooks");
    let mut roots = world.roots();
    roots.push(Root { path: world.top.join("bare").into(), kind: RootKind::Git });
    let scratch = world.scratch();
    let [(at, copy)] = &mount_hooks(&roots, &scratch)[..] else { panic!() };
    assert_eq!(*at, world.top.join("bare/hooks"));
    let task = Cleanup::HoldBackGitChanges(GitBaseline::of_roots(&roots));
    world.put(copy.join("update"), "new");

    assert_eq!(
        world.audit(&scratch, task, None),
        [
            "held back, since git would run them on your machine: hooks/update; to accept one: `cp -P /top/state/held/r1/git-1/hooks/update /top/bare/hooks/update`"
        ]
    );
}

#[test]
fn what_cannot_be_held_back_is_named() {
    for (before, in_box, path) in [
        (
            "rm -rf .git/hooks",
            "mkdir .git/hooks; echo new > .git/hooks/pre-push",
            ".git/hooks/pre-push",
        ),
        ("", "echo ../elsewhere > .git/commondir", ".git/commondir"),
        (
            "git worktree add -q ../side",
            "echo ../../../elsewhere > .git/worktrees/side/commondir",
            ".git/worktrees/side/commondir",
        ),
        (
            "mkdir -p .git/hooks; echo old > lint; ln -s ../../lint .git/hooks/pre-commit",
            "echo new > lint",
            "lint",
        ),
    ] {
        assert_eq!(audit(&World::with_repository(before), in_box), [left_in_place(path)]);
    }
}

#[test]
fn everyday_work_with_git_gives_no_finding() {
    let script = "git switch -q -c topic; echo a > a; git add a; git commit -q -m a; git tag v1
        git remote add origin https://example.test/a.git; git worktree add -q ../side";
    assert_eq!(audit(&World::with_repository(USERS_HOOK), script), NOTHING);
}

#[test]
fn a_deleted_repository_is_reported() {
    assert_eq!(
        audit(&World::with_repository(""), "rm -rf .git"),
        [
            "the run deleted the repository `/top/project/.git`; `runpen undo` brings back one that was recorded"
        ]
    );
    assert_eq!(audit(&World::new(), "echo a > a"), NOTHING);
}

#[test]
fn a_worktree_that_went_with_the_boxs_tmp_is_reported() {
    let script = "git worktree add -q ../side
        echo /tmp/runpen-test-no-such-worktree/.git > .git/worktrees/side/gitdir";
    assert_eq!(
        audit(&World::with_repository(""), script),
        [
            "the worktree `/tmp/runpen-test-no-such-worktree` is gone, as all in the box's /tmp is; its commits are kept, and `git worktree prune` frees its branch"
        ]
    );
}

#[test]
fn a_nested_repository_is_compared_with_the_first_checkpoint() {
    let nested = format!("git init -q lib; cd lib; git config core.pager less; {USERS_HOOK}");
    let check = |before: &str, in_box: &str, expected: &[String], pager: &str| {
        let world = World::with_repository(before);
        assert_eq!(audit(&world, in_box), expected, "{in_box}");
        assert_eq!(world.sh("git -C lib config core.pager || true"), pager, "{in_box}");
    };
    let pager_held = ["held back, since git could run it on your machine: `core.pager`; to accept it: `git config --file /top/project/lib/.git/config core.pager most`".to_owned()];

    check(&nested, "git -C lib commit -q --allow-empty -m a", &[], "less");
    check(&nested, "git -C lib config core.pager most", &pager_held, "less");
    check("", "git init -q lib", &[], "");
    check("", "git init -q lib; git -C lib config core.pager most", &pager_held, "");
    for hook in ["lib/.git/hooks/pre-push", "lib/.git/hooks/pre-commit"] {
        check(&nested, &format!("echo new > {hook}"), &[left_in_place(hook)], "less");
    }
}
