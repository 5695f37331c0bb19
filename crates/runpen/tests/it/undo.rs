//! `undo`, `redo`, `diff` and `why`.

use runpen_scripted::{Action, Provider, Turn};
use runpen_testkit::{KEY, Screen, World};
use serde_json::{Value, json};

use crate::{RUNPEN, for_each_agent, headless, pick, world};

for_each_agent!(only_what_the_agent_did_is_explained_and_undone);

/// Every name, kind, mode, target and byte, apart from git's folder.
const STATE: &str = "{ find . -name .git -prune -o -printf '%p %y %m %l\\n'; find . -name .git -prune -o -type f -exec cksum {} +; } | sort";
const GIT_STATE: &str = "git fsck --full >/dev/null 2>&1; git for-each-ref; git symbolic-ref HEAD; git stash list; git status -s; git log --all --format=%s";

/// Has the built-in agent run these commands, one step each.
pub fn record(world: &mut World, commands: &[impl AsRef<str>]) {
    let provider = Provider::start(Vec::from_iter(
        commands.iter().map(|command| Turn::shell(command.as_ref())),
    ))
    .unwrap();
    world.set("HTTP_PROXY", provider.url());
    world.sh("mkdir -p ~/bin; ln -sf $RUNPEN ~/bin/runpen-demo-agent");
    world
        .runpen(&["exec", "--", world.path("~/bin/runpen-demo-agent").to_str().unwrap(), "go"])
        .ok();
}

/// Runs `runpen undo`, which must succeed, and returns its report.
#[track_caller]
pub fn undo(world: &World, args: &[&str]) -> Value {
    world.runpen(&[&["undo", "--json"], args].concat()).ok().json()
}

fn only_what_the_agent_did_is_explained_and_undone(agent: &str) {
    let mut world = world();
    world.sh("echo old > edited; echo gone > deleted; echo mine > users; git init -q; git add .; git commit -qm first");
    let edit = Action::Edit { path: world.path("edited"), old: "old".into(), new: "new".into() };
    let turns = vec![
        Turn::default()
            .and(Action::Read(world.path("edited")))
            .and(Action::Read(world.path("users"))),
        Turn::say("It is out of date.").and(edit),
        Turn::say("This one is unused.").and(Action::Shell(
            "rm deleted; mkdir d; echo made > d/made; git add d; git commit -qm second".into(),
        )),
        Turn::say("Done."),
    ];
    let provider = world.provider_for(agent, turns);
    // The user saves a file while the model thinks of its third answer.
    let users_file = world.path("users");
    provider.before_answer(move |number| {
        if number == 2 {
            std::thread::sleep(std::time::Duration::from_millis(300));
            std::fs::write(&users_file, "saved meanwhile\n").unwrap();
        }
    });

    // The record tells the user's change from the agent's.
    world.runpen(&headless(agent, "tidy up")).ok();
    let changes = pick(&world.show()["changes"], &["path", "outside"]);
    let mut changes = changes.as_array().unwrap().clone();
    changes.sort_by_key(Value::to_string);
    assert_eq!(
        json!(changes),
        json!([["d/made", false], ["deleted", false], ["edited", false], ["users", true]])
    );

    // `why` names each change's step and cause, and `diff` counts only the agent's changes.
    let why = |path| world.runpen(&["why", path, "--json"]).ok().json();
    assert_eq!(
        pick(&why("edited"), &["step", "by", "certain", "said"]),
        json!([[2, "run", true, "It is out of date."]])
    );
    assert_eq!(
        pick(&why("deleted"), &["step", "kind", "said"]),
        json!([[3, "deleted", "This one is unused."]])
    );
    assert!(
        why("d")[0]["commands"][0].as_str().unwrap().starts_with("rm deleted")
            && why("users")[0]["by"] == "outside"
    );
    assert!(world.runpen(&["why", "edited"]).stdout.contains("tidy up"));
    assert!(
        world
            .runpen(&["diff", "--stat"])
            .stdout
            .ends_with("3 files changed, 2 lines added and 2 removed\n")
    );

    // Undo and redo move the agent's files and commit, and leave the user's file.
    let report = undo(&world, &[]);
    assert_eq!(
        (&report["outside"], &report["git"]),
        (&json!(["users"]), &json!(["index", "refs/heads/main"]))
    );
    assert_eq!(
        world.sh("git status -s; git log --format=%s; cat users; ls"),
        " M users\nfirst\nsaved meanwhile\ndeleted\nedited\nusers\n"
    );
    world.runpen(&["redo"]).ok();
    assert_eq!(
        world.sh("git status -s; git log -1 --format=%s; cat edited"),
        " D deleted\n M edited\n M users\nsecond\nnew\n"
    );
    world.go_offline(provider);
    world.assert_replays_identical();
}

