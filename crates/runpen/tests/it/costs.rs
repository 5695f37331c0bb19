//! What runs cost, and the caps on any program. `caps.rs` has the real agents, and `output.rs` the words.

use runpen_scripted::{Provider, Script};
use runpen_testkit::{Outcome, World, wait_until};
use serde_json::{Value, json};

use crate::{pick, world};

/// Makes the calls in `~/bin/calls.json`, one by one or with the argument `at-once`, and prints each status.
const CLIENT: &str = r#"
import concurrent.futures, json, os, sys, urllib.error, urllib.request
def send(call):
    url = "https://api.anthropic.com" + call.pop("path", "/v1/messages")
    headers = {"content-type": "application/json", **call.pop("headers", {})}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, json.dumps(call).encode(), headers)) as reply:
            reply.read()
            return reply.status
    except urllib.error.HTTPError as error:
        return error.code
calls = json.load(open(os.path.dirname(sys.argv[0]) + "/calls.json"))
with concurrent.futures.ThreadPoolExecutor(len(calls) if "at-once" in sys.argv else 1) as pool:
    print(*pool.map(send, calls))
"#;

pub const HAIKU: &str = "claude-haiku-4-5";

/// Puts the client on `PATH`, and starts a provider that bills a call as its metadata says.
pub fn billing_provider(world: &mut World) -> Provider {
    world.put_on_path("~/bin");
    world.write_program("~/bin/client", &format!("#!/usr/bin/python3{CLIENT}"));
    let provider = world.provider(Script::default());
    provider.guard_with(|request| {
        let body: Value = serde_json::from_slice(&request.body).ok()?;
        let usage = body["metadata"].get("usage")?;
        let content = json!([{"type": "text", "text": "Yes."}]);
        Some((200, json!({"type": "message", "content": content, "stop_reason": "end_turn", "usage": usage})))
    });
    provider
}

/// A call that is billed for so many tokens of input, cache reads, cache writes and output.
pub fn call(model: &str, [input, read, write, output]: [u64; 4]) -> Value {
    json!({
        "model": model,
        "max_tokens": 100,
        "messages": [{"role": "user", "content": "Is it so?"}],
        "metadata": {"usage": {
            "input_tokens": input,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": write,
            "output_tokens": output,
        }},
    })
}

/// At a dollar for a million tokens.
pub fn call_for_40_cents() -> Value {
    call(HAIKU, [400_000, 0, 0, 0])
}

pub fn set_calls(world: &World, calls: &[Value]) {
    world.write("~/bin/calls.json", json!(calls).to_string());
}

/// Three calls to Claude Opus 5.5, of which the last finds nothing in the cache.
pub fn calls_with_a_miss() -> Vec<Value> {
    let counts = [
        ("9:00", [0, 0, 50_000, 0]),
        ("9:00", [0, 50_000, 10_000, 0]),
        ("9:01", [0, 0, 70_000, 0]),
    ];
    let at_time = |(time, counts)| {
        let mut call = call("claude-opus-5-5", counts);
        call["system"] = json!(format!("Be brief. It is {time}."));
        call
    };
    counts.map(at_time).into()
}

fn run_client(world: &World, options: &[&str], calls: &[Value]) -> Outcome {
    set_calls(world, calls);
    world.runpen(&[options, &["exec", "--", "client"]].concat())
}

fn json_of(world: &World, args: &[&str]) -> Value {
    world.runpen(&[args, &["--json"]].concat()).ok().json()
}

#[test]
fn a_runs_cost_is_stored_and_follows_the_users_prices() {
    let mut world = world();
    let _provider = billing_provider(&mut world);
    let run =
        run_client(&world, &[], &[call_for_40_cents(), call(HAIKU, [0, 1_000_000, 0, 20_000])]);
    assert!(run.ok().stderr.contains(" out, $0.60\n"));
    assert_eq!(world.show()["cost"], 0.6);
    run_client(&world, &[], &[call_for_40_cents(), call("mine", [1_000_000, 0, 0, 0])]).ok();
    assert_eq!(pick(&json_of(&world, &["list"]), &["cost"]), json!([[null], [0.6]]));
    let report = json_of(&world, &["cost", "--by", "model"]);
    assert_eq!(pick(&report["rows"], &["name", "cost"]), json!([[HAIKU, 1.0], ["mine", null]]));
    assert_eq!((&report["total"], &report["cost_details"]["known"]), (&json!(null), &json!(1.0)));

    world.write(
        "~/.config/runpen/config.toml",
        "prices.'anthropic/mine' = { input = 2, output = 0 }",
    );
    assert_eq!(pick(&json_of(&world, &["list"]), &["cost"]), json!([[2.4], [0.6]]));
    assert_eq!(json_of(&world, &["cost", "--since", "1h"])["total"], 3.0);
    assert_eq!(json_of(&world, &["cost", "--since", "2999-01-01"])["rows"], json!([]));

    // An import has a cost of its own, which is no part of the user's spending.
    world.sh("$RUNPEN export --format bundle -o ~/run.runpen; $RUNPEN import ~/run.runpen");
    let mut listed = json_of(&world, &["list"]).as_array().unwrap().clone();
    listed.retain(|run| run["imported"] == true);
    assert_eq!(pick(&json!(listed), &["cost"]), json!([[2.4]]));
    assert_eq!(json_of(&world, &["cost"])["total"], 3.0);
}

