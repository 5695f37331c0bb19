//! Branch runs: their copies, their commits, and how their work is merged.

use std::time::Duration;

use runpen_scripted::{Script, Turn};
use runpen_testkit::{KEY, Outcome, World, key_variable};
use rustix::process::Signal;
use serde_json::json;

use crate::agent_args::headless;
use crate::{pick, world};

/// A repository with a file of nine lines, a change that is not committed, a `.env` and a dependency.
pub fn project() -> World {
    let world = world();
    world.sh("git init -qb main; seq 9 > lines; echo 0 > draft; printf '.env\\nnode_modules\\ndist\\n' > .gitignore
        git add .; git commit -qm first
        echo 1 > draft; echo FROM_FILE=env > .env; mkdir node_modules; echo dependency > node_modules/d");
    world
}

/// The same, and large enough for its branches to be overlays.
fn large_project() -> World {
    let world = project();
    world.sh("head -c 25000000 /dev/zero > node_modules/large");
    world
}

/// Makes two tests from each function: one with branches that are copies, and one with overlays.
macro_rules! on_both_kinds_of_branch {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn copy() {
                super::$test(super::project);
            }

            #[test]
            fn overlay() {
                super::$test(super::large_project);
            }
        }
    )*};
}

on_both_kinds_of_branch!(
    a_branch_has_the_project_as_it_was_and_neither_changes_the_other,
    a_branchs_run_is_undone_and_audited_in_the_branch,
    an_apply_fast_forwards_and_the_next_merges_from_there,
    a_branch_in_use_takes_no_second_agent_and_unapplied_work_is_not_removed,
    worktrees_are_one_project_and_each_can_have_a_branch,
    a_kill_at_any_moment_of_a_run_or_an_apply_loses_nothing,
);

#[track_caller]
pub fn on_branch(world: &World, name: &str, script: &str) -> Outcome {
    world.runpen(&["--branch", name, "shell", script]).ok()
}

pub fn lines(world: &World) -> String {
    world.read("lines").replace('\n', " ")
}

pub fn state_of(world: &World, name: &str) -> String {
    let runs = world.runpen(&["list", "--json"]).ok().json();
    let run = runs.as_array().unwrap().iter().find(|run| run["branch"] == name).unwrap();
    run["branch_state"].as_str().unwrap_or("removed").into()
}

fn a_branch_has_the_project_as_it_was_and_neither_changes_the_other(project: fn() -> World) {
    let world = project();
    let look = "pwd; git branch --show-current; cat draft node_modules/d; echo $FROM_FILE";
    let expected = format!("{}\nwork\n1\ndependency\nenv\n", world.project.display());
    let script = format!(
        "{look}; echo own > new; echo more >> node_modules/d; git add new; git commit -qm own"
    );
    assert_eq!(on_branch(&world, "work", &script).stdout, expected);
    assert_eq!(
        world.sh("git status -sb; cat node_modules/d; git log --format=%s work"),
        "## main\n M draft\ndependency\nown\nfirst\n"
    );

    world.sh("rm -r node_modules; echo later > draft");
    assert_eq!(
        on_branch(&world, "work", "cat new draft node_modules/d").stdout,
        "own\n1\ndependency\nmore\n"
    );
    world.assert_replays_identical();
    assert_eq!(world.runpen(&["show", "work", "--json"]).ok().json()["branch"], "work");
    let diff = world.runpen(&["diff", "work", "--json"]).ok().json();
    assert_eq!(pick(&diff["files"], &["path", "kind"]), json!([["new", "added"]]));
}