#[test]
fn a_file_edited_since_stops_it_and_force_loses_nothing() {
    let mut world = world();
    world.sh("git init -q; echo 1 > a; echo 1 > b");
    record(&mut world, &["echo 2 > a; echo 2 > b; mkdir d; touch d/made", "echo 3 > a"]);
    world.sh("echo mine > b; touch d/mine");
    let before = world.fingerprint();

    // The user's edit stops an undo, which then writes nothing.
    let refused = world.runpen(&["undo"]);
    assert!(
        refused.status.code() == Some(1)
            && refused.stderr.contains("\n  b\n")
            && refused.stderr.contains("--force"),
        "{refused:?}"
    );
    assert_eq!(undo(&world, &["--dry-run", "--force"])["conflicts"], json!(["b"]));
    assert_eq!(world.fingerprint(), before);

    // An undo of one step or one path avoids the conflict, and `--force` overrides it.
    undo(&world, &["--to", "2"]);
    assert_eq!(world.sh("cat a b"), "2\nmine\n");
    world.sh("cd d; $RUNPEN undo ../a");
    assert_eq!(world.sh("cat a b; ls d"), "1\nmine\nmade\nmine\n");
    let report = undo(&world, &["--force"]);
    assert!(report["not_undone"][0].as_str().unwrap().starts_with("d: it holds files"), "{report}");
    assert_eq!(world.sh("cat a b; ls d"), "1\n1\nmine\n");
    assert_eq!(undo(&world, &[])["written"], false);

    // Each redo takes back one undo, and one that overwrites an edit can itself be taken back.
    world.sh("echo later > b");
    assert_eq!(world.runpen(&["redo"]).status.code(), Some(1));
    assert_eq!(
        world.sh("$RUNPEN redo --force >&2; cat b; $RUNPEN redo >&2; cat b"),
        "mine\nlater\n"
    );
    assert_eq!(world.sh("$RUNPEN redo >&2; cat a; $RUNPEN redo >&2; cat a"), "2\n3\n");
    for (args, error) in [
        (&["redo"][..], "no undo to take back"),
        (&["undo", "--to", "9"], "has no step 9"),
        (&["undo", "other"], "changed `"),
    ] {
        assert!(world.runpen(args).stderr.contains(error), "{args:?}");
    }
}

#[test]
fn it_never_writes_through_a_link() {
    let mut world = world();
    world.sh("mkdir ~/private by-run by-user; echo private > ~/private/f; for it in by-run/f by-user/f file; do echo 1 > $it; done");
    record(
        &mut world,
        &["rm -r by-run file by-user/f; ln -s ~/private by-run; ln -s ~/private/f file"],
    );
    world.sh("rmdir by-user; ln -s ~/private by-user");
    assert!(world.runpen(&["undo"]).stderr.contains("\n  by-user\n"));
    undo(&world, &["--force"]);
    assert_eq!(
        world.sh("cat by-run/f by-user/f file ~/private/f; find . -type l"),
        "1\n1\n1\nprivate\n"
    );
}

#[test]
fn gits_state_comes_back_with_every_commit_and_is_stored_once() {
    let mut world = world();
    world.sh(
        "git init -q ~/lib; git -C ~/lib commit -q --allow-empty -m lib
        git init -q; head -c 3000000 /dev/urandom > big; git -c protocol.file.allow=always submodule -q add ~/lib; git add .; git commit -qm first; git tag -a -m tag v1
        git checkout -qb side/x; echo side > side; git add .; git commit -qm side; git checkout -q main; git gc -q
        echo 1 > a; git add a; git commit -qm second; for it in 2 3; do echo $it > a; git stash -q; done; echo staged > a; git add a; echo dirty > a",
    );
    let state = format!("{GIT_STATE}; git -C lib log --format=%s; {STATE}");
    let before = world.sh(&state);
    let mut sizes = Vec::new();
    let prune = "git reflog expire --expire=now --all; git gc -q --prune=now";
    for command in [
        "git reset -q --hard HEAD~1",
        "git stash drop -q stash@{1}",
        "git checkout -qb new; git commit -qam more; git tag v2; git pack-refs --all; git -C lib commit -q --allow-empty -m x",
        "chmod u+w .git/objects/pack/*; for it in .git/objects/pack/*.pack; do : > $it; done",
        "rm -rf .git .gitmodules * 2>/dev/null; true",
        &format!("git branch -qD side/x; git tag -d v1; git stash clear; git branch side; {prune}"),
    ] {
        record(&mut world, &[command]);
        undo(&world, &[]);
        assert_eq!(world.sh(&state), before, "{command}");
        sizes.push(
            world.sh("du -sk ~/.local/share/runpen | cut -f1").trim().parse::<u32>().unwrap(),
        );
    }
    assert!(sizes[4] - sizes[0] < 1500, "{sizes:?}");

    // With no box the folder itself can go.
    world.sh("$RUNPEN --box none exec -- sh -c 'cd; rm -rf project'; cd; $RUNPEN undo $($RUNPEN list --all --json | grep -m1 -oP '\"id\": \"\\K\\w+')");
    assert_eq!(world.sh(&state), before);
}

