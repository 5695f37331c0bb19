//! Going on with a conversation, and the runs of one conversation as a whole.

use runpen_scripted::Turn;
use runpen_testkit::{KEY, Screen, World};
use serde_json::json;

use crate::agent_args::{headless, resuming};
use crate::forks::last_run_id;
use crate::{RUNPEN, last_request, main_calls, pick, world};

crate::for_each_agent!(
    a_conversation_goes_on_with_its_own_model_and_with_another_vendors,
    a_typed_session_on_a_branch_goes_on_where_it_left_off [claude, codex],
);

/// A command and an answer for each of three runs. The scripted model goes by the count of its earlier turns.
fn three_runs() -> Vec<Turn> {
    let run = |word: &str| {
        [Turn::shell(format!("echo {word} >> log")), Turn::say(format!("Said {word}."))]
    };
    ["one", "two", "three"].into_iter().flat_map(run).collect()
}

fn continues(world: &World) -> String {
    world.show()["continues"].as_str().unwrap_or_default().into()
}

fn a_conversation_goes_on_with_its_own_model_and_with_another_vendors(agent: &str) {
    let mut world = world();
    let provider = world.provider_for(agent, three_runs());
    let run = world.runpen(&headless(agent, "the first task")).ok();
    let first = last_run_id(&world);
    assert!(run.stderr.contains(&format!("`runpen resume {first}`")), "{run:?}");

    world.runpen(&["resume", "--prompt", "the second task"]).ok();
    let request = last_request(&provider);
    let places = ["the first task", "Said one.", "the second task"].map(|text| request.find(text));
    assert!(places[0].is_some() && places.is_sorted(), "{request}");
    assert_eq!(continues(&world), first);
    world.assert_replays_identical();

    world.set("GROQ_API_KEY", KEY);
    world.runpen(&["resume", "--model", "groq/other"]).ok();
    assert_eq!(main_calls(&provider).pop().unwrap().host, "api.groq.com");
    assert_eq!((world.read("log").as_str(), provider.refusals()), ("one\ntwo\nthree\n", vec![]));

    let diff = world.runpen(&["diff", "--session", "--json"]).ok().json();
    assert_eq!(pick(&diff["files"], &["kind", "added"]), json!([["added", 3]]));
    let session = world.runpen(&["show", "--session", "--json"]).ok().json();
    // OpenCode puts quotes around a prompt that has a space.
    let quote = if agent.starts_with("opencode") { "\"" } else { "" };
    let titles = ["the first task", "the second task", "Go on."];
    assert_eq!(
        pick(&session, &["title"]),
        json!(titles.map(|title| [format!("{quote}{title}{quote}")]))
    );
    world.runpen(&["undo", "--session"]).ok();
    assert!(!world.path("log").exists());
}

fn a_typed_session_on_a_branch_goes_on_where_it_left_off(agent: &str) {
    let mut world = world();
    let provider = world.provider_for(agent, three_runs());
    for (args, prompt, answer) in [
        (&["--branch", "work", agent][..], "the first task", "Said one."),
        (&["--branch", "work", agent], "the second task", "Said two."),
        (&["resume", "work"], "the third task", "Said three."),
    ] {
        let mut screen = Screen::start(&world, RUNPEN, args);
        crate::fidelity::wait_until_ready(&mut screen, agent);
        assert_eq!(world.runpen(&["list", "--json"]).ok().json()[0]["branch_state"], "waiting");
        screen.submit(prompt);
        screen.wait_for(answer);
        crate::fidelity::exit_agent(&mut screen);
    }
    assert!(last_request(&provider).contains("the first task"));
    let fresh =
        [&["--branch", "work", "--new-session"][..], &headless(agent, "another task")].concat();
    world.runpen(&fresh).ok();
    assert!(!last_request(&provider).contains("the first task"));
    assert!(!world.path("log").exists());
    world.runpen(&["apply", "work"]).ok();
    assert_eq!(world.read("log"), "one\ntwo\nthree\none\n");
}

#[test]
fn an_applied_fork_goes_on_and_is_named_for_its_change() {
    let mut world = world();
    let provider = world.provider(three_runs());
    world.runpen(&headless("claude", "the task")).ok();
    let mut turns = three_runs();
    turns[0] = Turn::shell("echo forked >> log");
    provider.set_script(turns);
    world.runpen(&["fork", "--from", "1"]).ok();
    let fork = last_run_id(&world);
    assert!(world.runpen(&["resume"]).stderr.contains(&format!("first: `runpen apply {fork}`")));

    world.runpen(&["apply"]).ok();
    assert_eq!(world.runpen(&["why", "log", "--json"]).ok().json()[0]["run"], fork);
    world.runpen(&["resume"]).ok();
    assert!(last_request(&provider).contains("echo forked"));
    assert_eq!((world.read("log"), continues(&world)), ("forked\ntwo\n".into(), fork));
}

#[test]
fn a_run_that_the_agent_has_resumed_by_itself_is_linked_too() {
    let mut world = world();
    let provider = world.provider(three_runs());
    world.runpen(&[&["--branch", "work"][..], &headless("claude", "the task")].concat()).ok();
    let first = last_run_id(&world);
    assert_eq!(continues(&world), "");
    world.runpen(&[&["--branch", "work"][..], &resuming("claude", "more")].concat()).ok();
    assert_eq!(last_request(&provider).matches("Said one.").count(), 1);
    assert_eq!(continues(&world), first);

    world.runpen(&headless("claude", "in place")).ok();
    let in_place = last_run_id(&world);
    world.runpen(&resuming("claude", "more")).ok();
    assert_eq!(continues(&world), in_place);
}

#[test]
fn a_branchs_conversation_goes_on_after_a_kill() {
    let mut world = world();
    let stuck = Turn::shell("echo one >> log; touch ~/meet/stuck; sleep 600");
    let provider = world.provider(vec![stuck, Turn::shell("cat log"), Turn::say("Done.")]);
    world.sh("mkdir ~/meet");
    let options = ["--branch", "work", "--add-dir", "~/meet"];
    let run = world.start(&[&options[..], &headless("claude", "the task")].concat());
    world.wait_for_file("~/meet/stuck");
    run.signal(rustix::process::Signal::KILL);
    run.wait();

    world.runpen(&["--branch", "work", "shell", "true"]).ok();
    world.runpen(&["resume", "work"]).ok();
    assert!(last_request(&provider).contains("may have been carried out"));
    assert_eq!(pick(&world.show()["commands"], &["stdout"]), json!([["one\n"]]));
}

#[test]
fn a_run_that_ctrl_c_cut_off_says_so_everywhere() {
    let mut world = crate::world();
    let _provider = world.provider(vec![Turn::shell("touch ready; sleep 999"), Turn::say("Done.")]);
    let run = world.start(&["claude", "-p", "go"]);
    world.wait_for_file("ready");
    run.signal(rustix::process::Signal::INT);
    let in_the_middle = "in the middle of `touch ready; sleep 999`";
    let ended = run.wait();
    assert!(ended.stderr.contains(in_the_middle), "{ended:?}");
    for (command, expected) in [
        ("list", ", cut off"),
        ("show", in_the_middle),
        ("export --format md -o ~/receipt.md; cat ~/receipt.md", in_the_middle),
        ("replay --frozen 2>&1 || true", "as after Ctrl-C"),
    ] {
        let printed = world.sh(&format!("$RUNPEN {command}"));
        assert!(printed.contains(expected), "{command}: {printed}");
    }
    assert_eq!(world.show()["cut_off"], true);
    assert_eq!(world.runpen(&["list", "--json"]).ok().json()[0]["cut_off"], true);
}
