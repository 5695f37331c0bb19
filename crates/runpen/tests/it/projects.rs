//! Which folder is the project, and git in it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use runpen_testkit::World;
use serde_json::json;

use crate::{RUNPEN, pick, world};

const REPOSITORY: &str =
    "git init -q; mkdir sub; echo a > sub/a; echo top > top; git add -A; git commit -qm start";
const COMMIT: &str = "cat ../top; echo b >> a; git commit -qam change; git log -1 --format=%ae";

#[test]
fn from_a_subfolder_the_agent_has_the_repository_and_the_users_identity() {
    let world = world();
    world.sh(REPOSITORY);
    world.write("~/work.inc", "[user]\nemail = work@example.com\n[http]\nextraHeader = SECRET\n");
    world.sh("git config --global includeIf.gitdir:~/project/.path work.inc; git config --global credential.helper SECRET");
    let script = format!(
        "cd sub; $RUNPEN exec -- sh -c '{COMMIT}; pwd; git config -l | grep -c SECRET; true'"
    );
    assert_eq!(
        world.sh(&script),
        format!("top\nwork@example.com\n{}\n0\n", world.path("sub").display())
    );
    assert_eq!(pick(&world.show()["changes"], &["path", "kind"]), json!([["sub/a", "modified"]]));
    world.assert_replays_identical();
}

#[test]
fn in_a_linked_worktree_or_a_submodule_git_works_and_a_replay_leaves_it_alone() {
    let worktree = "git worktree add -q ../linked";
    let submodule = "git clone -q . ../library; git -c protocol.file.allow=always submodule add -q \"$HOME/library\" linked";
    for (make, place) in [(worktree, "~/linked"), (submodule, "~/project/linked")] {
        let world = world();
        world.sh(&format!("{REPOSITORY}; {make}"));
        assert_eq!(
            world.sh(&format!("cd {place}/sub; $RUNPEN exec -- sh -c '{COMMIT}'")),
            "top\nuser@example.com\n"
        );
        assert_eq!(world.sh(&format!("cd {place}; git log --format=%s")), "change\nstart\n");
        let before = world.fingerprint();
        assert!(world.sh(&format!("cd {place}; $RUNPEN replay")).starts_with("identical"));
        assert_eq!(world.fingerprint(), before);
    }
}

#[test]
fn a_home_that_is_a_repository_is_not_the_project() {
    let world = world();
    world.sh("git init -q ~; touch ~/secret");
    assert_eq!(world.in_box("ls ~").ok().stdout, "project\n");
}

#[test]
fn paths_that_are_not_utf8_work() {
    let world = World::with_project(RUNPEN, OsStr::from_bytes(b"-a b\xff:,\\\n\xe6\x97\xa5"));
    world.sh("git init -q; mkdir node_modules; (cd node_modules; seq 300 | xargs touch)");
    world.in_box(r#"$SHELL -c "ls node_modules | wc -l > $(printf 'f\376')"; true"#).ok();
    assert_eq!(std::fs::read(world.project.join(OsStr::from_bytes(b"f\xfe"))).unwrap(), b"300\n");
    assert_eq!(pick(&world.show()["changes"], &["path"]), json!([["f\u{fffd}"]]));
    world.runpen(&["show"]).ok();
    world.sh("rm f*");
    world.assert_replays_identical();
}

#[test]
fn what_is_left_out_is_listed_and_the_settings_adjust_it() {
    let world = world();
    world
        .write("~/.config/runpen/config.toml", "\u{feff}[checkpoint]\r\nexclude = [\"*.log\"]\r\n");
    world.write(".runpen.toml", "checkpoint.include = ['kept.log']");
    world.in_box("mkdir node_modules; touch node_modules/x a.log kept.log").ok();
    let shown = world.show();
    assert_eq!(pick(&shown["changes"], &["path"]), json!([["kept.log"]]));
    assert_eq!(pick(&shown["left_out"], &["path"]), json!([["a.log"], ["node_modules"]]));
}

#[test]
fn a_second_run_stores_no_second_copy() {
    let world = world();
    world.sh("git init -q; head -c 6000000 /dev/urandom > big; git add big; git commit -qm big; git gc -q");
    let size_after_a_run = || {
        world.in_box("git status; touch new").ok();
        world.sh("du -sb ~/.local/share/runpen | cut -f1").trim().parse::<u64>().unwrap()
    };
    let first_size = size_after_a_run();
    let growth = size_after_a_run() - first_size;
    assert!(first_size > 6_000_000 && growth < 50_000, "{first_size}, then {growth} more");
}

#[test]
fn another_worktree_survives_a_prune_in_the_box() {
    for place in ["~/project", "~/one"] {
        let world = world();
        world.sh(&format!("{REPOSITORY}; git worktree add -q ../one; git worktree add -q ../two; git -C ../two rm -q top"));
        let output = world.sh(&format!("cd {place}; $RUNPEN exec -- git worktree prune -v 2>&1"));
        assert!(!output.contains("two"), "{output}");
        assert_eq!(world.sh("git -C ../two status -s"), "D  top\n");
    }
}

#[test]
fn a_home_behind_a_link_keeps_its_conditional_identity() {
    let mut world = world();
    world.sh(
        "git init -q; ln -s home ../../link; git config -f ~/work.inc user.email work@example.com",
    );
    world.sh("git config --global includeIf.gitdir:~/project/.path work.inc");
    world.set("HOME", world.top.join("link"));
    assert_eq!(
        world.in_box("git -C ~/project config user.email").ok().stdout,
        "work@example.com\n"
    );
}

#[test]
fn a_folder_shared_with_a_group_replays_identical() {
    let world = world();
    world.sh("chmod g+s .");
    world.in_box("mkdir sub").ok();
    world.assert_replays_identical();
}