fn a_branchs_run_is_undone_and_audited_in_the_branch(project: fn() -> World) {
    let world = project();
    world.in_box("echo mine > in-place").ok();
    let script = "echo x > lines; rm -r node_modules; git commit -qam own; git config core.pager evil; echo x > .envrc";
    let run = on_branch(&world, "work", script);
    assert!(
        run.stderr.contains("core.pager") && run.stderr.contains("may run on this machine: .envrc"),
        "{run:?}"
    );

    assert!(world.runpen(&["undo", "work"]).ok().stderr.contains("`runpen redo work`"));
    assert_eq!(world.sh("cat in-place; git log --format=%s work"), "mine\nfirst\n");
    let look =
        "wc -l < lines; cat node_modules/d; git log --format=%s; git config core.pager; true";
    assert_eq!(on_branch(&world, "work", look).stdout, "9\ndependency\nfirst\n");
    world.runpen(&["redo", "work"]).ok();
    assert_eq!(on_branch(&world, "work", "cat lines").stdout, "x\n");
    // With no name, undo is about the project's own files.
    world.runpen(&["undo"]).ok();
    assert!(!world.path("in-place").exists());
}

fn an_apply_fast_forwards_and_the_next_merges_from_there(project: fn() -> World) {
    let world = project();
    on_branch(
        &world,
        "work",
        "sed -i s/2/two/ lines; git commit -qm two lines; echo loose > loose",
    );
    assert_eq!(state_of(&world, "work"), "unapplied");
    world.sh("echo staged > staged; git add staged");
    world.runpen(&["apply", "work"]).ok();
    let git_state = "git log --format=%s; git status -s";
    assert_eq!(world.sh(git_state), "two\nfirst\n M draft\nA  staged\n?? loose\n");
    assert_eq!(state_of(&world, "work"), "applied");

    world.sh("sed -i s/8/eight/ lines; rm loose");
    on_branch(&world, "work", "sed -i s/two/zwei/ lines; echo {} > package-lock.json");
    let applied = world.runpen(&["apply", "work"]).ok().stdout;
    assert!(
        applied.contains("modified lines (merged)") && applied.contains("`npm install`"),
        "{applied}"
    );
    assert_eq!(lines(&world), "1 zwei 3 4 5 6 7 eight 9 ");
    assert!(!world.path("loose").exists());
    assert_eq!(world.runpen(&["why", "lines", "--json"]).ok().json()[0]["branch"], "work");

    world.runpen(&["undo", "work"]).ok();
    assert_eq!(lines(&world), "1 two 3 4 5 6 7 eight 9 ");
    world.runpen(&["undo"]).ok();
    assert_eq!(lines(&world), "1 2 3 4 5 6 7 eight 9 ");
    assert_eq!(world.sh(git_state), "first\n M draft\n M lines\nA  staged\n");
}

#[test]
fn what_git_has_merged_is_not_merged_again() {
    let world = project();
    on_branch(&world, "work", "sed -i s/2/two/ lines; git commit -qm two lines");
    world.sh("git merge -q work; sed -i s/two/mine/ lines");
    assert_eq!(state_of(&world, "work"), "applied");
    on_branch(&world, "work", "sed -i s/8/eight/ lines");
    world.runpen(&["apply", "work"]).ok();
    assert_eq!(lines(&world), "1 mine 3 4 5 6 7 eight 9 ");
}

#[test]
fn overlapping_edits_write_nothing_but_markers_when_asked() {
    let world = project();
    on_branch(
        &world,
        "work",
        "sed -i s/2/theirs/ lines; echo new > new; mkdir dist; echo a > dist/out",
    );
    world.sh("sed -i s/2/mine/ lines; mkdir dist; echo b > dist/out");
    let before = world.fingerprint();
    let refused = world.runpen(&["apply", "work", "--json"]);
    assert_eq!((refused.status.code(), &refused.json()["conflicts"]), (Some(1), &json!(["lines"])));
    assert_eq!(world.fingerprint(), before);

    assert_eq!(world.runpen(&["apply", "work", "--markers"]).status.code(), Some(1));
    assert!(lines(&world).starts_with("1 <<<<<<< ours mine ======= theirs >>>>>>> theirs 3 "));
    assert_eq!(world.sh("cat new dist/out"), "new\nb\n");
}

