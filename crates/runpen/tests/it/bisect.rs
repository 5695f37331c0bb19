//! `runpen bisect` in real boxes. `output.rs` has its exact words.

use runpen_scripted::Turn;
use runpen_testkit::World;
use serde_json::{Value, json};

use crate::output::{add_provider, project, record};

/// The step, the command and the verdict.
fn bisect(world: &World, args: &[&str]) -> Value {
    let report = world.runpen(&[&["bisect", "--json"], args].concat()).ok().json();
    json!([report["step"], report["command"], report["verdict"]])
}

#[test]
fn a_break_among_60_steps_is_found_in_at_most_8_tries() {
    let mut world = project();
    let command = |step| {
        format!("echo {} >> log", if step == 37 { "planted".into() } else { format!("{step}") })
    };
    record(&mut world, (1..=60).map(|step| Turn::shell(command(step))).collect());
    let before = world.fingerprint();

    // The provider is gone, and what one try writes must reach neither the project nor the next try.
    let check = "[ ! -e tried ] || exit 200; touch tried; ! grep -qs planted log";
    let report = world.runpen(&["bisect", "--json", "--", check]).ok().json();

    assert_eq!((&report["step"], &report["command"]), (&json!(37), &json!("echo planted >> log")));
    assert!(report["tries"].as_u64().unwrap() <= 8, "{report}");
    assert_eq!(world.fingerprint(), before);
    assert_eq!(world.runpen(&["list", "--json"]).json().as_array().unwrap().len(), 1);
    world.runpen(&["undo", report["run"].as_str().unwrap(), "--to", "37"]).ok();
    assert!(world.read("log").ends_with("\n36\n"));
}

#[test]
fn todays_build_output_is_not_taken_for_an_old_checkpoints() {
    let mut world = project();
    world.write(".gitignore", "target\n");
    world.write("Makefile", "target/out: greeting.txt\n\tcp greeting.txt target/out\n");
    world.sh("mkdir target; touch target/CACHEDIR.TAG; make");
    let commands =
        ["echo fine >> greeting.txt", "echo broken >> greeting.txt", "touch other; make"];
    record(&mut world, commands.map(Turn::shell).into());
    assert_eq!(world.show()["left_out"][0]["path"], "target");

    let found = bisect(&world, &["--", "make && ! grep broken target/out"]);

    assert_eq!(found, json!([2, commands[1], "found"]));
}

#[test]
fn compiled_python_of_another_version_is_not_used() {
    let mut world = project();
    world.write(".gitignore", "__pycache__\n");
    // Each version has the size and the time that the compiled file expects.
    let set = |value| format!("echo X={value} > m.py; touch -d @1700000000 m.py");
    world.sh(&format!("{}; python3 -c 'import m'", set(1)));
    record(&mut world, [2, 3].map(|value| Turn::shell(set(value))).into());
    let found = bisect(&world, &["--", "python3", "-c", "import m; assert m.X < 3"]);
    assert_eq!(found, json!([2, set(3), "found"]));
}

#[test]
fn a_check_that_is_newer_than_the_run_starts_where_the_user_stands() {
    let mut world = project();
    world.write("sub/value", "good\n");
    record(&mut world, ["touch a", "echo bad > sub/value", "touch b"].map(Turn::shell).into());
    world.write_program("sub/check.sh", "#!/bin/sh\ngrep -q good value\n");
    let found = world.sh("cd sub; $RUNPEN bisect --with check.sh -- ./check.sh");
    assert!(found.contains("first fails after step 2"), "{found}");
}

#[test]
fn forks_branches_imports_and_killed_runs_are_bisected() {
    let mut world = project();
    record(&mut world, ["touch a", "touch b", "rm old.txt"].map(Turn::shell).into());
    let check = ["--", "cat", "old.txt"];
    let advice = |world: &World| world.runpen(&[&["bisect"], &check[..]].concat()).ok().stdout;
    world.runpen(&["export", "-o", "../run.runpen"]).ok();

    let _provider = add_provider(&world, "local", "mv old.txt older.txt");
    world.runpen(&["fork", "--from", "2", "--model", "local/m"]).ok();
    let of_fork = advice(&world);
    assert!(
        of_fork.contains("renamed old.txt -> older.txt") && !of_fork.contains("undo"),
        "{of_fork}"
    );

    let other = project();
    let bundle = world.path("../run.runpen");
    other.runpen(&["import", bundle.to_str().unwrap()]).ok();
    let of_import = advice(&other);
    assert!(of_import.contains("after step 3") && !of_import.contains("undo"), "{of_import}");

    let script = "$SHELL -c 'touch a'; $SHELL -c 'rm old.txt'; $SHELL -c 'touch b'";
    other.runpen(&["--branch", "work", "exec", "--", "sh", "-c", script]).ok();
    assert_eq!(
        bisect(&other, &[&["work"], &check[..]].concat()),
        json!([0, "rm old.txt", "found"])
    );

    let killed =
        other.start(&["exec", "--", "sh", "-c", &format!("{script}; touch ready; sleep 99")]);
    other.wait_for_file("ready");
    drop(killed);
    assert_eq!(bisect(&other, &check), json!([0, "rm old.txt", "found"]));
}

#[test]
fn a_checks_output_takes_no_disk_and_little_memory_and_its_end_is_shown() {
    let mut world = project();
    record(&mut world, vec![Turn::shell("touch broken")]);
    let check = "head -c 700000000 /dev/zero | tr -c x x; echo; echo the end; ! test -e broken";
    // No file may pass 200 MB.
    let said =
        world.sh(&format!("ulimit -d 500000 -f 200000 -t 60; $RUNPEN bisect -- '{check}' 2>&1"));
    assert!(said.contains("touch broken") && said.contains("│ the end\n"), "{said}");
}
