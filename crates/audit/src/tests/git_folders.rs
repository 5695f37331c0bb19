//! Hooks, deleted repositories, and repositories inside the project.

use std::path::PathBuf;

use runpen_host::Scratch;
use runpen_sandbox::MountSource;
use runpen_store::{Root, RootKind};

use super::driver::{NOTHING, World};
use crate::copy_hooks_for_box;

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
    let task = world.baseline();
    let timeline = world.record(script);
    world.audit(&world.scratch(), task, Some(&timeline))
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
        let task = world.baseline();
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
    let task = world.baseline_of(&roots);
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
        ("", "printf '1111\\t../private\\0' > .git/MERGE_RR", ".git/MERGE_RR"),
        ("", "echo /srv/objects > .git/objects/info/alternates", ".git/objects/info/alternates"),
        ("", "mkdir -p .git/remotes; echo 'URL: ./r' > .git/remotes/origin", ".git/remotes/origin"),
        ("", "ln -sf ../../../profile .git/logs/HEAD", ".git/logs/HEAD"),
        ("", "ln -f .git/config .git/COMMIT_EDITMSG", ".git/config"),
        (
            "git commit -q --allow-empty -m a",
            "GIT_SEQUENCE_EDITOR='sed -i -e 1ibreak -e 1ix\\ true' git rebase -q -i HEAD~1 2>&1",
            ".git/rebase-merge/git-rebase-todo",
        ),
        ("mkdir aa; touch aa/x; git add aa", "sed -i 's,aa/x,../x,' .git/index", ".git/index"),
        ("", "mkdir lib; echo 'gitdir: ../../other/.git' > lib/.git", "lib/.git"),
        ("", "mkdir lib; ln -s ../.git lib/.git", "lib/.git"),
        ("", "git init -q --bare data; git -C data config core.pager most", "data/config"),
        (
            "",
            "git init -q --separate-git-dir store lib; git -C lib config core.pager most",
            "store/config",
        ),
        (
            "mkdir -p data/objects data/refs; git config -f data/config core.pager most",
            "echo 'ref: refs/heads/main' > data/HEAD",
            "data/config",
        ),
    ] {
        assert_eq!(audit(&World::with_repository(before), in_box), [left_in_place(path)]);
    }
}

#[test]
fn everyday_work_with_git_gives_no_finding() {
    let conflict = "git switch -q -c other main; echo b > a; git add a; git commit -q -m b";
    for script in [
        "git tag -a v1 -m v1; git notes add -m n; echo b > a; git stash -q; git gc -q; git repack -adq",
        "git remote add origin https://example.test/a.git; git config branch.topic.remote origin",
        "git worktree add -q ../side; git worktree add -q .trees/inner; git worktree lock ../side",
        "git update-index --split-index; git update-index --index-version 4; git commit-graph write --reachable",
        "git sparse-checkout set --sparse-index src; git maintenance run --task=incremental-repack || true",
        "git bisect start topic main -- a",
        "git init -q lib; git -C lib commit -q --allow-empty -m a
            git submodule -q add https://example.test/lib.git lib; git submodule -q absorbgitdirs",
        &format!(
            "{conflict}; git config rerere.enabled true; ! git merge topic; echo c > a; git commit -qam merged"
        ),
        &format!("{conflict}; ! git rebase -X patience topic"),
        &format!("{conflict}; ! git rebase --apply topic"),
        &format!("{conflict}; ! git cherry-pick -x topic main"),
        &format!("{conflict}; ! git format-patch -1 --stdout topic | git am -3"),
    ] {
        let before = format!(
            "{USERS_HOOK}; git switch -q -c topic; echo a > a; git add a; git commit -q -m a"
        );
        assert_eq!(audit(&World::with_repository(&before), script), NOTHING, "{script}");
    }
}

#[test]
fn a_file_of_no_known_kind_is_named() {
    let findings =
        audit(&World::with_repository("touch .git/old"), "touch .git/new; mkfifo .git/refs/pipe");
    assert_eq!(
        findings,
        [
            "the run wrote files into a git folder that are not known to be data, and that a tool on this machine may obey: /top/project/.git/new, /top/project/.git/refs/pipe; read or remove them"
        ]
    );
}