#[test]
fn only_the_runs_refs_move_and_what_is_beyond_reach_is_listed() {
    let mut world = world();
    world.sh("git init -q --bare ~/origin; git init -q; git remote add origin ~/origin; git commit -q --allow-empty -m first; mkdir node_modules");
    world.runpen(&["--add-dir", "~/origin", "shell", "git commit -q --allow-empty -m second; git push -q origin main; rmdir node_modules; git init -q inner"]).ok();
    let second_commit = world.sh("git rev-parse HEAD; git branch mine");
    world.sh("git commit -q --allow-empty -m third");
    let plan = world.runpen(&["undo", "--dry-run"]).ok();
    assert!(plan.stdout.contains("`main` keeps all its commits"), "{plan:?}");
    world.sh("git reset -q --hard HEAD~1");
    let not_undone = undo(&world, &[])["not_undone"].to_string();
    for part in [
        "git push -q origin main",
        "node_modules: it was deleted",
        "inner/.git: the run made this repository",
    ] {
        assert!(not_undone.contains(part), "{not_undone}");
    }
    assert_eq!(
        world.sh("git log --format=%s; git rev-parse mine origin/main"),
        format!("first\n{second_commit}{second_commit}")
    );
    record(&mut world, &["git status"]);
    assert!(world.runpen(&["undo"]).ok().stdout.contains("Nothing was written"));
}

#[test]
fn a_change_that_keeps_size_and_time_is_seen_and_a_key_comes_back_but_is_never_stored() {
    let mut world = world();
    world.set("ANTHROPIC_API_KEY", KEY);
    world.sh("echo aaa > a; touch -d 2001-01-01 a; echo KEY=$ANTHROPIC_API_KEY > conf");
    record(
        &mut world,
        &[
            "echo bbb > a; touch -d 2001-01-01 a",
            "echo ccc > a; touch -d 2001-01-01 a; echo more >> conf",
        ],
    );
    undo(&world, &["--to", "2"]);
    assert_eq!(world.sh("cat a conf"), format!("bbb\nKEY={KEY}\n"));
    assert_eq!(world.sh("$RUNPEN redo >&2; cat conf"), format!("KEY={KEY}\nmore\n"));
    world.assert_not_stored(KEY);
}

#[test]
fn an_undo_that_was_killed_is_finished_by_the_next_and_redone_whole() {
    let mut world = world();
    world.sh("seq 4000 | xargs -I{} sh -c 'echo {} > f{}'");
    let before = world.sh(STATE);
    record(&mut world, &["rm f*"]);
    let running = world.start(&["undo"]);
    while !world.path("f1").exists() {}
    drop(running);
    assert!(!world.path("f999").exists(), "it was not interrupted");
    assert!(world.runpen(&["undo"]).ok().stderr.contains("finished what was interrupted"));
    assert_eq!(world.sh(STATE), before);
    assert_eq!(world.sh("$RUNPEN redo >&2; ls -A"), "");
}

#[test]
fn the_last_prompt_is_undone_from_a_second_terminal() {
    let mut world = world();
    let wait = "until [ -e ~/project/go ]; do sleep 0.05; done; rm go";
    let turns = [
        Turn::shell("echo 1 > a"),
        Turn::say("First done."),
        Turn::shell(format!("echo 2 > a; touch b; {wait}")),
        Turn::say("Second done."),
    ];
    let _provider = world.provider(turns.to_vec());
    let mut screen = Screen::start(&world, RUNPEN, &["claude"]);
    screen.wait_for("bypass permissions");
    screen.submit("do the first");
    screen.wait_for("First done.");
    screen.submit("do the second");
    world.wait_for_file("b");
    assert!(world.runpen(&["undo", "--last-prompt"]).stderr.contains("is at work"));
    world.write("go", "");
    screen.wait_for("Second done.");
    undo(&world, &["--last-prompt"]);
    // The user made `go`, and the run removed it.
    assert_eq!(world.sh("ls; cat a"), "a\ngo\n1\n");
    let report = world.runpen(&["show"]).stdout;
    assert!(
        report.contains("Prompt 1  steps 1 to 2\n> do the first")
            && report.contains("Prompt 2  steps 3 to 4"),
        "{report}"
    );
}

