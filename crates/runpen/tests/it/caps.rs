//! The real agents, each stopped by each cap.

use runpen_scripted::{Provider, Script, Turn};
use runpen_testkit::{Screen, World};
use serde_json::Value;

use crate::fidelity::{exit_agent, subagent_turns, submit_first_prompt, wait_until_ready};
use crate::{RUNPEN, for_each_agent, headless, main_calls, world};

for_each_agent!(
    its_cost_stops_it,
    its_tokens_stop_it,
    its_steps_stop_it,
    its_time_stops_it,
    a_resume_has_the_result_of_the_last_command,
    a_subagent_in_a_loop_is_stopped_and_the_run_replays_and_resumes[claude, codex],
    a_typed_session_is_told_and_stays_open[claude, codex],
);

/// Turns that do not end, of which only the second has a large prompt.
fn endless_turns(command: &str) -> Vec<Turn> {
    let turn = |step| Turn {
        input_tokens: Some(if step == 2 { 100_000 } else { 100 }),
        ..Turn::shell(format!("touch step-{step}; {command}"))
    };
    (1..500).map(turn).collect()
}

/// Runs `agent` until `cap` stops it, and checks that it has shown why and ended by itself.
fn run_to_cap(agent: &str, cap: [&str; 2], script: impl Into<Script>) -> (World, Provider) {
    let mut world = world();
    let provider = world.provider_for(agent, script);
    let run = world.runpen(&[&cap[..], &headless(agent, "the task")].concat());
    let shown = world.show();
    let [option, value] = cap;
    let printed = format!("{}{}", run.stdout, run.stderr);
    assert!(printed.contains(&format!("this run has reached its `{option}`")), "{printed}");
    let id = shown["id"].as_str().unwrap();
    assert!(printed.contains(&format!("`runpen resume {id} {option} {value}`")), "{printed}");
    assert_eq!(run.status.code().map(|code| (1..128).contains(&code)), Some(true), "{run:?}");
    assert!(shown["cost"].as_f64().unwrap() > 0.0, "{}", shown["cost_details"]);

    let is_refused = |exchange: &&Value| exchange["status"] != 200 && exchange["thread"] == "main";
    let refusals = shown["exchanges"].as_array().unwrap().iter().filter(is_refused).count();
    assert_eq!(refusals, 1, "{}", shown["exchanges"]);
    (world, provider)
}

fn assert_stops_after_two_steps(agent: &str, cap: [&str; 2]) {
    let (world, provider) = run_to_cap(agent, cap, endless_turns("true"));
    assert_eq!(main_calls(&provider).len(), 2);
    assert_eq!(world.sh("ls"), "step-1\nstep-2\n");
}

fn its_cost_stops_it(agent: &str) {
    assert_stops_after_two_steps(agent, ["--max-cost", "0.07"]);
}

fn its_tokens_stop_it(agent: &str) {
    assert_stops_after_two_steps(agent, ["--max-tokens", "100000"]);
}

fn its_steps_stop_it(agent: &str) {
    assert_stops_after_two_steps(agent, ["--max-steps", "2"]);
}

fn a_resume_has_the_result_of_the_last_command(agent: &str) {
    let turns = endless_turns("echo RESULT_$((6 * 7))");
    let (world, provider) = run_to_cap(agent, ["--max-steps", "1"], turns);
    provider.set_script(vec![Turn::say("Went on."); 9]);
    assert!(world.runpen(&["resume"]).ok().stdout.contains("Went on."));
    let shown = world.show();
    let mut steps = shown["exchanges"].as_array().unwrap().iter();
    let first = steps.position(|exchange| exchange["thread"] == "main").unwrap() + 1;
    let request = world.runpen(&["show", "--request", &first.to_string()]).ok().stdout;
    assert!(request.contains("RESULT_42") && !request.contains("in whole or in part"));
}

fn its_time_stops_it(agent: &str) {
    // The agent must be at work before its time is up, and some are slow to start.
    let time = if matches!(agent, "claude" | "codex") { "8s" } else { "30s" };
    run_to_cap(agent, ["--max-time", time], endless_turns("sleep 1"));
}

fn a_subagent_in_a_loop_is_stopped_and_the_run_replays_and_resumes(agent: &str) {
    let (turns, _) = subagent_turns(agent);
    let others = vec![("side errand".into(), endless_turns("true"))];
    let (world, provider) = run_to_cap(agent, ["--max-steps", "4"], Script { turns, others });
    assert_eq!(main_calls(&provider).len(), 4);
    assert_ne!(world.replay()["verdict"], "diverged");

    provider.set_script(vec![Turn::say("Went on."); 9]);
    assert!(world.runpen(&["resume", "--max-steps", "4"]).ok().stdout.contains("Went on."));
}

fn a_typed_session_is_told_and_stays_open(agent: &str) {
    let mut world = world();
    let provider = world.provider_for(agent, endless_turns("true"));
    let mut screen = Screen::start(&world, RUNPEN, &["--max-steps", "1", agent]);
    wait_until_ready(&mut screen, agent);
    submit_first_prompt(&mut screen, &provider, "the task");
    screen.wait_for("has reached its");
    exit_agent(&mut screen);
    let shown = world.show();
    assert_eq!((&shown["steps"], &shown["stopped_by"]), (&1.into(), &"--max-steps 1".into()));
}