#[test]
fn a_repository_that_no_checkpoint_covers_is_found_by_its_content() {
    let before = "git init -q node_modules/old; git -C node_modules/old config core.pager mine";
    let check = |in_box: &str, expected: Option<&str>| {
        let expected = expected.map(|path| format!(
            "the run changed repositories that no checkpoint covers, where git obeys these on this machine: /top/project/node_modules/{path}; read them before you use git there"
        ));
        let findings =
            audit(&World::with_repository(before), &format!("cd node_modules; {in_box}"));
        assert_eq!(findings, Vec::from_iter(expected), "{in_box}");
    };
    check("touch old/file; git init -q new", None);
    check("git init -q a/b; git -C a/b config core.pager most", Some("a/b/.git/config"));
    check("git init -q --bare a; git -C a config core.pager most", Some("a/config"));
    check(
        "mkdir -p old/.git/hooks; touch old/.git/hooks/pre-push",
        Some("old/.git/hooks/pre-push"),
    );
    let hidden = "a/objects/ab";
    check(
        &format!(
            "git init -q --bare a; git init -q {hidden}; git -C {hidden} config core.pager most"
        ),
        Some("a/objects/ab/.git/config"),
    );
}

#[test]
fn a_repository_among_a_git_folders_data_is_named() {
    for place in [".git/logs/r", ".git/objects/ab", ".git/objects/ab/r"] {
        let script = format!("git init -q --bare --template= {place}");
        let findings = audit(&World::with_repository(""), &script).concat();
        assert!(findings.contains(&format!("/top/project/{place}/config")), "{place}: {findings}");
    }
}

#[test]
fn a_deleted_config_is_reported() {
    for folder in [".git", "lib/.git"] {
        let findings =
            audit(&World::with_repository("git init -q lib"), &format!("rm {folder}/config"));
        assert!(
            findings
                .concat()
                .starts_with(&format!("the run deleted `/top/project/{folder}/config`"))
        );
    }
}

#[test]
fn a_second_checkout_of_the_projects_own_files_gives_no_finding() {
    let before = "mkdir web; echo a | tee .envrc web/.npmrc; git add .; git commit -qm files";
    let add = "git worktree add -q .trees/inner";
    assert_eq!(audit(&World::with_repository(before), add), NOTHING);
    let findings =
        audit(&World::with_repository(before), &format!("{add}; echo b > .trees/inner/.envrc"));
    assert!(findings.concat().contains(": .trees/inner/.envrc;"), "{findings:?}");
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
        echo /tmp/runpen-test-no-such/worktree/.git > .git/worktrees/side/gitdir";
    let world = World::with_repository("");
    assert_eq!(
        audit(&world, script),
        [
            "the worktree `/tmp/runpen-test-no-such/worktree` is gone, as all in the box's /tmp is; its commits are kept, and `git worktree prune` frees its branch"
        ]
    );
    assert_eq!(audit(&world, "true"), NOTHING);
}

#[test]
fn a_nested_repository_is_compared_with_the_first_checkpoint() {
    let nested = format!("git init -q lib; cd lib; git config core.pager less; {USERS_HOOK}");
    let check = |before: &str, in_box: &str, expected: &[String], pager: &str| {
        let world = World::with_repository(before);
        assert_eq!(audit(&world, in_box), expected, "{in_box}");
        assert_eq!(world.sh("git -C lib config core.pager || true"), pager, "{in_box}");
    };
    let pager_held = ["held back, since git would obey it on your machine: `core.pager`; to accept it: `git config --file /top/project/lib/.git/config core.pager most`".to_owned()];

    check(&nested, "git -C lib commit -q --allow-empty -m a", &[], "less");
    check(&nested, "git -C lib config core.pager most", &pager_held, "less");
    check("git init -q old; git -C old config core.pager less", "mv old lib", &[], "less");
    check("", "git init -q lib", &[], "");
    check("", "git init -q lib; git -C lib config core.pager most", &pager_held, "");
    for hook in ["lib/.git/hooks/pre-push", "lib/.git/hooks/pre-commit"] {
        check(&nested, &format!("echo new > {hook}"), &[left_in_place(hook)], "less");
    }
}
