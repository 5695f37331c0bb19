//! What `undo` does to each way in which git keeps its refs, its index and its objects.

use runpen_testkit::World;
use serde_json::json;

use crate::undo::{record, undo};
use crate::{pick, world};

const STATE: &str = "git fsck --full --no-dangling 2>&1; git for-each-ref | cat -v; git symbolic-ref HEAD; git stash list; git ls-files -tvs; git status -s; ls .git/*.lock 2>/dev/null || true";

fn repository(init_flags: &str) -> World {
    let world = world();
    world.sh(&format!(
        "git init -q {init_flags}; mkdir lib; echo 1 | tee a b lib/c; git add .; git commit -qm first"
    ));
    world
}

/// Checks that an undo and a redo of a run of each command lead to the states around the run.
#[track_caller]
fn check_round_trips(world: &mut World, commands: &[&str]) {
    let before = world.sh(STATE);
    for command in commands {
        record(world, &[command]);
        let after = world.sh(STATE);
        assert_ne!(after, before, "{command}");
        undo(world, &[]);
        assert_eq!(world.sh(STATE), before, "undo of {command}");
        world.runpen(&["redo"]).ok();
        assert_eq!(world.sh(STATE), after, "redo of {command}");
        undo(world, &[]);
    }
}

fn check_refs(init_flags: &str) {
    let mut world = repository(init_flags);
    world.sh(r"for name in tmp_old logs/index $(printf 'caf\351'); do git branch $name; done; git tag -am tag v1
        seq -f 'create refs/tags/many/%g HEAD' 700 | git update-ref --stdin; git pack-refs --all
        for n in 2 3; do echo $n > a; git stash -q; done");
    check_round_trips(
        &mut world,
        &[
            "git branch -qD tmp_old logs/index $(git branch --list 'caf*'); git tag -d v1; git checkout -qb new",
            "git stash drop -q stash@{1}; echo 4 > a; git stash -q",
        ],
    );

    // The user's later branch stays, and so does the run's commit in the reflog, with all that it expired.
    let reflog = world.sh("git reflog --format=%gs");
    record(
        &mut world,
        &["git reflog expire --expire=now HEAD; git commit -q --allow-empty -m second"],
    );
    world.sh("git branch mine HEAD~");
    for flags in [&["--dry-run"][..], &[]] {
        let refs = &undo(&world, flags)["refs"];
        assert_eq!(pick(refs, &["name", "drops"]), json!([["refs/heads/main", ["second"]]]));
    }
    assert_eq!(world.sh("git gc -q; git log --format=%s main mine"), "first\n");
    assert_eq!(world.sh("git reflog --format=%gs"), format!("commit: second\n{reflog}"));
}

#[test]
fn refs_of_any_name_and_their_reflogs_come_back() {
    check_refs("");
}

#[test]
fn a_reftable_goes_back_ref_by_ref() {
    // Git has had reftables since version 2.45.
    if world().sh("git init -h 2>&1 || true").contains("ref-format") {
        check_refs("--ref-format=reftable");
        let mut world = repository("--ref-format=reftable --object-format=sha256");
        check_round_trips(&mut world, &["echo 2 > a; git commit -qam second; git tag v1"]);
        let before = world.sh(STATE);
        record(&mut world, &["git tag v2", "rm -r .git/reftable"]);
        undo(&world, &[]);
        assert_eq!(world.sh(STATE), before);
    }
}

#[test]
fn the_indexs_flags_come_back_and_the_runs_lock_goes() {
    let mut world = repository("");
    check_round_trips(
        &mut world,
        &[
            "git update-index --skip-worktree a",
            "git update-index --assume-unchanged a",
            "touch d; git add -N d",
        ],
    );
    record(&mut world, &["touch .git/index.lock"]);
    undo(&world, &[]);
    world.sh("git commit -q --allow-empty -m unlocked");
}

#[test]
fn an_entry_of_the_index_conflicts_only_with_a_change_to_the_same_path() {
    for (init_flags, set_up) in [
        ("", "git update-index --index-version 4"),
        (
            "--object-format=sha256",
            "git config core.splitIndex true; git config splitIndex.maxPercentChange 100",
        ),
    ] {
        let mut world = repository(init_flags);
        world.sh(&format!("mkdir build; echo 1 > build/kept; echo build > .gitignore; git add -f .; git commit -qm build; {set_up}; git add ."));
        record(&mut world, &["echo 2 | tee a build/kept new; git add a new; git rm -q lib/c"]);
        world.sh("echo mine > b; git add b");
        undo(&world, &[]);
        assert_eq!(world.sh("git fsck --no-dangling; git status -s"), "M  b\n");

        world.sh("$RUNPEN redo >&2; git rm -q --cached a");
        let refused = world.runpen(&["undo"]);
        assert!(refused.stderr.contains(".git/index: what is staged of `a`\n"), "{refused:?}");
        undo(&world, &["--force"]);
        assert_eq!(world.sh("git status -s"), "M  b\n");
    }
}

#[test]
fn a_pack_comes_back_only_if_it_has_an_object_that_is_missing() {
    let packs = "ls .git/objects/pack/*.pack | wc -l";
    let mut world = repository("");
    world.sh("git checkout -qb side; git commit -q --allow-empty -m side; git checkout -q main; git gc -q");
    let before = world.sh(STATE);
    let repack = "echo 2 >> a; git commit -qam more; git gc -q";
    record(&mut world, &[repack, repack, repack]);
    undo(&world, &[]);
    assert_eq!((world.sh(STATE), world.sh(packs).trim()), (before.clone(), "1"));

    let prune = "git branch -qD side; git reflog expire --expire=now --all; git gc -q --prune=now";
    record(&mut world, &[prune, repack, repack]);
    undo(&world, &[]);
    assert_eq!((world.sh(STATE), world.sh(packs).trim()), (before, "2"));
}
