//! `runpen ui` and the exported page, in Chromium. `viewer.mjs` has the clicks.

use runpen_scripted::{Action, Script, Turn};
use runpen_testkit::{Running, World, tool, wait_until};
use serde_json::json;

use crate::forks::{last_run_id, local_provider};
use crate::{headless, world};

/// Starts `runpen ui`, and returns the server and its URL.
fn serve(world: &World) -> (Running, String) {
    let server = world.start(&["ui"]);
    wait_until(|| server.stdout_so_far().ends_with('\n'), || "for the address".into());
    let url = server.stdout_so_far().trim().into();
    (server, url)
}

/// Clicks through one scene of `viewer.mjs`. With `RUNPEN_TEST_SHOTS=FOLDER`, a picture of each
/// view is left in that folder.
fn browse(world: &World, scene: &str, url: &str) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/viewer.mjs");
    let mut node = world.command(
        "node",
        &[script, scene, url, &std::env::var("RUNPEN_TEST_SHOTS").unwrap_or_default()],
    );
    Running::new(
        node.env("NODE_PATH", tool("browser/node_modules"))
            .env_remove("HTTP_PROXY")
            .env_remove("HTTPS_PROXY"),
    )
    .wait()
    .ok();
}

const PRICE: &str = "def total(items, discount=0):\n    subtotal = sum(price * count for price, count in items)\n    return round(subtotal - discount, 2)\n";
const TEST: &str = "from price import total\n\nassert total([(20, 2)]) == 40\nassert total([(20, 2)], discount=10) == 36, 'a discount is in percent'\nprint('2 passed')\n";

#[test]
fn a_real_run_its_replay_and_a_comparison_are_clicked_through_live_and_offline() {
    let mut world = world();
    world.write("price.py", PRICE);
    world.write("test_price.py", TEST);
    world.sh("echo __pycache__ > .gitignore; git init -q; git add .; git commit -qm first");

    // The run has reasoning, a sub-agent, an edit, a refused host, and output that looks like HTML.
    let read = |name| Action::Read(world.path(name));
    let shell = |command: &str| Action::Shell(command.into());
    let edit = Action::Edit {
        path: world.path("price.py"),
        old: "subtotal - discount".into(),
        new: "subtotal * (1 - discount / 100)".into(),
    };
    let mut turns = vec![
        Turn {
            thinks: true,
            ..Turn::say("I will run the tests first.").and(shell("python3 test_price.py"))
        },
        Turn::say("The second test fails.").and(read("price.py")).and(read("test_price.py")),
    ];
    let errand = json!({"description": "Find other callers", "prompt": "Who else calls total()?", "subagent_type": "general-purpose", "run_in_background": false});
    turns.push(Turn::say("A change could break others.").and(Action::Tool("Agent".into(), errand)));
    turns.extend([
        Turn::say("The discount is taken as an amount, but the test gives it in percent.").and(edit).and(shell("python3 test_price.py")),
        Turn::say("Checking the rest.").and(shell("curl -s 10.0.0.1 >/dev/null; echo '<img src=x onerror=alert(1)></script>'; echo $RANDOM$RANDOM")),
        Turn::say("Fixed: `discount` is now a percentage, and both tests pass."),
    ]);
    let subagent_turns = vec![
        Turn::say("Looking for other callers.").and(shell("git grep -n 'total('")),
        Turn::say("Only the test calls it."),
    ];
    let provider =
        world.provider(Script { turns, others: vec![("Who else calls".into(), subagent_turns)] });
    world.runpen(&headless("claude", "Fix the failing test in the price module")).ok();
    let run = last_run_id(&world);

    // A replay and a comparison give the viewer more to show.
    world.go_offline(provider);
    assert_eq!(world.replay()["verdict"], "drifted");
    let _models = [
        local_provider(
            &world,
            "local",
            3,
            &["sed -i 's|subtotal - discount|subtotal - subtotal * discount / 100|' price.py"],
        ),
        local_provider(&world, "gateway", 3, &["sed -i 's/== 36/== 31/' test_price.py"]),
    ];
    world
        .runpen(&[
            "compare",
            "--from",
            "4",
            "--models",
            "local/large,gateway/small",
            "--verify",
            "python3 test_price.py",
        ])
        .ok();

    // The run is browsed from the server, and then as an exported page.
    let (_server, url) = serve(&world);
    browse(&world, "run", &format!("{url}#{run}"));
    world.runpen(&["export", &run, "--format", "html", "-o", "../page.html"]).ok();
    browse(&world, "offline", &format!("file://{}", world.path("~/page.html").display()));
}

/// An agent that takes 2000 steps, and one more once the file `go` exists.
const LONG_AGENT: &str = r#"
import http.client, json, os, time
door = http.client.HTTPConnection(os.environ["HTTP_PROXY"].split("/")[2].split("@")[-1])
for step in range(1, 2002):
    while step == 2001 and not os.path.exists("go"):
        time.sleep(0.05)
    door.request("POST", "http://llm.example/v1/messages", json.dumps({"model": "m", "messages": [{"role": "user", "content": f"prompt {step}"}]}))
    door.getresponse().read()
"#;

#[test]
fn a_live_run_of_2000_steps_draws_only_what_is_in_sight_and_updates() {
    let mut world = world();
    let provider = runpen_scripted::Provider::start(Vec::new()).unwrap();
    world.set("HTTP_PROXY", provider.url());
    let _live = world.start(&["exec", "--", "python3", "-c", LONG_AGENT]);
    wait_until(
        || world.runpen(&["list", "--json"]).json()[0]["steps"] == 2000,
        || "for the steps".into(),
    );
    let (_server, url) = serve(&world);
    browse(&world, "live", &url);
}

#[test]
fn the_server_wants_its_token_its_host_and_its_origin() {
    let world = world();
    let (_server, url) = serve(&world);
    let (origin, _) = url.trim_end_matches('/').rsplit_once('/').unwrap();
    for (options, status) in [
        (format!("{url}runs"), 200),
        (format!("{url}runs -H 'Origin: {origin}'"), 200),
        (format!("{origin}/runs"), 403),
        (format!("{origin}/{}/runs", "0".repeat(32)), 403),
        (format!("{url}runs -H 'Host: rebound.example'"), 403),
        (format!("{url}runs -H 'Origin: http://127.0.0.1:1'"), 403),
        (format!("{url}runs -d x"), 405),
        (format!("{url}nothing"), 404),
    ] {
        assert_eq!(
            world.sh(&format!("curl -so /dev/null -w '%{{http_code}}' {options}")),
            status.to_string(),
            "{options}"
        );
    }
}
