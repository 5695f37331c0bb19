//! A proxy held open for an agent that runpen does not start.

use runpen_scripted::Turn;
use runpen_testkit::{KEY, Origin, Outcome, Running, World, wait_until};
use rustix::process::Signal;
use serde_json::json;

use crate::routes::{ASK, encoded};
use crate::{approving, for_each_agent, pick, world};

for_each_agent!(the_pasted_variables_record_it_and_serve_its_recording [claude, codex]);

/// Attaches, runs `script` after the pasted variables, and stops. Gives its output, and the end.
fn attached(world: &World, options: &[&str], script: &str) -> (String, Outcome) {
    let attach = world.start(&[&["attach"], options].concat());
    wait_until(|| attach.stdout_so_far().ends_with('\n'), || "for the variables".into());
    let said = world.sh(&format!("{}{script}", attach.stdout_so_far()));
    attach.signal(Signal::INT);
    (said, attach.wait())
}

fn the_pasted_variables_record_it_and_serve_its_recording(agent: &str) {
    let mut world = world();
    let provider =
        world.provider_for(agent, vec![Turn::shell("echo made > made"), Turn::say("Done.")]);
    let key = runpen_testkit::key_variable(agent);
    let script =
        format!("rm -f made; {key}={KEY} {} 2>/dev/null", approving(agent, "go").join(" "));
    let (said, end) = attached(&world, &[], &script);
    assert!(
        said.contains("Done.") && end.ok().stderr.contains("2 steps, 0 commands, 1 file changed")
    );
    let shown = world.show();
    assert_eq!((&shown["agent"], &shown["status"]), (&json!("attach"), &json!("finished")));
    assert_eq!(pick(&shown["coverage"]["gaps"], &["kind"]), json!([["unseen_commands"]]));
    world.assert_not_kept(KEY);
    assert!(world.runpen(&["replay"]).stderr.contains("runpen attach --replay"));

    world.go_offline(provider);
    let (said, end) = attached(&world, &["--replay", shown["id"].as_str().unwrap()], &script);
    let end = end.ok();
    assert!(said.contains("Done.") && end.stderr.contains("\nidentical"), "{end:?}");
    assert_eq!(world.runpen(&["list", "--json"]).json().as_array().unwrap().len(), 1);
}

#[test]
fn it_is_on_loopback_wants_its_token_and_serves_only_what_was_recorded() {
    let (mut world, private) = (world(), Origin::listen());
    let provider = world.provider(Vec::new());
    let ask = |base: &str| {
        let url = format!("$RUNPEN_URL/forward/{}/v1/messages", encoded(base));
        format!(
            "curl -s -o /dev/null -w '%{{http_code}} ' --json '{ASK}' -H 'x-api-key: {KEY}' {url}\n"
        )
    };
    let stranger =
        "address=${HTTP_PROXY#*@}; ss -Hltn \"sport = :${address#*:}\" | grep -c ' 127.0.0.1:'
        curl -s -o /dev/null -w '%{http_code} ' -x $address http://a.example/\n";
    let script = [stranger, &ask("https://api.anthropic.com"), &ask(&private.url())].concat();
    assert_eq!(attached(&world, &[], &script).0, "1\n407 200 400 ");
    assert!(!private.was_reached());

    let (said, end) =
        attached(&world, &["--replay"], &[script, ask("https://api.anthropic.com")].concat());
    assert_eq!(
        (&*said, end.status.code(), provider.seen().len()),
        ("1\n407 200 400 400 ", Some(1), 1)
    );
    assert!(end.stderr.contains("a request with no recorded answer"), "{end:?}");
}

#[test]
fn it_stops_by_itself_prints_json_and_says_when_nothing_came() {
    let (world, taken) = (world(), Origin::listen());
    let end = world.runpen(&["attach", "--for", "1ms", "--json", "--bind", "0.0.0.0"]).ok();
    assert!(end.json()["variables"]["HTTPS_PROXY"].as_str().unwrap().starts_with("http://runpen:"));
    assert!(
        end.stderr.contains("no agent called a model")
            && end.stderr.contains("other machines can connect")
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
