//! The warning of changed files that the host may run.

use runpen_store::{Root, RootKind};

use super::driver::{NOTHING, World, wait_for_file_clock};
use crate::{Cleanup, Evidence, RootsBaseline, warn_of_restored_files};

fn warning(paths: &str) -> String {
    format!(
        "the run changed files that your shell, editor, git or agent may run on this machine: {paths}; read them before you go on"
    )
}

/// Checks that the audit names just the paths in `expected`, whether or not the run has a record.
#[track_caller]
fn check(before: &str, in_box: &str, expected: &[&str]) {
    let world = World::with_repository(before);
    wait_for_file_clock();
    let patterns = ["/deploy/*.sh".to_owned(), "Justfile".to_owned()];
    let baselines =
        [(); 2].map(|()| RootsBaseline::take(world.machine(), &world.roots(), &patterns));
    let timeline = world.record(in_box);
    let expected = if expected.is_empty() { vec![] } else { vec![warning(&expected.join(", "))] };
    for (baseline, timeline) in baselines.into_iter().zip([Some(&timeline), None]) {
        let findings =
            world.audit(&world.scratch(), Cleanup::AuditRoots(baseline.into()), timeline);
        assert_eq!(findings, expected, "with a record: {}", timeline.is_some());
    }
}

#[test]
fn a_new_or_changed_file_is_named() {
    check("", "echo a > .envrc", &[".envrc"]);
    check("echo a > .envrc", "echo b > .envrc", &[".envrc"]);
    check("echo a > .envrc", "chmod +x .envrc", &[".envrc"]);
    check("", "mkdir .husky; echo a > .husky/pre-commit", &[".husky/pre-commit"]);
    check("", "echo {} > .mcp.json; echo {} > opencode.json", &[".mcp.json", "opencode.json"]);
    for path in [
        ".cargo/config.toml",
        ".config/mise/config.toml",
        ".nvim.lua",
        ".yarnrc.yml",
        "app.code-workspace",
        "lefthook-local.yml",
        "lefthook.yaml",
        "mise.local.toml",
        "mise/config.dev.toml",
    ] {
        let script = format!(
            "for file in {path} web/{path}; do mkdir -p $(dirname $file); touch $file; done"
        );
        check("", &script, &[path, &format!("web/{path}")]);
    }
}

#[test]
fn a_dot_git_file_in_place_of_the_repository_is_named() {
    let world = World::new();
    let task = world.baseline();
    world.sh("echo 'gitdir: elsewhere' > .git");
    assert_eq!(world.audit(&world.scratch(), task, None), [warning(".git")]);
}

#[test]
fn the_users_patterns_count_too() {
    let script =
        "mkdir -p deploy web/deploy; touch deploy/up.sh deploy/notes web/deploy/up.sh web/Justfile";
    check("", script, &["deploy/up.sh", "web/Justfile"]);
    check(script, "touch main.rs", &[]);
}

#[test]
fn what_the_users_git_settings_name_counts_too() {
    let hooks = "git config core.hooksPath scripts/hooks";
    let hook = "mkdir -p scripts/hooks; touch scripts/hooks/pre-commit scripts/build";
    check(hooks, hook, &["scripts/hooks/pre-commit"]);
    check(hooks, &format!("mkdir tree; cd tree; {hook}"), &["tree/scripts/hooks/pre-commit"]);
    check("git config core.hooksPath .", "touch pre-push main.rs", &["pre-push"]);
    check("git config includeIf.onbranch:x.path ../shared", "touch shared", &["shared"]);
    check("touch clean; git config filter.x.clean 'sh clean'", "echo a > clean", &["clean"]);
    let global = "mkdir -p ../home/hooks; touch lint; ln -s \"$PWD/lint\" ../home/hooks/pre-push
        git config --global core.hooksPath '~/hooks'";
    check(global, "echo a > lint", &["lint"]);
}

#[test]
fn a_nested_repositorys_own_hooks_folder_counts() {
    let world = World::with_repository("git init -q lib; git -C lib config core.hooksPath checks");
    let task = world.baseline();
    let timeline = world.record("mkdir lib/checks; touch lib/checks/pre-push lib/main.rs");
    assert_eq!(
        world.audit(&world.scratch(), task, Some(&timeline)),
        [warning("lib/checks/pre-push")]
    );
}

