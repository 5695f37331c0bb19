//! The warning of changed files that the host may run.

use runpen_store::{Root, RootKind};

use super::driver::{NOTHING, World, wait_for_file_clock};
use crate::{AutorunBaseline, Cleanup, Evidence};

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
    let baselines = [(); 2].map(|()| AutorunBaseline::take(&world.roots()));
    let timeline = world.record(in_box);
    let expected = if expected.is_empty() { vec![] } else { vec![warning(&expected.join(", "))] };
    for (baseline, timeline) in baselines.into_iter().zip([Some(&timeline), None]) {
        let findings =
            world.audit(&world.scratch(), Cleanup::WarnOfAutorunFiles(baseline), timeline);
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
    check("", "rm -rf .git; echo 'gitdir: elsewhere' > .git", &[".git"]);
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
    check("", "mkdir -p a/b/.husky; echo a > a/b/.husky/pre-push", &["a/b/.husky/pre-push"]);
}

#[test]
fn a_folder_that_no_checkpoint_covers_is_searched_by_time() {
    let ignored = "printf 'target\\nnode_modules\\n' > .gitignore
        mkdir -p target/old node_modules/lib; echo a > target/old/.envrc";
    let clone = "git init -q target/lib; cd target/lib; mkdir -p .git/hooks";
    check(ignored, "echo a > target/program", &[]);
    check(ignored, "echo a > target/.envrc", &["target/.envrc"]);
    check(
        ignored,
        "echo b > target/old/.envrc; touch -t 200001010000 target/old/.envrc",
        &["target/old/.envrc"],
    );
    check(ignored, "echo a > node_modules/lib/.envrc", &[]);
    check(ignored, clone, &[]);
    check(ignored, &format!("{clone}; git config core.pager most"), &["target/lib/.git/config"]);
    check(
        ignored,
        &format!("{clone}; echo a > .git/hooks/pre-push"),
        &["target/lib/.git/hooks/pre-push"],
    );
}

#[test]
fn only_the_folders_said_to_be_left_out_are_searched() {
    let world = World::new();
    let scratch = world.scratch();
    let task = Cleanup::WarnOfAutorunFiles(AutorunBaseline::take(&world.roots()));
    world.write_list(&scratch, "r1", vec![task]);
    world.sh("mkdir a b; echo a > a/.envrc; echo b > b/.envrc");
    let evidence = Evidence { left_out: Some(vec!["b".into()]), ..Evidence::default() };
    assert_eq!(world.finish(&scratch, &evidence), [warning("b/.envrc")]);
}

#[test]
fn a_further_root_counts_only_if_the_box_can_write_its_files() {
    let audit = |kind| {
        let world = World::new();
        let mut roots = world.roots();
        roots.push(Root { path: world.top.join("other").into(), kind });
        let task = Cleanup::WarnOfAutorunFiles(AutorunBaseline::take(&roots));
        world.put("other/.envrc", "a");
        world.audit(&world.scratch(), task, None)
    };
    assert_eq!(audit(RootKind::Added), [warning("/top/other/.envrc")]);
    assert_eq!(audit(RootKind::ReadOnly), NOTHING);
}