fn a_branch_in_use_takes_no_second_agent_and_unapplied_work_is_not_removed(project: fn() -> World) {
    let world = project();
    let wait = "echo new > new; echo ready; until [ -e done ]; do sleep 0.05; done; rm done";
    let first = world.start(&["--branch", "work", "exec", "--", "sh", "-c", wait]);
    runpen_testkit::wait_until(|| first.stdout_so_far() == "ready\n", || "for the run".into());
    assert_eq!(state_of(&world, "work"), "working");
    for args in [
        &["--branch", "work", "exec", "--", "true"][..],
        &["apply", "work"],
        &["gc", "work", "--force"],
    ] {
        assert_eq!(world.runpen(args).status.code(), Some(2), "{args:?}");
    }
    world.runpen(&["allow", "--run", "work", "example.com"]).ok();
    on_branch(&world, "work", "touch done");
    first.wait().ok();

    world.runpen(&["gc", "--keep", "0"]).ok();
    assert!(
        world.runpen(&["gc", "work"]).stderr.contains("has work that the project lacks: `new`")
    );
    world.runpen(&["apply", "work"]).ok();
    on_branch(&world, "work", "git checkout -qb side; git commit -qm side --allow-empty");
    assert!(world.runpen(&["gc", "work"]).stderr.contains("the commits of `side`"));
    world.runpen(&["gc", "work", "--force"]).ok();
    assert_eq!(state_of(&world, "work"), "removed");
    assert_eq!(world.sh("find ~/.local/state/runpen/branches -type f; cat new"), "new\n");

    let id = world.show()["id"].as_str().unwrap().to_owned();
    assert_eq!(world.runpen(&["gc", &id, "--json"]).ok().json()["removed"], json!([id]));
}

#[test]
fn a_saved_port_that_is_taken_gets_a_free_one() {
    let world = project();
    let taken = runpen_testkit::Origin::listen();
    world.runpen(&["allow", "--save", "-p", &taken.port.to_string()]).ok();
    let run = on_branch(&world, "work", "true");
    assert!(
        run.stderr
            .contains(&format!("is taken, so the box's port {} is at 127.0.0.1:", taken.port)),
        "{run:?}"
    );
    assert_eq!(
        world.runpen(&["-p", &taken.port.to_string(), "exec", "--", "true"]).status.code(),
        Some(2)
    );
}