#[test]
fn of_restored_files_only_those_that_the_host_may_run_are_named() {
    let world = World::with_repository(
        "mkdir web; touch env.sh main.rs web/.envrc mise.toml; ln -s env.sh .envrc",
    );
    let files = ["env.sh", "main.rs", "web/.envrc"].map(|path| world.fixture.project.join(path));
    let notices = runpen_host::Notices::default();
    warn_of_restored_files(world.machine(), &world.roots(), &[], &files, &notices);
    assert_eq!(notices.take(), [warning("env.sh, web/.envrc")]);
}

#[test]
fn an_ordinary_unchanged_or_deleted_file_is_not_named() {
    check("", "echo a > main.rs; mkdir .vscode; echo {} > .vscode/extensions.json", &[]);
    check("echo a > .envrc", "echo a > .envrc", &[]);
    check("echo a > .envrc", "rm .envrc", &[]);
}

#[test]
fn a_link_counts_and_so_does_its_target_in_the_project() {
    let linked_file = "echo a > env.sh; ln -s env.sh .envrc";
    let linked_folder = "mkdir editor; echo {} > editor/tasks.json; ln -s editor .vscode";
    check(linked_file, "echo a > main.rs", &[]);
    check(linked_file, "echo b > env.sh", &["env.sh"]);
    check(linked_file, "ln -sf missing .envrc", &[".envrc"]);
    check(linked_folder, "echo [] > editor/tasks.json", &["editor/tasks.json"]);
    check("", "echo a > ../outside; ln -s ../outside .envrc", &[".envrc"]);
    check("", "mkdir .husky; ln -s . .husky/loop", &[".husky/loop"]);
}

#[test]
fn a_file_in_a_subfolder_is_named() {
    let existing = "mkdir web; echo a > web/.envrc";
    check("", existing, &["web/.envrc"]);
    check(existing, "echo changed > web/.envrc", &["web/.envrc"]);
    check(existing, "echo a > web/main.rs", &[]);
    check(existing, "rm web/.envrc", &[]);
    check(existing, "ln -s ../editor web/.vscode", &["web/.vscode"]);
    check("", "mkdir -p a/b/.husky; echo a > a/b/.husky/pre-push", &["a/b/.husky/pre-push"]);
}

#[test]
fn a_folder_that_no_checkpoint_covers_is_searched_by_time() {
    let ignored = "printf 'target\\nnode_modules\\n' > .gitignore
        mkdir -p target/old node_modules/lib; echo a > target/old/.envrc";
    check(ignored, "echo a > target/program", &[]);
    check(ignored, "echo a > target/.envrc", &["target/.envrc"]);
    check(
        ignored,
        "echo b > target/old/.envrc; touch -t 200001010000 target/old/.envrc",
        &["target/old/.envrc"],
    );
    check(ignored, "echo a > node_modules/lib/.envrc", &[]);
}

#[test]
fn after_the_last_checkpoint_only_a_search_of_the_whole_root_finds_a_file() {
    let audit = |left_out: Option<&str>| {
        let world = World::new();
        let scratch = world.scratch();
        world.write_list(&scratch, "r1", vec![world.baseline()]);
        let timeline = world.record("");
        world.sh("mkdir a b; echo a > a/.envrc; echo b > b/.envrc");
        let left_out = left_out.map(|folder| vec![world.fixture.project.join(folder)]);
        world.finish(
            &scratch,
            &Evidence { timeline: Some(&timeline), left_out, ..Evidence::default() },
        )
    };
    assert_eq!(audit(Some("b")), [warning("b/.envrc")]);
    assert_eq!(audit(None), [warning("a/.envrc, b/.envrc")]);
}

#[test]
fn a_further_root_counts_only_if_the_box_can_write_its_files() {
    let audit = |kind| {
        let world = World::new();
        let mut roots = world.roots();
        roots.push(Root { path: world.top.join("other").into(), kind });
        let task = world.baseline_of(&roots);
        world.put("other/.envrc", "a");
        world.audit(&world.scratch(), task, None)
    };
    assert_eq!(audit(RootKind::Added), [warning("/top/other/.envrc")]);
    assert_eq!(audit(RootKind::ReadOnly), NOTHING);
}
