//! The write journal: whose a change is, and undo of what no checkpoint covers.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use runpen_testkit::{World, wait_until};
use serde_json::json;

use crate::undo::{record, undo};
use crate::{pick, world};

/// Every name, kind, mode, target and byte.
const STATE: &str =
    "{ find . -mindepth 1 -printf '%p %y %m %l\\n'; find . -type f -exec cksum {} +; } | sort";
const DEPENDENCIES: &str = "mkdir -p node_modules/{a/lib,b,.bin}; cd node_modules
    echo a > a/lib/i.js; echo b > b/i.js; chmod 755 b/i.js; ln -s ../b/i.js .bin/b";

/// A run that carries out each line that it is sent, all within one command.
struct LiveRun {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl LiveRun {
    fn start(world: &World) -> Self {
        let script = "$SHELL -c 'while read -r line; do eval \"$line\" >&2; echo done; done'";
        let mut command = world.command(&world.binary, &["exec", "--", "sh", "-c", script]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut run = Self { child, answers };
        run.run("true");
        run
    }

    fn run(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        assert_eq!(answer, "done\n");
    }

    fn finish(mut self) {
        drop(self.child.stdin.take());
        assert!(self.child.wait().unwrap().success());
    }
}

/// A random change to `path`. A move also changes `other`.
fn random_change(random: &mut fastrand::Rng, path: &str, other: &str) -> String {
    let text = random.u32(..);
    let change = match random.u8(..8) {
        0 | 1 => format!("echo {text} > {path}"),
        2 => format!("echo {text} >> {path}"),
        3 => format!("rm -f {path}"),
        4 => format!("chmod 7{}0 {path}", random.u8(..8)),
        5 => format!("echo {text} > {path}.new; mv {path}.new {path}"),
        6 => format!("truncate -s 2 {path}"),
        _ => format!("mv {path} {other}"),
    };
    format!("{{ {change}; }} 2>/dev/null || true")
}

/// The host changes only files that the box has not changed yet, and does the same in a twin folder.
#[test]
fn of_random_writes_from_the_box_and_the_host_exactly_the_boxs_go_back() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let world = world();
        world.sh("for d in . src node_modules/p; do mkdir -p $d; for f in stays 0 1 2 3 4; do echo $d$f > $d/$f; done; done
            cp -a . ~/twin");
        let folders = [".", "src", "node_modules/p"];
        let mut boxs_paths = HashSet::new();
        let mut live = LiveRun::start(&world);
        let mut log = Vec::new();
        for _ in 0..60 {
            let [path, other] =
                [(); 2].map(|()| format!("{}/{}", random.choice(folders).unwrap(), random.u8(..8)));
            let change = random_change(&mut random, &path, &other);
            if random.u8(..3) == 0 {
                live.run(&change);
                log.push(format!("box: {change}"));
                boxs_paths.insert(path);
                boxs_paths.extend(change.contains(&other).then_some(other));
            } else if !boxs_paths.contains(&path) && !boxs_paths.contains(&other) {
                world.sh(&format!("{change}; cd ~/twin; {change}"));
                log.push(format!("host: {change}"));
            }
        }
        live.finish();

        let after_run = world.sh(STATE);
        let expected = world.sh(&format!("cd ~/twin; {STATE}"));
        assert_ne!(after_run, expected);
        let report = world.runpen(&["undo"]);
        assert_eq!(world.sh(STATE), expected, "seed {seed}: {log:#?} {report:?}");
        report.ok();
        world.runpen(&["redo"]).ok();
        assert_eq!(world.sh(STATE), after_run, "seed {seed}: {log:#?}");
    }
}

#[test]
fn a_change_belongs_to_its_own_command_among_several() {
    let world = world();
    let waiting = |name| format!("until [ -e /tmp/{name} ]; do sleep .01; done");
    let first = format!("touch /tmp/a; {}; echo 1 > one; touch /tmp/c", waiting("b"));
    let second = format!("{}; echo 2 > two; touch /tmp/b; {}", waiting("a"), waiting("c"));
    let daemon = format!("({}; echo 3 > three; touch /tmp/e) >/dev/null 2>&1 &", waiting("d"));
    world
        .in_box(&format!(
            "$SHELL -c '{daemon}'; $SHELL -c '{first}' & $SHELL -c '{second}'; wait $!; touch /tmp/d; {}; echo 4 > four",
            waiting("e")
        ))
        .ok();
    let why =
        |path| pick(&world.runpen(&["why", path, "--json"]).ok().json(), &["commands", "certain"]);
    assert_eq!(why("one"), json!([[[first], true]]));
    assert_eq!(why("two"), json!([[[second], true]]));
    assert_eq!(why("three"), json!([[[daemon], true]]));
    assert_eq!(why("four"), json!([[[], true]]));
}

#[test]
fn two_runs_in_one_project_each_own_their_changes() {
    let world = world();
    let mut first = LiveRun::start(&world);
    let mut second = LiveRun::start(&world);
    first.run("echo 1 > one");
    second.run("echo 2 > two");
    world.write("mine", "3");
    first.finish();
    second.finish();
    let outside = pick(&world.show()["changes"], &["path", "outside"]);
    let mut outside = outside.as_array().unwrap().clone();
    outside.sort_by_key(ToString::to_string);
    assert_eq!(json!(outside), json!([["mine", true], ["one", true], ["two", false]]));
    assert!(world.runpen(&["diff", "--stat"]).stdout.contains("1 file changed"));
    undo(&world, &["last"]);
    assert_eq!(world.sh("ls"), "mine\none\n");
}

#[test]
fn dependencies_go_back_run_by_run_and_step_by_step() {
    let mut world = world();
    world.sh(DEPENDENCIES);
    let original = world.sh(STATE);
    record(
        &mut world,
        &[
            "cd node_modules; echo 2 > b/i.js; mkdir -p c/__pycache__ c/empty; touch c/i.py c/__pycache__/i.pyc",
        ],
    );
    let after_first = world.sh(STATE);
    record(
        &mut world,
        &[
            "echo 3 >> node_modules/b/i.js",
            "rm -r node_modules; mkdir node_modules; ln -s b node_modules/a",
        ],
    );
    let after_second = world.sh(STATE);
    assert_eq!(
        world.show()["uncovered_changes"],
        json!([{"path": "node_modules", "content": "saved"}])
    );
    let why = world.runpen(&["why", "node_modules/b/i.js", "--json"]).ok().json();
    assert_eq!(why[1]["commands"], json!(["echo 3 >> node_modules/b/i.js"]));

    undo(&world, &["--to", "2"]);
    assert_eq!(world.read("node_modules/b/i.js"), "2\n3\n");
    world.runpen(&["redo"]).ok();
    assert_eq!(world.sh(STATE), after_second);

    let text = world.runpen(&["undo"]).ok().stdout;
    assert!(text.contains("in node_modules: 4 files added, 1 file deleted"), "{text}");
    // What a cache held is not saved, and neither is an empty folder.
    let without_caches = |state: &str| -> Vec<String> {
        let kept = state.lines().filter(|line| !line.contains("pyc") && !line.contains("empty"));
        kept.map(Into::into).collect()
    };
    assert_eq!(without_caches(&world.sh(STATE)), without_caches(&after_first));
    let first = world.runpen(&["list", "--json"]).json()[1]["id"].as_str().unwrap().to_owned();
    undo(&world, &[&first]);
    assert_eq!(world.sh(STATE), original);
}

#[test]
fn a_new_folder_of_dependencies_goes_whole() {
    let world = world();
    world.in_box("mkdir -p .venv/include .venv/lib/__pycache__; cd .venv; touch pyvenv.cfg lib/a.py lib/__pycache__/a.pyc; ln -s lib lib64").ok();
    assert_eq!(undo(&world, &[])["not_undone"], json!([]));
    assert_eq!(world.sh("ls -A"), "");
}

#[test]
fn a_dependency_that_the_user_has_changed_since_is_a_conflict() {
    let world = world();
    world.sh(DEPENDENCIES);
    world.in_box("echo run | tee node_modules/a/lib/i.js node_modules/b/i.js").ok();
    world.write("node_modules/b/i.js", "mine\n");
    let refused = world.runpen(&["undo", "--json"]);
    assert_eq!(refused.json()["conflicts"], json!(["node_modules/b/i.js"]));
    undo(&world, &["node_modules/a"]);
    assert_eq!(world.sh("cat node_modules/a/lib/i.js node_modules/b/i.js"), "a\nmine\n");
}

#[test]
fn a_large_file_goes_back_however_its_size_has_changed() {
    let mut world = world();
    world.sh(
        "yes | head -c 70M > shrunk; cp shrunk patched; echo small | tee grown edited_and_grown",
    );
    let original = world.sh(STATE);
    record(
        &mut world,
        &[
            "echo oops > shrunk; printf x 1<> patched; echo 2 > edited_and_grown",
            "echo more >> shrunk; truncate -s 70M grown edited_and_grown new",
        ],
    );
    assert_eq!(undo(&world, &[])["not_undone"], json!([]));
    assert_eq!(world.sh(STATE), original);
}

#[test]
fn what_is_not_saved_is_named() {
    let world = world();
    world.sh("git init -q; echo build > .gitignore; mkdir build; echo mine > build/notes; truncate -s 3G huge");
    world.in_box("echo oops | tee build/notes huge; mkdir __pycache__; touch __pycache__/a").ok();
    let undone = world.runpen(&["undo", "--json"]);
    assert_eq!(undone.status.code(), Some(1));
    assert_eq!(
        undone.json()["not_undone"],
        json!([
            "huge: it was not saved: a run saves at most 2 GiB of such files",
            "build: build output and excluded paths are not saved",
        ])
    );
    assert_eq!(undone.json()["caches"], json!(["__pycache__"]));
}

#[test]
fn saved_files_go_with_their_run() {
    let world = world();
    world.sh(DEPENDENCIES);
    world.in_box("rm -r node_modules").ok();
    let count = "find ~/.local/state/runpen/saved -type f | wc -l";
    assert_eq!(world.sh(count), "3\n");
    world.runpen(&["gc", "--older-than", "0s"]).ok();
    assert_eq!(world.sh(count), "0\n");
}

#[test]
fn a_write_does_not_reach_a_hard_link_outside() {
    let world = world();
    world.sh("mkdir -p ~/cache .venv; touch .venv/pyvenv.cfg; echo shared | tee ~/cache/{a,b}; chmod 644 ~/cache/b
        ln ~/cache/a .venv/a; ln ~/cache/a twin; ln ~/cache/b .venv/b");
    world.in_box("echo more >> .venv/a; chmod 600 .venv/b").ok();
    assert_eq!(
        world.sh("cat ~/cache/a twin; stat -c %a ~/cache/b .venv/b"),
        "shared\nshared\nmore\n644\n600\n"
    );
    undo(&world, &[]);
    assert_eq!(world.sh("cat .venv/a twin; stat -c %a .venv/b"), "shared\nshared\n644\n");
}

#[test]
fn nor_does_a_change_through_a_descriptor_that_is_open_for_reading() {
    let world = world();
    world.sh("echo shared > ~/outside; chmod 644 ~/outside; ln ~/outside linked");
    let set_mode = "python3 -c 'import os; os.fchmod(os.open(\"linked\", 0), 0o600)'";
    let run = world.in_box(&format!("{set_mode}; echo x 3< linked >> /proc/self/fd/3; true")).ok();
    assert_eq!(run.stderr.matches("Operation not permitted").count(), 2, "{run:?}");
    assert_eq!(world.sh("cat ~/outside; stat -c %a ~/outside"), "shared\n644\n");
}

#[test]
fn folders_that_the_box_copies_back_keep_their_modes() {
    let world = world();
    world.sh(DEPENDENCIES);
    let original = world.sh(STATE);
    world.in_box("mv node_modules /tmp; mv /tmp/node_modules .; touch new").ok();
    undo(&world, &[]);
    assert_eq!(world.sh(STATE), original);
}

#[test]
fn the_users_commits_stay_when_the_box_packs_the_refs() {
    for housekeeping in ["git gc -q", "git branch -qD old"] {
        let world = world();
        world.sh("git init -qb main; git commit -qm first --allow-empty; git branch old; git pack-refs --all");
        let mut run = LiveRun::start(&world);
        world.sh("git commit -qm mine --allow-empty; git checkout -qb new");
        let refs = world.sh("git show-ref");
        run.run(housekeeping);
        run.finish();
        undo(&world, &[]);
        assert_eq!(world.sh("git show-ref"), refs, "{housekeeping}");
    }
}

#[test]
fn with_no_journal_the_run_says_so_once_and_undo_marks_what_it_infers() {
    let cases: [(&[&str], _); 2] =
        [(&["--no-journal"], "it is switched off"), (&["--box", "none"], "it has no box")];
    for (options, reason) in cases {
        let world = world();
        world.sh(DEPENDENCIES);
        let run = [options, &["exec", "--", "sh", "-c", "echo 1 > a; rm -r node_modules"]].concat();
        let said = world.runpen(&run).ok().stderr;
        assert_eq!(said.matches(&format!("no write journal, since {reason}")).count(), 1, "{said}");
        let undone = world.runpen(&["undo"]);
        assert_eq!(undone.status.code(), Some(1));
        assert!(undone.stdout.contains("deleted a (inferred)"), "{undone:?}");
        assert!(undone.stdout.contains("node_modules: it was deleted"), "{undone:?}");
    }
    let world = world();
    assert!(!world.in_box("echo 1 > a").ok().stderr.contains("journal"));
    assert_eq!(undo(&world, &[])["inferred"], json!([]));
}

#[test]
fn an_autorun_file_that_the_user_writes_is_not_blamed_on_the_run() {
    let world = world();
    let script = "echo > .envrc; until [ -e .npmrc ]; do sleep 0.05; done";
    let running = world.start(&["exec", "--", "sh", "-c", script]);
    world.wait_for_file(".envrc");
    world.write(".npmrc", "a=1\n");
    let said = running.wait().ok().stderr;
    assert!(said.contains("on this machine: .envrc; read them"), "{said}");
    assert!(said.contains("did not see the agent write them: .npmrc;"), "{said}");

    world.write("env.sh", "export A=1\n");
    let said = world.in_box("ln -sf env.sh .envrc").ok().stderr;
    assert!(said.contains("on this machine: .envrc, env.sh; read them"), "{said}");
    assert!(!said.contains("did not see"), "{said}");
}

#[test]
fn after_a_kill_saved_files_come_back_by_force() {
    let world = world();
    world.sh(DEPENDENCIES);
    let original = world.sh(STATE);
    let mut live = LiveRun::start(&world);
    live.run("rm -r node_modules/a");
    live.child.kill().unwrap();
    live.child.wait().unwrap();
    undo(&world, &["--force"]);
    assert_eq!(world.sh(STATE), original);
}

#[test]
fn a_git_setting_that_the_box_did_not_write_is_said_to_be_perhaps_the_users() {
    let world = world();
    world.sh("git init -q");
    let run = world.start(&[
        "exec",
        "--",
        "sh",
        "-c",
        "touch started; until [ -e go ]; do sleep .01; done",
    ]);
    world.wait_for_file("started");
    world.sh("git config core.pager most; echo true > .git/hooks/pre-commit; touch go");
    let said = run.wait().ok().stderr;
    assert!(
        said.contains("may be your own") && said.contains("unless you made the change"),
        "{said}"
    );

    let said = world.in_box("git config core.pager most; git config user.name Other").ok().stderr;
    assert!(said.contains("held back") && !said.contains("your own"), "{said}");
    let not_undone = undo(&world, &[])["not_undone"].to_string();
    assert!(not_undone.contains(".git/config: it has changed since"), "{not_undone}");
}

/// Waits until the record of the live run has a change that `why` can explain.
fn wait_until_sealed(world: &World, path: &str) {
    let is_known = || world.runpen(&["why", path, "--json"]).ok().json() != json!([]);
    wait_until(is_known, || format!("for a change to {path}"));
}

#[test]
fn a_save_after_the_boxs_is_a_conflict_even_while_a_build_goes_on() {
    let world = world();
    world.sh(DEPENDENCIES);
    world.sh("git init -q; echo target > .gitignore; mkdir target; echo 1 > a");
    let mut live = LiveRun::start(&world);
    live.run("while [ ! -e /tmp/stop ]; do echo > target/o; sleep .002; done & :");
    live.run("echo run | tee -a a node_modules/b/i.js");
    wait_until_sealed(&world, "a");
    wait_until_sealed(&world, "node_modules");
    world.sh("echo mine | tee -a a node_modules/b/i.js");
    live.run("echo again >> node_modules/b/i.js; touch /tmp/stop; wait");
    live.finish();
    let refused = world.runpen(&["undo", "--json"]).json();
    assert_eq!(refused["conflicts"], json!(["a", "node_modules/b/i.js"]));
}

#[test]
fn what_is_moved_is_saved_though_it_is_output_or_over_the_budget() {
    let world = world();
    world.sh("git init -q; echo dist > .gitignore; mkdir dist; echo mine > dist/data");
    let original = world.sh(STATE);
    world.in_box("mv dist old; echo more >> old/data").ok();
    undo(&world, &[]);
    assert_eq!(world.sh(STATE), original);

    world.sh("truncate -s 3G huge");
    world.in_box("mv huge moved").ok();
    assert_eq!(world.sh("stat -c %h moved"), "2\n");
}

#[test]
fn modes_go_back_in_dependencies_and_after_an_acl() {
    let world = world();
    world.sh(DEPENDENCIES);
    world.sh("touch plain");
    let original = world.sh(STATE);
    let acl = "import os, struct; entries = [struct.pack('<HHi', tag, 7, -1) for tag in (1, 4, 32)]
os.setxattr('plain', 'system.posix_acl_access', struct.pack('<I', 2) + b''.join(entries))";
    world.in_box(&format!("chmod 500 node_modules/a; python3 -c \"{acl}\"")).ok();
    assert_eq!(world.sh("stat -c %a plain"), "777\n");
    undo(&world, &[]);
    assert_eq!(world.sh(STATE), original);
}

#[test]
fn a_saved_file_that_has_changed_through_another_name_is_not_taken_for_the_original() {
    let world = world();
    world.sh(DEPENDENCIES);
    world.sh("ln node_modules/b/i.js ~/other");
    world.in_box("rm -r node_modules/b").ok();
    world.sh("echo edited >> ~/other");
    let undone = world.runpen(&["undo"]);
    assert!(
        undone.status.code() == Some(1) && undone.stdout.contains("has been changed"),
        "{undone:?}"
    );
    assert!(!world.path("node_modules/b/i.js").exists());
}

#[test]
fn a_killed_run_that_only_made_a_large_file_is_not_passed_over() {
    let world = world();
    world.in_box("echo 1 > earlier").ok();
    let mut live = LiveRun::start(&world);
    live.run("truncate -s 70M large");
    live.child.kill().unwrap();
    live.child.wait().unwrap();
    let undone = world.runpen(&["undo"]);
    assert!(undone.status.code() == Some(1) && undone.stdout.contains("large: "), "{undone:?}");
    assert!(world.path("earlier").exists());
}
