//! `runpen ui` and the exported page, in Chromium. `viewer.mjs` has the clicks.

use runpen_scripted::{Action, Script, Turn};
use runpen_testkit::{Running, Screen, World, tool, wait_until};
use serde_json::json;

use crate::forks::{last_run_id, local_provider};
use crate::undo::record;
use crate::{headless, world};

/// Starts `runpen ui`, and returns the server and its URL.
fn serve(world: &World) -> (Running, String) {
    let server = world.start(&["ui"]);
    wait_until(|| server.stdout_so_far().ends_with('\n'), || "for the address".into());
    let url = server.stdout_so_far().trim().into();
    (server, url)
}

/// Clicks through one scene of `viewer.mjs`. With `RUNPEN_TEST_SHOTS=FOLDER`, a picture of each
/// view is left in that folder. With an empty `url`, the scene starts the viewer itself.
fn browse(world: &World, scene: &str, url: &str) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/viewer.mjs");
    let mut node = world.command(
        "node",
        &[script, scene, url, &std::env::var("RUNPEN_TEST_SHOTS").unwrap_or_default()],
    );
    Running::new(
        node.env(
            "NODE_PATH",
            std::env::join_paths(["browser/node_modules", "page-checks/node_modules"].map(tool))
                .unwrap(),
        )
        .env("RUNPEN", &world.binary)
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
        Turn::say("The second test fails.")
            .and(read("price.py"))
            .and(read("test_price.py"))
            .and(read("missing.py")),
    ];
    let errand = json!({"description": "Find other callers", "prompt": "Who else calls total()?", "subagent_type": "general-purpose", "run_in_background": false});
    turns.push(Turn::say("A change could break others.").and(Action::Tool("Agent".into(), errand)));
    turns.extend([
        Turn::say("The discount is taken as an amount, but the test gives it in percent.").and(edit).and(shell("python3 test_price.py")),
        Turn::say("Checking the rest.").and(shell("curl -s refused.test >/dev/null; echo '<img src=x onerror=alert(1)></script>'; echo $RANDOM$RANDOM")),
        Turn::say("**Fixed:** `discount` is now a percentage. <img src=x onerror=alert(1)>"),
    ]);
    let subagent_turns = vec![
        Turn::say("Looking for other callers.").and(shell("git grep -n 'total('")),
        Turn::say("Only the test calls it."),
    ];
    let provider =
        world.provider(Script { turns, others: vec![("Who else calls".into(), subagent_turns)] });
    let agent = headless("claude", "Fix the failing test in the price module");
    world.runpen(&[&["--net", "model"], &agent[..]].concat()).ok();
    let run = last_run_id(&world);

    // A replay and a comparison give the viewer more to show.
    world.go_offline(provider);
    assert_eq!(world.replay()["verdict"], "drifted");
    let _models = [
        local_provider(
            &world,
            "local",
            3,
            &[
                "sed -i 's|subtotal - discount|subtotal - subtotal * discount / 100|' price.py; git commit -qam 'Take percent'",
            ],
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
            "--prompt",
            "Keep it short",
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

#[test]
fn a_live_run_changes_under_the_open_page_and_the_users_edit_stays_apart() {
    let mut world = world();
    world.sh("seq 100 > shared");
    let _provider = world.provider(vec![
        Turn::shell("sed -i 's/^1$/first/' shared"),
        Turn::shell(
            "printf 'ear%s\\n' ly; until [ -e go ]; do sleep 0.05; done; printf 'la%s\\n' te",
        ),
        Turn::shell("sed -i 's/^100$/last/' shared; for n in $(seq 30); do echo $n > file$n; done"),
        Turn::say("Done."),
    ]);
    let _live = world.start(&headless("claude", "Make thirty files"));
    browse(&world, "live", "");
}

#[test]
fn odd_changes_and_long_texts_are_shown_and_what_befalls_a_run_is_pushed() {
    let mut world = world();
    world.sh("git init -q; echo .env > .gitignore; seq 120 > old; echo : > tool; seq 3 > dos; seq 8000 > long; git add .; git commit -qm first");
    world.runpen(&["--no-fs", "--net", "host", "exec", "--", "touch", "unrecorded"]).ok();
    let long_output = r"line=$(printf %099d 0); yes $line | head -80000; printf 'nee%s\n' dle; yes $line | head -80000";
    world.runpen(&["shell", "--", "sh", "-c", long_output]).ok();
    record(
        &mut world,
        &[
            r"mv old new; sed -i 's/^60$/sixty/' new; chmod +x tool; sed -i 's/$/\r/' dos; ln -s new link; echo A_PASSWORD=made-up-Password-42 > .env",
            r"printf '1%%\r\033[31mbad\033[K\033(B\033[m news\n'; cat /proc/sys/kernel/random/uuid",
            "sed -i 's/$/ and more/' long",
        ],
    );
    world.env.remove("HTTP_PROXY");
    let _model = local_provider(&world, "local", 0, &["echo forked > by-fork"]);
    browse(&world, "odd", "");
}

#[test]
fn a_suites_grid_fills_under_the_open_page_and_leads_to_each_trial() {
    let mut world = world();
    let (run, _models) = crate::evals::a_task_and_two_models(&mut world);
    world.write("evals/suite.toml", crate::evals::suite("", &format!("run = '{run}'")));
    browse(&world, "grid", "");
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
    let _idle = Screen::start(&world, world.binary.to_str().unwrap(), &["shell"]);
    browse(&world, "long", "");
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
