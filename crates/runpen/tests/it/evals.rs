//! Variants of a fork, and `runpen eval` on this machine.

use runpen_scripted::{Provider, Turn};
use runpen_testkit::{World, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::forks::{last_run_id, local_provider};
use crate::undo::record;
use crate::{for_each_agent, headless, last_request, main_calls, pick, world};

for_each_agent!(todays_instructions_reach_the_model_in_place_of_the_recorded_ones);

fn todays_instructions_reach_the_model_in_place_of_the_recorded_ones(agent: &str) {
    let mut world = world();
    let file = match agent {
        "claude" => "CLAUDE.md",
        "gemini" => "GEMINI.md",
        _ => "AGENTS.md",
    };
    // This text is too short to be looked for, so only the agent's own notes can bring the new one.
    world.write(file, "OLD-ONE");
    world.sh("git init -q; git add .; git commit -qm first");
    let turns =
        vec![Turn::shell("echo EARLY-$(echo RESULT)"), Turn::shell("true"), Turn::say("Done.")];
    let provider = world.provider_for(agent, turns);
    world.runpen(&headless(agent, "the task")).ok();
    world.write(file, "NEW-RULES\n");

    let plain = world.runpen(&["fork", "--from", "3"]).ok();
    assert!(plain.stderr.contains(&format!("add `--with {file}`")), "{plain:?}");
    assert!(last_request(&provider).contains("OLD-ONE"));

    let seen = main_calls(&provider).len();
    world
        .runpen(&["fork", "--from", "2", "--with", file, "--verify", &format!("grep NEW {file}")])
        .ok();
    let calls = main_calls(&provider).split_off(seen);
    assert_eq!(calls.len(), 2);
    for call in calls {
        let body = String::from_utf8_lossy(&call.body);
        let counts =
            ["NEW-RULES", "OLD-ONE", "EARLY-RESULT"].map(|text| body.matches(text).count());
        assert_eq!(counts, [1, 0, 1]);
    }
    assert_eq!(world.show()["changes"], json!([]));
    world.go_offline(provider);
    world.assert_replays_identical();
}

/// Records a task whose `check` fails, and starts the models `good`, which mends it, and `cheat`.
pub fn a_task_and_two_models(world: &mut World) -> (String, [Provider; 2]) {
    world.write("answer", "wrong\n");
    world.write("tests/check", "grep -x right answer\n");
    record(world, &["cat answer"]);
    world.env.remove("HTTP_PROXY");
    let models = [
        local_provider(world, "good", 0, &["test ! -e tests/hidden && echo right > answer"]),
        local_provider(world, "cheat", 0, &["echo true > tests/check"]),
    ];
    world.sh("printf '[prices]\\n\"good/m\" = { input = 0, output = 1000 }\\n\"cheat/m\" = { input = 0, output = 1000 }\\n' >> ~/.config/runpen/config.toml");
    world.write("evals/hidden", "");
    (last_run_id(world), models)
}

pub fn suite(top: &str, source: &str) -> String {
    format!(
        r#"{top}
[[task]]
name = "mend"
{source}
verify = "test -e tests/hidden && sh tests/check"
verify_with = ["tests", {{ from = "hidden", to = "tests/hidden" }}]

[[variant]]
name = "cheat"
model = "cheat/m"
threshold = 0

[[variant]]
name = "good"
model = "good/m"
"#
    )
}

#[test]
fn a_suite_has_a_table_a_threshold_and_checks_that_the_agent_cannot_edit() {
    let mut world = world();
    let (run, _models) = a_task_and_two_models(&mut world);
    let idle = format!(
        "[[task]]\nname = 'idle'\nrun = '{run}'\nsetup = 'touch ready'\nverify = 'test -e ready'"
    );
    world.write(
        "evals/suite.toml",
        suite("repeat = 2\nthreshold = 1", &format!("run = '{run}'")) + &idle,
    );
    let before = world.fingerprint();
    let ended =
        world.runpen(&["eval", "evals/suite.toml", "--junit", "../out/junit.xml", "--json"]).ok();
    let report = ended.json();
    assert_eq!(
        pick(&report["variants"], &["name", "passed", "total", "cost"]),
        json!([["cheat", 2, 4, 0.16], ["good", 4, 4, 0.16]])
    );
    assert_eq!(report["variants"][1]["difference"]["value"], 0.5);
    assert_eq!(
        pick(&report["tasks"], &["name", "passes_at_start"]),
        json!([["mend", false], ["idle", true]])
    );
    assert!(
        ended.stderr.contains("the check of `idle` passes before")
            && ended.stderr.contains("8 of 8: ")
    );
    assert!(
        world.read("~/out/junit.xml").contains(r#"name="cheat" tests="4" failures="2" errors="0""#)
    );
    assert_eq!(world.fingerprint(), before);
    // What the set-up made is none of the agent's work.
    let trial = report["trials"][3]["run"].as_str().unwrap();
    assert_eq!(
        pick(&world.runpen(&["show", "--json", trial]).ok().json()["changes"], &["path"]),
        json!([["answer"]])
    );

    world.write(
        "evals/suite.toml",
        suite("", &format!("run = '{run}'")).replace("threshold = 0", "threshold = 0.5"),
    );
    let below = world.runpen(&["eval", "evals/suite.toml"]);
    assert_eq!(below.status.code(), Some(1), "{below:?}");
    assert!(
        below.stdout.contains("good        1/1  100% (21 to 100)  +100 (-51 to +100)  $0.04"),
        "{}",
        below.stdout
    );

    // `compare` holds the original run to the same check.
    let compared = world
        .runpen(&["compare", &run, "--models", "good/m", "--verify", "sh tests/check"])
        .ok()
        .stdout;
    let rows: Vec<_> = compared.lines().skip(1).collect();
    assert!(
        rows[0].starts_with("original: ")
            && rows[0].ends_with("failed")
            && rows[1].ends_with("passed"),
        "{compared}"
    );
}

#[test]
fn a_failure_of_the_machinery_is_tried_again_and_only_what_is_open_is_resumed() {
    let mut world = world();
    let (run, [good, _cheat]) = a_task_and_two_models(&mut world);
    world.write("evals/suite.toml", suite("", &format!("run = '{run}'")));
    good.guard_with(|request| {
        let has_begun = request.conversation.as_ref()?.answers().next().is_some();
        has_begun.then(|| (503, json!({"error": {"message": "overloaded"}})))
    });
    let first = world.runpen(&["eval", "evals/suite.toml", "--json"]);
    assert_eq!(first.status.code(), Some(2), "{first:?}");
    let trials = &first.json()["trials"];
    assert_eq!(pick(trials, &["passed", "tries"]), json!([[false, 1], [null, 3]]));
    assert!(trials[1]["error"].as_str().unwrap().contains("status 503"));

    good.guard_with(|_| None);
    let second = world.runpen(&["eval", "evals/suite.toml", "--json"]).ok().json();
    assert_eq!((&second["trials"][0], &second["trials"][1]["passed"]), (&trials[0], &json!(true)));

    world.write(
        "evals/suite.toml",
        suite("", &format!("run = '{run}'")).replace("good/m", "nobody/m"),
    );
    let refused = world.runpen(&["eval", "evals/suite.toml"]);
    assert!(
        refused.stderr.starts_with("error: the task `mend` cannot run with the variant `good`"),
        "{refused:?}"
    );
}

#[test]
fn the_cap_on_cost_holds_for_all_trials_together() {
    let mut world = world();
    let (run, _models) = a_task_and_two_models(&mut world);
    world.write("evals/suite.toml", suite("repeat = 2", &format!("run = '{run}'")));
    let eval = |dollars| {
        world.runpen(&["eval", "evals/suite.toml", "--json", "--jobs", "1", "--max-cost", dollars])
    };
    // Each call costs $0.02, so the second trial is stopped half way.
    let capped = eval("0.06");
    assert!(
        capped.status.code() == Some(2) && capped.stderr.contains("`--max-cost` was reached"),
        "{capped:?}"
    );
    assert_eq!(
        pick(&capped.json()["trials"], &["passed"]),
        json!([[false], [null], [null], [null]])
    );
    assert_eq!(capped.json()["spent"], 0.06);
    assert_eq!(eval("1").ok().json()["spent"], 0.18);
}

#[test]
fn an_interrupt_or_a_kill_leaves_no_trial_running() {
    let mut world = world();
    let (run, [good, _cheat]) = a_task_and_two_models(&mut world);
    world.write("evals/suite.toml", suite("", &format!("run = '{run}'")));
    good.set_script(vec![Turn::shell("sleep 999")]);
    let states = || pick(&world.runpen(&["list", "--json"]).ok().json(), &["status"]).to_string();
    for signal in [Signal::INT, Signal::KILL] {
        let seen = good.requests().len();
        let running = world.start(&["eval", "evals/suite.toml", "--json", "--jobs", "1"]);
        wait_until(|| good.requests().len() > seen, || "for the second trial".into());
        assert!(states().contains("running"));
        assert!(
            world
                .runpen(&["eval", "evals/suite.toml"])
                .stderr
                .contains("is being evaluated already")
        );
        running.signal(signal);
        let ended = running.wait();
        assert!(signal == Signal::KILL || ended.status.code() == Some(130), "{ended:?}");
        wait_until(|| !states().contains("running"), states);
    }
    good.set_script(vec![Turn::say("No.")]);
    assert!(
        world
            .runpen(&["eval", "evals/suite.toml"])
            .ok()
            .stderr
            .contains("going on with 1 trial; 1 had ended")
    );
}

#[test]
fn shards_of_a_bundles_suite_run_apart_and_join() {
    let mut world = world();
    let (_, _models) = a_task_and_two_models(&mut world);
    world.put_on_path("~/bin");
    world.runpen(&["export", "-o", "evals/mend.runpen"]).ok();
    world.write("evals/suite.toml", suite("repeat = 2", "bundle = 'mend.runpen'"));
    world.sh("for n in 1 2 3; do XDG_DATA_HOME=~/data$n XDG_STATE_HOME=~/state$n $RUNPEN eval evals/suite.toml --shard $n/3 --json > ~/$n.json; done");
    let join = |files: &[&str]| {
        world.runpen(&[&["eval", "evals/suite.toml", "--json", "--join"], files].concat())
    };
    assert!(join(&["../1.json", "../2.json"]).stderr.contains("have 3 of the 4 trials"));
    let whole = join(&["../3.json", "../1.json", "../2.json"]).ok().json();
    assert_eq!(pick(&whole["variants"], &["passed", "total"]), json!([[0, 2], [2, 2]]));
    world.sh("sed -i 's/threshold = 0/threshold = 1/' evals/suite.toml");
    assert_eq!(join(&["../1.json", "../2.json", "../3.json"]).status.code(), Some(1));
    world.sh("sed -i 's/sh tests/bash tests/' evals/suite.toml");
    assert!(join(&["../1.json"]).stderr.contains("it is of another suite"));
}

#[test]
fn a_variant_can_start_another_version_of_the_agent() {
    let mut world = world();
    let (run, _models) = a_task_and_two_models(&mut world);
    world.sh("mkdir -p ~/next/bin; cp $RUNPEN ~/next/bin/runpen-demo-agent");
    world.write_program(
        "~/next/bin/agent",
        "#!/bin/sh\necho next > version; exec \"${0%/*}/runpen-demo-agent\" \"$@\"\n",
    );
    let text = format!(
        "[[task]]\nrun = '{run}'\nverify = 'test -e version'\n[[variant]]\nname = 'old'\nmodel = 'good/m'\n[[variant]]\nname = 'new'\nmodel = 'good/m'\nagent = '../next/bin/agent'"
    );
    world.write("suite.toml", text);
    assert_eq!(
        pick(&world.runpen(&["eval", "suite.toml", "--json"]).ok().json()["trials"], &["passed"]),
        json!([[false], [true]])
    );
}
