//! Tests that errors and stop reasons keep their meaning.

use runpen_dialect::{Answer, Dialect};
use serde_json::{Value, json};

use super::{ALL, short_request, stream_of};
use crate::ErrorClass::*;
use crate::{ProviderError, translate_error};

fn error(details: Value) -> Value {
    json!({"error": details})
}

#[test]
fn a_response_is_classed_by_its_words_before_its_status() {
    let google_quota = "You exceeded your current quota, please check your plan.";
    let daily = json!([{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]);
    for (status, body, expected) in [
        (
            400,
            json!([error(json!({"message": "input exceeds the maximum number of tokens"}))]),
            TooLong,
        ),
        (400, error(json!({"message": "request exceeds the available context size"})), TooLong),
        (500, error(json!({"message": "No.", "type": "exceed_context_size_error"})), TooLong),
        (400, error(json!("This model's maximum prompt length is 131072")), TooLong),
        (400, json!({"message": "Please reduce the length of the messages"}), TooLong),
        (429, error(json!({"message": "Too many tokens, please wait"})), RateLimited),
        (429, error(json!({"message": "No.", "code": "insufficient_quota"})), QuotaExhausted),
        (400, error(json!({"message": "Your credit balance is too low"})), QuotaExhausted),
        (429, error(json!({"message": format!("{google_quota} See #token-limit")})), RateLimited),
        (402, error(json!({"message": "Pay up"})), QuotaExhausted),
        (
            429,
            error(json!({"message": format!("{google_quota} Please retry in 7s.")})),
            RateLimited,
        ),
        (429, error(json!({"message": "Please retry in 7s.", "details": daily})), QuotaExhausted),
        (400, error(json!({"message": "No.", "metadata": {"raw": "prompt is too long"}})), TooLong),
        (418, json!("?"), InvalidRequest),
    ] {
        let read = ProviderError::of_response(status, body.to_string().as_bytes());
        assert_eq!(read.class, expected, "{body}");
    }
}

#[test]
fn an_error_in_mid_stream_gets_the_status_of_its_kind() {
    let failed = |code| json!({"type": "response.failed", "response": error(json!({"code": code, "message": "No."}))});
    let typed = |kind| json!({"type": "error", "error": {"type": kind, "message": "No."}});
    let flat = json!({"type": "error", "code": "insufficient_quota", "message": "No."});
    let in_choice =
        json!({"choices": [{"finish_reason": "error", "error": {"code": 401, "message": "No."}}]});
    for (provider, event, expected) in [
        (Dialect::Responses, failed("context_length_exceeded"), (TooLong, 400)),
        (Dialect::Responses, failed("rate_limit_exceeded"), (RateLimited, 429)),
        (Dialect::Responses, failed("a_new_code"), (ServerFault, 502)),
        (Dialect::Responses, flat, (QuotaExhausted, 429)),
        (Dialect::Messages, typed("overloaded_error"), (Overloaded, 503)),
        (Dialect::Chat, typed("invalid_request_error"), (InvalidRequest, 400)),
        (Dialect::Chat, in_choice, (Unauthenticated, 401)),
        (Dialect::Gemini, error(json!({"code": 403, "message": "No."})), (Forbidden, 403)),
    ] {
        for agent in ALL {
            let mut reply = short_request(agent, provider).reply;
            let start = reply.push(stream_of(std::slice::from_ref(&event)).as_bytes());
            let (rest, error) = reply.finish();
            assert_eq!(error.map(|error| (error.class, error.status)), Some(expected), "{event}");
            assert!(agent.read_answer((start + &rest).as_bytes()).error.unwrap().ends_with("No."));
        }
    }
}

#[test]
fn an_error_has_the_sign_that_the_agent_acts_on() {
    let written = |dialect, status, body: &str| {
        translate_error(dialect, &ProviderError::of_response(status, body.as_bytes()))
    };
    assert!(
        written(Dialect::Messages, 400, "context size").contains("prompt is too long: context")
    );
    assert!(written(Dialect::Responses, 400, "context size").contains("context_length_exceeded"));
    assert!(written(Dialect::Chat, 402, "Pay up").contains(r#""code":"insufficient_quota""#));
    let gateway = error(json!({"message": "Provider returned error", "metadata": {"raw": "Why"}}));
    assert!(written(Dialect::Chat, 429, &gateway.to_string()).contains("returned error: Why"));
    assert_eq!(
        serde_json::from_str::<Value>(&written(Dialect::Gemini, 429, "<html>slow down")).unwrap(),
        json!({"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "<html>slow down"}})
    );
}

#[test]
fn a_stop_reason_that_is_not_known_is_no_success() {
    let answer = Answer { text: "half".into(), ..Answer::default() };
    for (provider, good, bad) in [
        (Dialect::Messages, "end_turn", "pause_turn"),
        (Dialect::Chat, r#""stop""#, r#""insufficient_system_resource""#),
        (Dialect::Gemini, "STOP", "UNEXPECTED_TOOL_CALL"),
        (Dialect::Responses, r#""completed""#, r#""incomplete""#),
    ] {
        let streamed = provider.write_stream(&answer, "1", "m").concat();
        for body in [streamed, provider.write_whole(&answer, "1", "m")] {
            let mut reply = short_request(Dialect::Messages, provider).reply;
            reply.push(body.replace(good, bad).as_bytes());
            assert!(reply.finish().1.unwrap().message.contains(bad.trim_matches('"')), "{body}");
        }
    }
}

#[test]
fn a_whole_answer_that_is_in_no_dialect_is_quoted_and_not_asked_for_again() {
    for (body, expected) in
        [("<html>Sign in", "a web page"), (r#"{"hello": 1}"#, "not in the dialect")]
    {
        let mut reply = short_request(Dialect::Messages, Dialect::Chat).reply;
        reply.push(body.as_bytes());
        let error = reply.finish().1.unwrap();
        assert!(error.message.contains(expected) && error.message.ends_with(body), "{error:?}");
        assert_eq!(error.status, 400);
    }
}
