//! A proxy held open for an agent that runpen does not start.

use runpen_scripted::Turn;
use runpen_testkit::{KEY, Origin, Outcome, Running, World, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::routes::{ASK, percent_encoded};
use crate::{approving, for_each_agent, pick, world};

for_each_agent!(the_pasted_variables_record_it_and_serve_its_recording [claude, codex]);

/// Starts `runpen attach`, runs `script` with the variables that it prints, and interrupts it.
/// Returns the script's output, and the outcome of `runpen attach`.
fn run_attached(world: &World, options: &[&str], script: &str) -> (String, Outcome) {
    let attach = world.start(&[&["attach"], options].concat());
    wait_until(|| attach.stdout_so_far().ends_with('\n'), || "for the variables".into());
    let stdout = world.sh(&format!("{}{script}", attach.stdout_so_far()));
    attach.signal(Signal::INT);
    (stdout, attach.wait())
}

fn the_pasted_variables_record_it_and_serve_its_recording(agent: &str) {
    let mut world = world();
    let provider =
        world.provider_for(agent, vec![Turn::shell("echo made > made"), Turn::say("Done.")]);
    let key = runpen_testkit::key_variable(agent);
    let script =
        format!("rm -f made; {key}={KEY} {} 2>/dev/null", approving(agent, "go").join(" "));
    let (stdout, outcome) = run_attached(&world, &[], &script);
    assert!(
        stdout.contains("Done.")
            && outcome.ok().stderr.contains("2 steps, 0 commands, 1 file changed")
    );
    let shown = world.show();
    assert_eq!((&shown["agent"], &shown["status"]), (&json!("attach"), &json!("finished")));
    assert_eq!(pick(&shown["coverage"]["gaps"], &["kind"]), json!([["unseen_commands"]]));
    world.assert_not_stored(KEY);
    assert!(world.runpen(&["replay"]).stderr.contains("runpen attach --replay"));

    // With the provider gone, the recording answers the same script.
    world.go_offline(provider);
    let (stdout, outcome) =
        run_attached(&world, &["--replay", shown["id"].as_str().unwrap()], &script);
    let outcome = outcome.ok();
    assert!(stdout.contains("Done.") && outcome.stderr.contains("\nidentical"), "{outcome:?}");
    assert_eq!(world.runpen(&["list", "--json"]).json().as_array().unwrap().len(), 1);
}

#[test]
fn it_is_on_loopback_wants_its_token_and_serves_only_what_was_recorded() {
    let mut world = world();
    let private_server = Origin::listen();
    let provider = world.provider(Vec::new());
    let ask = |base: &str| {
        let url = format!("$RUNPEN_URL/forward/{}/v1/messages", percent_encoded(base));
        format!(
            "curl -s -o /dev/null -w '%{{http_code}} ' --json '{ASK}' -H 'x-api-key: {KEY}' {url}\n"
        )
    };
    let without_token =
        "address=${HTTP_PROXY#*@}; ss -Hltn \"sport = :${address#*:}\" | grep -c ' 127.0.0.1:'
        curl -s -o /dev/null -w '%{http_code} ' -x $address http://a.example/\n";
    let script =
        [without_token, &ask("https://api.anthropic.com"), &ask(&private_server.url())].concat();
    assert_eq!(run_attached(&world, &[], &script).0, "1\n407 200 400 ");
    assert!(!private_server.was_reached());

    // A replay answers the recorded request, and refuses one more.
    let (stdout, outcome) =
        run_attached(&world, &["--replay"], &[script, ask("https://api.anthropic.com")].concat());
    assert_eq!(
        (&*stdout, outcome.status.code(), provider.requests().len()),
        ("1\n407 200 400 400 ", Some(1), 1)
    );
    assert!(outcome.stderr.contains("a request with no recorded answer"), "{outcome:?}");
}

#[test]
fn it_stops_by_itself_prints_json_and_says_when_nothing_came() {
    let world = world();
    let taken = Origin::listen();
    let outcome = world.runpen(&["attach", "--for", "1ms", "--json", "--bind", "0.0.0.0"]).ok();
    assert!(
        outcome.json()["variables"]["HTTPS_PROXY"].as_str().unwrap().starts_with("http://runpen:")
    );
    assert!(
        outcome.stderr.contains("no agent called a model")
            && outcome.stderr.contains("other machines can connect")
    );
    let refused = Running::new(
        &mut world.command(crate::RUNPEN, &["attach", "--port", &taken.port.to_string()]),
    )
    .wait();
    assert!(
        refused.stderr.contains("cannot listen") && refused.stderr.contains("--port"),
        "{refused:?}"
    );
}