#[test]
fn with_no_journal_another_runs_write_is_outside_and_commands_side_by_side_are_uncertain() {
    let world = world();
    world.write("~/.config/runpen/config.toml", "journal = false");
    let waiting = world.start(&["shell", "touch own; until [ -e t?eirs ]; do sleep 0.05; done"]);
    world.wait_for_file("own");
    let id = world.show()["id"].as_str().unwrap().to_owned();
    world.runpen(&["shell", "touch theirs"]).ok();
    waiting.wait().ok();
    assert_eq!(undo(&world, &[&id])["outside"], json!(["theirs"]));
    assert_eq!(world.sh("ls"), "theirs\n");

    // A change made while two commands run cannot be put down to one of them.
    world.in_box("$SHELL -c 'touch /tmp/go; until [ -e both ]; do sleep 0.05; done' & until [ -e /tmp/go ]; do sleep 0.05; done; $SHELL -c 'touch both'; wait").ok();
    let answer = &world.runpen(&["why", "both", "--json"]).json()[0];
    assert!(
        answer["certain"] == false && answer["commands"].as_array().unwrap().len() == 2,
        "{answer}"
    );
}

/// A random command that changes files, and may fail. It picks from a few names, so that commands
/// often meet at the same path.
fn random_operation(random: &mut fastrand::Rng) -> String {
    let names = ["a", "b", "a/a", "a/b", "b/a", "a/a/b", "'x y'", "$'\\xff\\n\"'", "./-r"];
    let [path, other] = [(); 2].map(|()| names[random.usize(..names.len())]);
    let number = random.u8(..4);
    match random.u8(..12) {
        0 | 1 => format!("seq {number} 9 > {path}"),
        2 => format!("printf 'x{number}\\r' >> {path}"),
        3 => format!("printf '\\0{number}' > {path}"),
        4 | 5 => format!("mkdir -p {path}"),
        6 => format!("rm -rf {path}"),
        7 => format!("mv -T {path} {other}"),
        8 => format!("ln -sfT {other} {path}"),
        9 => format!("chmod {} {path}", ["755", "700", "555", "750"][usize::from(number)]),
        10 => format!("rm -rf {path}; : > {path}"),
        _ => format!("cp -aT {path} {other}"),
    }
}

#[test]
fn every_checkpoint_of_random_operations_is_restored_and_its_patch_applies() {
    for seed in 0..6 {
        let mut world = world();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut batch = |len| {
            format!(
                "({}) 2>/dev/null || true; {STATE}",
                Vec::from_iter((0..len).map(|_| random_operation(&mut random))).join(" || true; ")
            )
        };
        let mut states = vec![world.sh(&format!("{} | cat -v", batch(12)))];
        world.sh("cp -a . ~/start");
        record(&mut world, &Vec::from_iter((0..8).map(|_| format!("{} | cat -v", batch(5)))));
        let state = || world.sh(&format!("{STATE} | cat -v"));
        states.extend(
            world.show()["commands"]
                .as_array()
                .unwrap()
                .iter()
                .map(|command| command["stdout"].as_str().unwrap().to_owned()),
        );

        // A patch has files and links, and of a mode only whether it is executable.
        let files = "find . ! -type d -printf '%p %y %l\\n' -type f -perm -100 -print | sort | cat -v; find . -type f -exec cksum {} + | sort | cat -v";
        let patched = world.sh(&format!("$RUNPEN diff > ~/patch; cd ~/start; find . -depth -mindepth 1 -type d -empty -delete; git apply --allow-empty ~/patch 2>/dev/null; {files}"));
        assert_eq!(patched, world.sh(files), "seed {seed}");

        // Each step is reached from the end, and redone.
        for step in 1..=8 {
            let is_written = undo(&world, &["--to", &step.to_string()])["written"] == true;
            assert_eq!(state(), states[step - 1], "seed {seed}, step {step}");
            if is_written {
                world.runpen(&["redo"]).ok();
            }
            assert_eq!(state(), states[8], "seed {seed}, redo of step {step}");
        }

        // Each step is also reached from the step after it.
        for step in (1..=8).rev() {
            undo(&world, &["--to", &step.to_string()]);
            assert_eq!(state(), states[step - 1], "seed {seed}, step by step to {step}");
        }
    }
}
