//! The gaps that are found in a record.

use runpen_store::{Body, Event, Gap, GapKind, NetworkRequest, Response};
use serde_json::json;

use super::fixture::Act::{
    self, End, FailedStep, Log, Put, RawStep, Say, Shell, Start, Step, UnansweredStep,
};
use super::fixture::Call::{Bash, List, Refused, Tool};
use super::fixture::Fixture;
use crate::runs;

/// `expected` has each gap's kind, and a part of its message.
#[track_caller]
fn check_run(fixture: &Fixture, id: &str, expected: &[(GapKind, &str)]) {
    let gaps = runs::open(&fixture.machine, id).unwrap().gaps();
    assert_eq!(gaps.len(), expected.len(), "{gaps:?}");
    for (gap, (kind, words)) in gaps.iter().zip(expected) {
        assert!(gap.kind == *kind && gap.message.contains(words), "{gap:?}");
    }
}

#[track_caller]
fn check(script: &[Act<'_>], expected: &[(GapKind, &str)]) {
    let fixture = Fixture::new(&[]);
    check_run(&fixture, &fixture.record(script), expected);
}

fn request_to(host: &str, adjust: impl FnOnce(&mut NetworkRequest)) -> Event {
    let mut request = NetworkRequest {
        by_command: false,
        method: "POST".into(),
        host: host.into(),
        port: 443,
        status: 200,
        bytes: 0,
        problem: None,
        refused: false,
        link_local: false,
        rpc: None,
    };
    adjust(&mut request);
    Event::NetworkRequest(request.into())
}

#[test]
fn a_shell_call_is_unseen_if_it_has_a_result_but_no_command() {
    check(
        &[Step(&[]), Step(&[Bash("make")]), Step(&[])],
        &[(GapKind::UnseenCommands, "the first at step 2 (`make`)")],
    );
    check(&[Shell("make", &[]), Step(&[])], &[]);
    check(&[Step(&[Refused("make")]), Step(&[])], &[]);
    check(&[Step(&[Bash("make")])], &[]);
}

#[test]
fn a_run_with_no_exchange_gets_the_likeliest_cause() {
    let by_command = request_to("openai.test", |request| request.by_command = true);
    let refused = request_to("gateway.test", |request| request.refused = true);
    check(&[], &[(GapKind::NoExchange, "was given no prompt")]);
    check(&[Log(&refused)], &[(GapKind::NoExchange, "gateway.test:443 was refused")]);
    check(
        &[Log(&refused), Log(&by_command)],
        &[(GapKind::NoExchange, "a command reached openai.test")],
    );
}

#[test]
fn no_gap_advises_allowing_a_link_local_host() {
    let advises = |script: &[Act<'_>]| {
        let fixture = Fixture::new(&[]);
        let gaps = runs::open(&fixture.machine, &fixture.record(script)).unwrap().gaps();
        assert_eq!(gaps.len(), 1);
        format!("{gaps:?}").contains("--allow-host")
    };
    for (host, was_seen_link_local, is_advised) in [
        ("gateway.test", false, true),
        ("gateway.test", true, false),
        ("169.254.169.254", false, false),
        ("metadata.google.internal", false, false),
    ] {
        let refused = request_to(host, |request| {
            request.refused = true;
            request.link_local = was_seen_link_local;
        });
        assert_eq!(advises(&[Log(&refused)]), is_advised, "{host}");
    }
    let planted = Gap::new(GapKind::Mcp, "a gap").hint("add `--allow-host 169.254.169.254`");
    assert!(!advises(&[Step(&[]), Log(&Event::Gap(planted))]));
    // The first release stored its advice, and no cause.
    for (host, is_advised) in [("gateway.test", true), ("169.254.169.254", false)] {
        let response = json!({
            "exchange": 1, "status": 403, "headers": [], "body": Body::default(), "decoded": true,
            "chunks": Body::default(),
            "ending": {"unreachable": format!("{host}:80 is not allowed; use `--allow-host`")},
        });
        let response = Event::Response(serde_json::from_value(response).unwrap());
        assert_eq!(advises(&[UnansweredStep, Log(&response)]), is_advised, "{host}");
    }
}

#[test]
fn no_exchange_is_expected_of_a_shell_or_of_a_run_that_has_just_begun() {
    let fixture = Fixture::new(&[]);
    check_run(&fixture, &fixture.start_with(|launch| launch.agent = "shell".into()).finish(), &[]);
    check_run(&fixture, &fixture.start().keep_running(), &[]);
}

#[test]
fn errors_are_a_gap_only_if_nothing_succeeded() {
    check(
        &[FailedStep(500), FailedStep(401)],
        &[(GapKind::OnlyErrors, "https://provider.test answered 401: no luck")],
    );
    check(&[UnansweredStep], &[(GapKind::OnlyErrors, "no model request was answered")]);
    check(&[FailedStep(500), Step(&[])], &[]);
    check(
        &[RawStep(429, r#"{"message":"slow down"}"#)],
        &[(GapKind::OnlyErrors, "429: slow down")],
    );
}

#[test]
fn an_unreachable_provider_gets_the_hint_for_its_stored_cause() {
    // The message has the words of every cause, and must decide nothing.
    let reason = "no certificate, and no `--allow-host`";
    let cases = [
        (Some(json!({"kind": "link_local"})), None),
        (
            Some(json!({"kind": "refused", "address": "provider.test:443"})),
            Some("add `--allow-host provider.test:443`"),
        ),
        (
            Some(json!({"kind": "untrusted_certificate"})),
            Some("name the CA that signs it: `export SSL_CERT_FILE=/path/to/ca.pem`"),
        ),
        (
            Some(json!({"kind": "network"})),
            Some(
                "check the network and `HTTPS_PROXY` on the host: `curl -I https://provider.test`",
            ),
        ),
    ];
    for (cause, hint) in cases {
        let mut stored = json!({
            "exchange": 1, "status": 502, "headers": [], "body": Body::default(), "decoded": true,
            "chunks": Body::default(), "ending": {"unreachable": reason},
        });
        if let Some(cause) = cause {
            stored["unreachable_cause"] = cause;
        }
        let response: Response = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(serde_json::to_value(&response).unwrap(), stored);

        let fixture = Fixture::new(&[]);
        let id = fixture.record(&[UnansweredStep, Log(&Event::Response(response))]);
        let mut expected =
            Gap::new(GapKind::OnlyErrors, format!("every model request failed: {reason}"));
        if let Some(hint) = hint {
            expected = expected.hint(hint);
        }
        assert_eq!(runs::open(&fixture.machine, &id).unwrap().gaps(), [expected]);
    }
}

#[test]
fn an_mcp_call_is_unseen_unless_the_proxy_saw_it_or_a_gap_is_recorded() {
    let call = Step(&[Tool("mcp__tracker__add_issue", "")]);
    let seen = request_to("tracker.test", |request| {
        request.rpc = Some(("tools/call".into(), Some("add-issue".into())));
    });
    let recorded = Event::Gap(Gap::new(GapKind::Mcp, "as recorded"));
    check(&[call, Step(&[])], &[(GapKind::Mcp, "`tracker__add_issue` ran unseen")]);
    check(&[call, Log(&seen), Step(&[])], &[]);
    check(&[call, Log(&recorded), Step(&[])], &[(GapKind::Mcp, "as recorded")]);
}

#[test]
fn a_kill_and_each_switch_is_a_gap() {
    let fixture = Fixture::new(&[]);
    let run = fixture.start_with(|launch| {
        launch.switches.no_shell = true;
        launch.switches.no_fs = true;
    });
    check_run(
        &fixture,
        &run.play(&[Step(&[Bash("make")]), Step(&[])]).kill(),
        &[
            (GapKind::Interrupted, "cut off"),
            (GapKind::SwitchedOff, "--no-shell"),
            (GapKind::SwitchedOff, "--no-fs"),
        ],
    );
}

#[test]
fn each_command_of_a_list_must_be_seen() {
    let asked = Step(&[List(&["make", "make test"])]);
    let unseen = |text| [(GapKind::UnseenCommands, text)];
    check(&[asked, Step(&[])], &unseen("(`make`)"));
    check(&[asked, Start("make"), End(1), Step(&[])], &unseen("(`make test`)"));
    check(&[asked, Start("make"), End(1), Start("make test"), End(2), Step(&[])], &[]);
    check(&[asked, Start("make && make test"), End(1), Step(&[])], &[]);
}

#[test]
fn the_hint_for_unseen_commands_has_their_cause() {
    let observed = Event::Gap(Gap::new(GapKind::UnseenCommands, "observed").hint("that shell"));
    let asked = Step(&[Bash("make")]);
    for (has_no_box, script, expected) in [
        (false, vec![asked, Step(&[])], "with one of its own"),
        (true, vec![asked, Step(&[])], "run it in a box"),
        (false, vec![asked, Log(&observed), Step(&[])], "that shell"),
        (false, vec![Log(&observed), Step(&[])], "that shell"),
    ] {
        let fixture = Fixture::new(&[]);
        let run = fixture.start_with(|launch| {
            launch.agent = "exec".into();
            launch.switches.no_box = has_no_box;
            launch.covers_shells = !has_no_box;
        });
        let gaps = runs::open(&fixture.machine, &run.play(&script).finish()).unwrap().gaps();
        let [Gap { hint: Some(hint), .. }] = &gaps[..] else { panic!("{gaps:?}") };
        assert!(hint.contains(expected), "{hint}");
    }
}

#[test]
fn an_answer_from_which_nothing_is_read_is_a_gap_with_its_cause() {
    let new_call = r#"{"type":"message","content":[{"type":"new_use"}],"stop_reason":"tool_use"}"#;
    for (body, cause) in [
        ("<html>Sign in</html>", "is a web page"),
        (r#"{"message":"Hello."}"#, "is not in the dialect"),
        ("Hello.", "is not in the dialect"),
        ("", "ended before"),
        (new_call, "ends for a tool call"),
    ] {
        check(
            &[Step(&[]), RawStep(200, body), Say("Hello."), Step(&[])],
            &[(GapKind::UnreadAnswer, cause)],
        );
    }
    check(
        &[RawStep(200, "<p>"), RawStep(200, ""), RawStep(200, "<p>")],
        &[(GapKind::UnreadAnswer, "2 of the"), (GapKind::UnreadAnswer, "at step 2")],
    );
}

#[test]
fn a_stream_that_ends_early_is_no_gap_if_the_agent_asked_again() {
    let cut = RawStep(200, "data: {\"type\":\"message_start\"}\n\n");
    check(&[cut], &[(GapKind::UnreadAnswer, "ended before")]);
    check(&[cut, Say("Hello."), Step(&[])], &[]);
}

#[test]
fn an_error_with_a_good_status_is_still_an_error() {
    let failed = RawStep(200, "data: {\"type\":\"error\",\"error\":{\"message\":\"no luck\"}}\n\n");
    check(&[failed], &[(GapKind::OnlyErrors, "answered 200: no luck")]);
    check(&[failed, Step(&[])], &[]);
}

#[test]
fn a_call_in_an_unknown_dialect_explains_a_run_with_no_exchange() {
    let recorded = Event::Gap(Gap::new(GapKind::UnknownDialect, "as recorded"));
    check(&[Log(&recorded)], &[(GapKind::UnknownDialect, "as recorded")]);
}

#[test]
fn a_change_is_not_taken_for_the_users_if_an_answer_was_not_read() {
    for (step, is_outside) in [(Step(&[]), true), (RawStep(200, "unread"), false)] {
        let fixture = Fixture::new(&[]);
        let run = runs::open(&fixture.machine, &fixture.record(&[step, Put("a", "1")])).unwrap();
        assert_eq!(run.changes().unwrap()[0].is_outside, is_outside);
    }
}