#[test]
fn an_older_runs_cost_is_worked_out_once_from_its_log() {
    let mut world = world();
    let _provider = billing_provider(&mut world);
    let mut calls = calls_with_a_miss();
    calls[0]["headers"] = json!({"anthropic-beta": "oauth-2025-04-20"});
    run_client(&world, &[], &calls).ok();
    let shown = world.show();
    let folder = world.store().join("runs").join(shown["id"].as_str().unwrap());
    let stored = || {
        serde_json::from_slice::<Value>(&std::fs::read(folder.join("summary.json")).unwrap())
            .unwrap()
    };
    let mut summary = stored();
    summary.as_object_mut().unwrap().remove("spending").unwrap();
    std::fs::write(folder.join("summary.json"), summary.to_string()).unwrap();

    let report = json_of(&world, &["cost"]);
    assert_eq!((&report["total"], &report["cost_details"]), (&json!(0.66), &shown["cost_details"]));
    assert_eq!(report["cost_details"]["subscription"], true);
    // 60k tokens were written again at $5, and not read at $0.20.
    assert_eq!(
        pick(&report["cache_misses"], &["step", "tokens", "cost"]),
        json!([[3, 60_000, 0.288]])
    );
    assert!(stored()["spending"].is_object());
    std::fs::write(folder.join("events"), "").unwrap();
    assert_eq!(json_of(&world, &["list"])[0]["cost"], 0.66);
}

#[test]
fn of_calls_that_come_at_once_only_one_crosses_the_cap() {
    let mut world = world();
    let provider = billing_provider(&mut world);
    world.write("~/.config/runpen/config.toml", "max_cost = 1");
    set_calls(&world, &vec![call_for_40_cents(); 12]);
    let run = world.runpen(&["exec", "--", "client", "at-once"]).ok();
    assert_eq!((run.stdout.matches("200").count(), provider.requests().len()), (3, 3), "{run:?}");
    let shown = world.show();
    assert_eq!((&shown["cost"], &shown["stopped_by"]), (&json!(1.2), &json!("--max-cost 1")));

    let uncapped = world.runpen(&["--max-cost", "off", "exec", "--", "client", "at-once"]).ok();
    assert_eq!(uncapped.stdout.matches("200").count(), 12);
}

#[test]
fn a_failed_call_is_free_and_a_stream_that_is_cut_short_is_not() {
    let mut world = world();
    let provider = billing_provider(&mut world);
    provider.fail_next_two_calls();
    let mut streamed = call(HAIKU, [0; 4]);
    streamed["metadata"] = json!({});
    streamed["stream"] = json!(true);
    streamed["tools"] = json!([{"name": "t", "input_schema": {"type": "object"}}]);
    let run = run_client(&world, &["--max-tokens", "10"], &vec![streamed; 3]).ok();
    assert_eq!(run.stdout, "503 200 400\n");
    assert!(run.stderr.contains(" out, about $0.0001\n"), "{run:?}");
}

#[test]
fn a_call_that_cannot_be_priced_never_goes_out_under_a_cap_on_cost() {
    let mut world = world();
    let provider = billing_provider(&mut world);
    let unreadable = json!({"path": "/v1/completions", "model": HAIKU, "prompt": "Is it so?"});
    for (second, problem) in [
        (call("mine", [1, 0, 0, 1]), "`anthropic/mine` has no price"),
        (unreadable.clone(), "runpen cannot read one of the model calls"),
    ] {
        let calls_before = provider.requests().len();
        let calls = [call_for_40_cents(), second, call_for_40_cents()];
        let run = run_client(&world, &["--max-cost", "9", "--no-record"], &calls);
        assert_eq!((&*run.stdout, run.status.code()), ("200 400 400\n", Some(2)), "{run:?}");
        assert!(run.stderr.contains(problem), "{run:?}");
        assert_eq!(provider.requests().len(), calls_before + 1);
    }
    run_client(&world, &[], &[unreadable]).ok();
    assert_eq!(world.show()["cost"], json!(null));
}

#[test]
fn a_program_that_outlasts_its_time_is_ended_and_so_is_its_replay() {
    let world = world();
    let script = "trap 'touch ended; exit 7' TERM; sleep 999 & wait";
    let run = world.runpen(&["--max-time", "1s", "exec", "--", "sh", "-c", script]);
    assert_eq!(run.status.code(), Some(7), "{run:?}");
    assert_eq!(world.show()["stopped_by"], "--max-time 1s");
    assert!(world.path("ended").exists());
    world.assert_replays_identical();
}

#[test]
fn a_program_that_asks_on_and_ignores_signals_is_killed() {
    let mut world = world();
    let provider = billing_provider(&mut world);
    set_calls(&world, &vec![call_for_40_cents(); 60]);
    let script = "import runpy, signal, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
runpy.run_path(sys.argv[1])
signal.pause()";
    let client = world.path("~/bin/client");
    let program = ["/usr/bin/python3", "-c", script, client.to_str().unwrap()];
    world.runpen(&[&["--max-steps", "1", "exec", "--"], &program[..]].concat());
    assert_eq!((&world.show()["signal"], provider.requests().len()), (&json!(9), 1));
}

#[test]
fn a_loose_replay_pays_only_for_its_live_calls() {
    let mut world = world();
    let _provider = billing_provider(&mut world);
    run_client(&world, &[], &[call_for_40_cents()]).ok();
    set_calls(&world, &vec![call_for_40_cents(); 5]);
    world.runpen(&["replay", "--loose", "--max-steps", "2"]).ok();
    let shown = world.show();
    assert_eq!((&shown["cost"], &shown["stopped_by"]), (&json!(0.8), &json!("--max-steps 2")));
}

#[test]
fn an_attached_agent_is_capped_too() {
    let mut world = world();
    let _provider = billing_provider(&mut world);
    set_calls(&world, &vec![call_for_40_cents(); 3]);
    let proxy = world.start(&["attach", "--max-tokens", "500k"]);
    wait_until(|| proxy.stdout_so_far().contains("export"), || "for the variables".into());
    assert_eq!(world.sh(&format!("{}client", proxy.stdout_so_far())), "200 200 400\n");
}
