//! A replay's verdict on what real test runners print, and a teammate's bundle.

use std::path::Path;

use runpen_scripted::Turn;
use runpen_testkit::{World, tool};
use serde_json::json;

use crate::undo::record;
use crate::{headless, pick, world};

/// Records `agent` as it runs `runner`, mends `file` and runs that again. The replay must be identical.
fn a_fix_replays(world: &mut World, agent: &str, runner: &str, file: &str) {
    world.sh("git init -q; printf 'target\\nnode_modules\\n' > .gitignore; git add .; git commit -qm first");
    let commands = [
        runner,
        &format!("sed -i 's/a - b/a + b/' {file}"),
        runner,
        "git commit -qam Add; git log",
    ];
    let mut turns: Vec<_> = commands.map(Turn::shell).into();
    turns.push(Turn::say("Done."));
    let provider = world.provider_for(agent, turns);
    world.runpen(&headless(agent, "Mend the sum")).ok();
    let shown = world.show();
    let exits = pick(&shown["commands"], &["exit_code"]);
    assert!(exits[0] != json!([0]) && exits[2] == json!([0]), "{:#}", shown["commands"]);
    world.go_offline(provider);
    world.assert_replays_identical();
}

fn write_python_tests(world: &World) {
    world.write("sums.py", "def add(a, b):\n    return a - b\n");
    world.write(
        "test_sums.py",
        "import random, tempfile, time, unittest\nfrom sums import add\n\nclass Sums(unittest.TestCase):\n    def test_add(self):\n        time.sleep(random.random() / 10)\n        self.assertEqual(add(1, 2), 3, (object(), tempfile.mkdtemp()))\n",
    );
}

/// `imports` gives the tests `it` and `assert`.
fn with_node_tests(imports: &str, ending: &str) -> World {
    let mut world = world();
    world.put_on_path(tool("test-runners/node_modules/.bin").to_str().unwrap());
    world.write("package.json", "{}");
    world.write("sums.cjs", "exports.add = (a, b) => a - b;\n");
    let wait = "await new Promise((done) => setTimeout(done, Math.random() * 400));";
    world.write(
        &format!("a.test.{ending}"),
        format!(
            "{imports}\nit('adds', async () => {{ {wait} assert.equal(sums.add(1, 2), 3); }});\n"
        ),
    );
    world.write(
        &format!("b.test.{ending}"),
        format!("{imports}\nit('waits', async () => {{ {wait} }});\n"),
    );
    world
}

const REQUIRES: &str = "const assert = require('assert'), sums = require('./sums.cjs');";

#[test]
fn unittest_replays_identical() {
    let mut world = world();
    write_python_tests(&world);
    a_fix_replays(&mut world, "claude", "python3 -B -m unittest", "sums.py");
}

#[test]
fn cargo_replays_identical_though_todays_build_is_of_later_sources() {
    let mut world = world();
    world.put_on_path(Path::new(env!("CARGO")).parent().unwrap().to_str().unwrap());
    world.write("Cargo.toml", "[package]\nname = 'sums'\nversion = '1.0.0'\nedition = '2021'\n[lib]\npath = 'lib.rs'\ndoctest = false\n");
    world.write("lib.rs", "pub fn add(a: i32, b: i32) -> i32 { a - b }\n#[test] fn one() { assert_eq!(add(1, 2), 3) }\n#[test] fn two() { assert_eq!(add(2, 2), 4) }\n");
    a_fix_replays(&mut world, "codex", "cargo test --offline", "lib.rs");
}

#[test]
fn real_pytest_replays_identical() {
    let mut world = world();
    world.put_on_path(tool("test-runners/venv/bin").to_str().unwrap());
    write_python_tests(&world);
    a_fix_replays(&mut world, "gemini", "pytest --durations=3", "sums.py");
}

#[test]
fn real_mocha_replays_identical() {
    a_fix_replays(
        &mut with_node_tests(REQUIRES, "js"),
        "opencode",
        "mocha '*.test.js'",
        "sums.cjs",
    );
}