fn worktrees_are_one_project_and_each_can_have_a_branch(project: fn() -> World) {
    let world = project();
    world.sh("git worktree add -q ../linked -b side; cp -r node_modules ../linked; cd ../linked
        $RUNPEN shell 'echo side > lines'
        $RUNPEN --branch work shell 'echo new > new; git add new; git commit -qm new'
        $RUNPEN apply work");
    assert_eq!(
        world.sh("git log --format=%s side; git -C ../linked status -s"),
        "new\nfirst\n M lines\n"
    );
    world.sh("git worktree remove --force ../linked");
    assert_eq!(
        pick(&world.runpen(&["list", "--json"]).ok().json(), &["branch"]),
        json!([["work"], [null]])
    );
    let why = world.runpen(&["why", "lines", "--json"]).ok().json();
    assert_eq!(pick(&why, &["commands"]), json!([[["echo side > lines"]]]));
}

#[test]
fn three_agents_work_at_once_while_the_user_commits_and_all_is_merged() {
    let mut world = project();
    let agents = [("claude", 1), ("codex", 4), ("gemini", 7)];
    let task = |agent: &str| format!("the task of {agent}");
    let turns = |(agent, line): (&str, u32)| {
        let edit = format!(
            "sed -i s/{line}/{agent}/ lines; echo {agent} > {agent}; git add lines {agent}; git commit -qm {agent}"
        );
        // Each waits until all three are at work, and the user has committed.
        let wait = format!("touch ~/meet/{agent}; until [ -e ~/meet/go ]; do sleep 0.1; done");
        (task(agent), vec![Turn::shell(format!("{edit}; {wait}")), Turn::say("Done.")])
    };
    let _provider = world.provider(Script { turns: Vec::new(), others: agents.map(turns).into() });
    world.sh("mkdir ~/meet");
    for (agent, _) in agents {
        world.set(key_variable(agent), KEY);
    }
    let runs = agents.map(|(agent, _)| {
        let options = ["--branch", agent, "--add-dir", "~/meet"];
        world.start(&[&options[..], &headless(agent, &task(agent))].concat())
    });
    for (agent, _) in agents {
        world.wait_for_file(&format!("~/meet/{agent}"));
    }
    world.sh("sed -i s/9/user/ lines; git commit -qm user lines; echo 2 > draft; touch ~/meet/go");
    for run in runs {
        run.wait().ok();
    }

    for (agent, _) in agents {
        let applied = world.runpen(&["apply", agent]).ok().stdout;
        assert!(applied.contains(&format!("run `git merge -X ours {agent}`")), "{applied}");
        world.sh(&format!(
            "git add lines {agent}; git commit -qm 'apply {agent}'; git merge -q --no-edit -X ours {agent}"
        ));
        world.runpen(&["gc", agent]).ok();
    }
    assert_eq!(lines(&world), "claude 2 3 codex 5 6 gemini 8 user ");
    assert_eq!(
        world.sh("cat claude codex gemini draft; git status -s"),
        "claude\ncodex\ngemini\n2\n M draft\n"
    );
    let subjects =
        world.sh("git fsck --no-dangling; git log --no-merges --format=%s | grep -v apply | sort");
    assert_eq!(subjects, "claude\ncodex\nfirst\ngemini\nuser\n");
}

fn a_kill_at_any_moment_of_a_run_or_an_apply_loses_nothing(project: fn() -> World) {
    const FILES: usize = 150;
    let mut random = fastrand::Rng::with_seed(18);
    let world = project();
    world.sh(&format!("mkdir many; for n in $(seq {FILES}); do seq 9 > many/$n; done; git add many; git commit -qm many"));
    // The spans are measured, so that the kills fall all over a command on a machine of any speed.
    let mut kills = 0;
    let mut kill_during = |args: &[&str], span: Duration| {
        let mut command = world.start(args);
        std::thread::sleep(span.mul_f64(random.f64()));
        if !command.has_ended() {
            command.signal(Signal::KILL);
        }
        let outcome = command.wait();
        kills += usize::from(outcome.status.code().is_none());
        outcome
    };
    let started = std::time::Instant::now();
    on_branch(&world, "timed", "true");
    let span = started.elapsed();
    for round in 1..=6 {
        let name = format!("round-{round}");
        // Each file is written first, and then reported. What was reported must outlast the kill.
        let script = format!(
            "for file in many/*; do sed -i '1s/.*/{name}/' $file && echo $file; done; git commit -qm {name} many"
        );
        let reported = kill_during(&["--branch", &name, "shell", &script], span * 3).stdout;
        let kept = on_branch(&world, &name, &format!("grep -l {name} many/*; true")).stdout;
        assert!(reported.lines().all(|file| kept.lines().any(|kept| kept == file)), "{kept}");
        // A git that was killed leaves its lock, as it does anywhere.
        let unlock = "find .git/ -name '*.lock' -delete";
        on_branch(&world, &name, &format!("{unlock}; rm -f many/sed*; {script}; true"));
        assert_eq!(world.sh(&format!("git log -1 --format=%s {name}")), format!("{name}\n"));

        world.sh(&format!("sed -i '9s/.*/user-{round}/' many/*"));
        kill_during(&["apply", &name], span);
        if !world.sh(&format!("grep -L {name} many/* || true")).is_empty() {
            assert_eq!(state_of(&world, &name), "unapplied");
        }
        world.sh(unlock);
        world.runpen(&["apply", &name]).ok();
        let summary = world.sh("cat many/* | grep - | sort | uniq -c | tr -s ' '; git fsck --no-dangling; git log -1 --format=%s");
        assert_eq!(summary, format!(" {FILES} {name}\n {FILES} user-{round}\n{name}\n"));
    }
    assert!(kills > 0);
}

#[test]
fn branches_of_a_large_project_share_its_files_and_each_has_it_as_it_was() {
    let world = large_project();
    let megabytes = || {
        world.sh("du -sm ~/.local/state/runpen/branches | cut -f1").trim().parse::<u32>().unwrap()
    };
    world.sh("mkdir -p src/deep; echo a > src/deep/a; git add src; git commit -qm src");
    on_branch(&world, "first", "echo first > draft");
    world.sh("echo newer > node_modules/d; rm lines; git commit -qm second lines");
    let look = "cat draft node_modules/d; ls; git log -1 --format=%s";
    assert_eq!(
        on_branch(&world, "second", look).stdout,
        "1\nnewer\ndraft\nnode_modules\nsrc\nsecond\n"
    );
    assert_eq!(
        on_branch(&world, "first", look).stdout,
        "first\ndependency\ndraft\nlines\nnode_modules\nsrc\nsrc\n"
    );
    assert!((24..30).contains(&megabytes()));

    // A bare overlay refuses to rename a folder of its lower layer.
    on_branch(&world, "second", "git mv src lib && echo more >> node_modules/d");
    let diff = world.runpen(&["diff", "second", "--json"]).ok().json();
    assert_eq!(pick(&diff["files"], &["path"]), json!([["lib/deep/a"], ["src/deep/a"]]));
    world.runpen(&["undo", "second"]).ok();
    assert_eq!(on_branch(&world, "second", "cat src/deep/a node_modules/d").stdout, "a\nnewer\n");

    world.runpen(&["gc", "first", "--force"]).ok();
    assert_eq!(on_branch(&world, "second", "wc -c < node_modules/large").stdout, "25000000\n");
    world.runpen(&["gc", "second"]).ok();
    assert!(megabytes() <= 1);
}

#[test]
fn a_folder_whose_rename_was_killed_is_whole_in_the_next_run() {
    let world = large_project();
    world.sh("cd node_modules; mkdir many; seq 2000 | sed s,^,many/, | xargs touch");
    let run = world.start(&[
        "--branch",
        "work",
        "shell",
        "mv node_modules/many node_modules/moved; sleep 600",
    ]);
    let find = "ls -d ~/.local/state/runpen/branches/work-*/changes/files/node_modules/{.runpen-moving,moved}/1 2>&- || true";
    runpen_testkit::wait_until(|| !world.sh(find).is_empty(), || "for the rename".into());
    run.signal(Signal::KILL);
    run.wait();
    let count = "ls -A node_modules | wc -l; ls node_modules/m* | wc -l";
    assert_eq!(on_branch(&world, "work", count).stdout, "3\n2000\n");
}

#[test]
fn a_folder_of_the_base_that_is_slow_to_rename_is_the_commands_work() {
    let world = large_project();
    world.sh("for d in $(seq 80); do mkdir -p a/d$d; for f in 1 2 3 4; do echo $d $f > a/d$d/$f; done; done
        git add a; git commit -qm folders");
    on_branch(&world, "moved", "git mv a b");
    let changes = world.show()["changes"].clone();
    assert_eq!(pick(&changes, &["outside"]), json!(vec![[false]; 640]), "{changes}");
    world.runpen(&["undo", "moved"]).ok();
    let left = on_branch(&world, "moved", "find a -type f | wc -l; ls -d b .r* 2>/dev/null; true");
    assert_eq!(left.stdout, "320\n");
}

#[test]
fn a_branchs_runs_take_no_place_among_those_that_gc_keeps() {
    let world = project();
    world.in_box("echo 2 > draft").ok();
    on_branch(&world, "work", "true");
    world.runpen(&["gc", "--keep", "1"]).ok();
    assert_eq!(world.sh("$RUNPEN undo >&2; cat draft"), "1\n");
}