#[test]
fn real_jest_replays_identical() {
    a_fix_replays(
        &mut with_node_tests(REQUIRES, "js"),
        "claude",
        "jest --showSeed --verbose",
        "sums.cjs",
    );
}

#[test]
fn real_vitest_replays_identical() {
    let imports = "import assert from 'assert'; import sums from './sums.cjs';";
    a_fix_replays(
        &mut with_node_tests(imports, "mjs"),
        "claude",
        "vitest run --globals --no-cache",
        "sums.cjs",
    );
}

#[test]
fn real_go_replays_identical() {
    let mut world = world();
    world.write("go.mod", "module sums\n");
    world.write("sums.go", "package sums\n\nfunc Add(a, b int) int { return a - b }\n");
    world.write("sums_test.go", "package sums\n\nimport \"testing\"\n\nfunc TestAdd(t *testing.T) {\n\tif Add(1, 2) != 3 {\n\t\tt.Fatal(t.TempDir())\n\t}\n}\n");
    a_fix_replays(&mut world, "claude", "go test -v -shuffle=on ./...", "sums.go");
}

#[test]
fn a_broken_dependency_is_the_first_difference_and_the_users_patterns_take_the_rest() {
    let mut world = world();
    world.write("node_modules/result", "37 passed in 0.03s\n");
    world.write("CLAUDE.md", "Use tabs.\n");
    record(&mut world, &["echo took $(date +%N) ticks", "cat node_modules/result"]);
    world.write("node_modules/result", "37 failed in 0.50s\n");
    world.write("CLAUDE.md", "Use spaces.\n");

    let report = world.replay();
    assert_eq!(
        pick(&report["differences"], &["step", "kind"]),
        json!([[2, "output"], [1, "output"]]),
        "{report:#}"
    );
    assert_eq!(report["first_difference"]["replayed"], "37 failed in <time>");
    assert!(report["notes"].to_string().contains(
        "today's instructions differ from the recorded ones, which the replay used: CLAUDE.md;"
    ));

    world.write("node_modules/result", "37 passed in 9.00s\n");
    world.runpen(&["replay", "--strict", "--ignore", r"\d+ ticks"]).ok();
    world.write("~/.config/runpen/config.toml", r"replay.ignore = ['^took \d+']");
    world.assert_replays_identical();
}

#[test]
fn a_trusted_import_borrows_dependency_folders_and_nothing_else() {
    let mut sender = world();
    sender.write("~/.config/runpen/config.toml", "checkpoint.exclude = ['private', 'dist']");
    sender.sh("mkdir node_modules private dist; echo dependency > node_modules/a; touch private/key dist/a");
    record(&mut sender, &["cat node_modules/a", "cat private/key dist/a 2>/dev/null; true"]);
    sender.runpen(&["export", "-o", "../run.runpen"]).ok();
    let bundle = sender.path("~/run.runpen");

    let mut world = world();
    world.sh("mkdir node_modules private dist ~/bin; echo dependency > node_modules/a; echo MINE | tee private/key dist/a; ln -s $RUNPEN ~/bin/runpen-demo-agent");
    world.put_on_path("~/bin");
    world.runpen(&["import", bundle.to_str().unwrap()]).ok();
    assert_eq!(world.replay()["verdict"], "diverged");
    let trusted =
        world.runpen(&["import", "--trust", "--json", bundle.to_str().unwrap()]).ok().json();
    let trusted = trusted["id"].as_str().unwrap();
    world.runpen(&["replay", "--strict", trusted]).ok();

    // A fork has that trust, and a bundle of the run does not carry it.
    let _model = crate::forks::local_provider(&world, "local", 0, &["cat node_modules/a"]);
    world
        .runpen(&[
            "fork",
            trusted,
            "--from",
            "1",
            "--model",
            "local/m",
            "--verify",
            "test -e node_modules/a -a ! -e private/key",
        ])
        .ok();
    world.assert_replays_identical();
    world.runpen(&["export", trusted, "-o", "../again.runpen"]).ok();
    let again = world.runpen(&["import", "--json", "../again.runpen"]).ok().json();
    assert_eq!(world.runpen(&["replay", again["id"].as_str().unwrap()]).status.code(), Some(1));
}
