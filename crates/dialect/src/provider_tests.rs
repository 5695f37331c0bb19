//! The ways in which real providers' answers depart from a dialect's plainest form.

use serde_json::{Value, json};

use crate::Dialect::{self, Chat, Converse, Gemini, Messages, Responses};
use crate::{BodyForm, Reading, Stop, sse};

/// A list is read as the events of a stream, and anything else as a whole reply.
fn read(dialect: Dialect, reply: &Value) -> Reading {
    let body = match reply {
        Value::Array(events) => events.iter().map(sse::unnamed).collect(),
        whole => whole.to_string(),
    };
    dialect.read_reply(body.as_bytes())
}

fn chat_delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta}]})
}

fn chat_message(message: Value) -> Value {
    json!({"choices": [{"index": 0, "message": message}]})
}

fn gemini_part(part: Value) -> Value {
    json!({"candidates": [{"content": {"parts": [part]}}]})
}

/// `expected` is the fresh input, the cache's reads, its writes, and the output.
#[track_caller]
fn check_tokens(dialect: Dialect, reply: Value, expected: [u64; 4]) {
    let usage = read(dialect, &reply).answer.usage;
    assert_eq!([usage.input, usage.cache_read, usage.cache_write, usage.output], expected);
}

/// `expected` has each call's name and input.
#[track_caller]
fn check_calls(dialect: Dialect, reply: Value, expected: Value) {
    let calls = read(dialect, &reply).answer.calls;
    assert_eq!(Value::from_iter(calls.iter().map(|call| json!([call.name, call.input]))), expected);
}

#[test]
fn chats_tokens_are_found_wherever_a_server_counts_them() {
    let counts = |more: Value| {
        let mut counts = json!({"prompt_tokens": 10, "completion_tokens": 2});
        counts.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({"usage": counts})
    };
    check_tokens(Chat, counts(json!({"total_tokens": 50})), [10, 0, 0, 40]);
    for key in ["num_cached_tokens", "cached_tokens", "prompt_cache_hit_tokens"] {
        let reply = counts(json!({key: 4, "prompt_tokens_details": {"cached_tokens": 0}}));
        check_tokens(Chat, reply, [6, 4, 0, 2]);
    }
    let apart = json!({"total_tokens": 102, "cache_read_input_tokens": 90});
    check_tokens(Chat, counts(apart), [10, 90, 0, 2]);
    let twice = json!({"prompt_tokens_details": {"cached_tokens": 9, "cache_write_tokens": 9}});
    check_tokens(Chat, counts(twice), [0, 9, 1, 2]);
    check_tokens(Chat, json!([{"x_groq": counts(json!({}))}]), [10, 0, 0, 2]);
    check_tokens(Chat, json!([{"choices": [counts(json!({}))]}]), [10, 0, 0, 2]);
}

#[test]
fn tokens_that_are_billed_beside_the_prompt_are_counted() {
    let counts =
        json!({"promptTokenCount": 3, "toolUsePromptTokenCount": 20, "thoughtsTokenCount": 5});
    check_tokens(Gemini, json!({"usageMetadata": counts}), [23, 0, 0, 5]);

    let iterations = json!([
        {"type": "compaction", "input_tokens": 900, "cache_read_input_tokens": 7, "output_tokens": 50},
        {"type": "message", "input_tokens": 60, "output_tokens": 4},
    ]);
    let start = json!({"message": {"usage": {"input_tokens": 900}}});
    let end = json!({"usage": {"input_tokens": 60, "output_tokens": 4, "iterations": iterations}});
    check_tokens(Messages, json!([start, end]), [960, 7, 0, 54]);
    check_tokens(Messages, end, [960, 7, 0, 54]);

    let counts = json!({"inputTokens": 2, "outputTokens": 3, "cacheReadInputTokenCount": 40});
    check_tokens(Converse, json!([{"metadata": {"usage": counts}}]), [2, 40, 0, 3]);
}

#[test]
fn writes_to_the_cache_for_an_hour_are_told_apart() {
    let counts = json!({"cache_creation": {"ephemeral_1h_input_tokens": 8}});
    let stream = json!([
        {"type": "message_start", "message": {"usage": counts}},
        {"type": "message_delta", "usage": {"output_tokens": 1}},
    ]);
    assert_eq!(read(Messages, &stream).hour_cache_write, 8);
    let details = json!([{"ttl": "5m", "inputTokens": 1}, {"ttl": "1h", "inputTokens": 8}]);
    let reply = json!({"usage": {"inputTokens": 0, "cacheDetails": details}});
    assert_eq!(read(Converse, &reply).hour_cache_write, 8);
}

#[test]
fn responses_has_the_calls_that_the_client_runs_and_no_others() {
    let shell = json!({"type": "shell_call", "call_id": "s", "action": {"commands": ["ls"]}});
    let result = json!({"type": "shell_call_output", "call_id": "s", "output": [{"stdout": "a"}]});
    let output = json!([
        shell,
        {"type": "apply_patch_call", "call_id": "p", "operation": {"path": "a"}},
        {"type": "tool_search_call", "call_id": "t", "execution": "client", "arguments": {"q": 1}},
        {"type": "future_call", "call_id": "f", "status": "completed", "depth": 2},
        {"type": "tool_search_call", "call_id": "u", "execution": "server", "arguments": {}},
        {"type": "web_search_call", "call_id": "w", "action": {}},
    ]);
    let expected = json!([
        ["shell", {"commands": ["ls"]}],
        ["apply_patch", {"path": "a"}],
        ["tool_search", {"q": 1}],
        ["future", {"depth": 2}],
    ]);
    check_calls(Responses, json!({"output": output}), expected);
    check_calls(Responses, json!({"output": [shell, result]}), json!([]));
    let history = Responses.read_request(&json!({"input": [shell, result]}));
    assert_eq!(history.new_messages()[0].results[0].text, "a");
}

#[test]
fn a_call_is_read_however_it_is_streamed() {
    let block = json!({"type": "tool_use", "id": "1", "name": "f", "input": {"a": 1}});
    let start = json!([{"type": "message_start", "message": {"content": [block]}}]);
    check_calls(Messages, start, json!([["f", {"a": 1}]]));

    let call = |id: &str, arguments: Value| {
        let function = json!({"name": "f", "arguments": arguments});
        chat_delta(json!({"tool_calls": [{"index": 0, "id": id, "function": function}]}))
    };
    let at_one_index =
        json!([call("1", json!("[1")), call("1", json!("]")), call("2", json!([2]))]);
    check_calls(Chat, at_one_index, json!([["f", [1]], ["f", [2]]]));
    let custom = json!({"tool_calls": [{"id": "1", "custom": {"name": "sql", "input": "1"}}]});
    check_calls(Chat, chat_message(custom), json!([["sql", "1"]]));
    let both = json!({"tool_calls": [{"custom": {"name": ""}, "function": {"name": "f"}}]});
    check_calls(Chat, chat_message(both), json!([["f", {}]]));
    let older = |name| chat_message(json!({"function_call": {"name": name, "arguments": ""}}));
    check_calls(Chat, older("f"), json!([["f", {}]]));
    check_calls(Chat, older(""), json!([]));

    let hosted = json!({"toolUse": {"toolUseId": "1", "name": "f", "type": "server_tool_use"}});
    check_calls(Converse, json!({"output": {"message": {"content": [hosted]}}}), json!([]));
}

#[test]
fn geminis_arguments_are_built_from_their_paths() {
    let part = |call: Value| gemini_part(json!({"functionCall": call}));
    let piece = |path: &str, key: &str, value: Value| {
        part(json!({"partialArgs": [{"jsonPath": path, key: value}]}))
    };
    let stream = json!([
        part(json!({"name": "f", "willContinue": true})),
        piece("$.list[0].text", "stringValue", json!("a")),
        piece("$.list[0].text", "stringValue", json!("b")),
        piece("$.list[1]", "numberValue", json!(2)),
        piece("$['a.b']", "boolValue", json!(true)),
        piece("$.none", "nullValue", json!("NULL_VALUE")),
        piece("$.list[99999999999]", "numberValue", json!(3)),
        piece(&format!("${}", ".a".repeat(9999)), "numberValue", json!(3)),
        part(json!({})),
        part(json!({"name": "g"})),
    ]);
    let arguments = json!({"list": [{"text": "ab"}, 2], "a.b": true, "none": null});
    check_calls(Gemini, stream, json!([["f", arguments], ["g", {}]]));
}

#[test]
fn refusals_are_text_and_reasoning_is_not() {
    let parts = json!([
        {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]},
        {"type": "text", "text": "no"},
    ]);
    let details = json!([{"type": "reasoning.text", "text": "hm"}]);
    let refusal = json!([
        {"type": "reasoning", "summary": [{"text": "hm"}]},
        {"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": "no"}]},
    ]);
    let blocks = json!([
        {"reasoningContent": {"reasoningText": {"text": "hm"}}},
        {"citationsContent": {"content": [{"text": "no"}]}},
    ]);
    for (dialect, reply) in [
        (Chat, json!([chat_delta(json!({"content": parts}))])),
        (Chat, chat_message(json!({"refusal": "no", "reasoning_details": details}))),
        (
            Chat,
            chat_message(
                json!({"content": "no", "reasoning_content": null, "reasoning": "hm", "reasoning_details": details}),
            ),
        ),
        (Responses, json!({"output": refusal})),
        (Converse, json!({"output": {"message": {"content": blocks}}})),
    ] {
        let answer = read(dialect, &reply).answer;
        assert_eq!((&*answer.text, &*answer.reasoning), ("no", "hm"), "{reply}");
    }
}

#[test]
fn an_error_has_its_true_reason() {
    let routed = |raw: Value| json!({"error": {"message": "Failed", "metadata": {"raw": raw}}});
    let inner = json!({"error": {"message": "slow down"}});
    for (reply, expected) in [
        (routed(json!("slow down")), Some("Failed: slow down")),
        (routed(inner.to_string().into()), Some("Failed: slow down")),
        (routed(inner.clone()), Some("Failed: slow down")),
        (json!({"choices": [inner]}), Some("slow down")),
        (routed(r#"{"message":"slow down"}"#.into()), Some("Failed: slow down")),
        (json!({"object": "error", "type": "limited", "message": "slow down"}), Some("slow down")),
        (json!({"type": "ping", "message": "alive"}), None),
        (json!({"message": "Hello."}), None),
    ] {
        assert_eq!(read(Chat, &reply).answer.error.as_deref(), expected, "{reply}");
    }
}

#[test]
fn the_reason_for_stopping_is_read_and_an_unknown_one_is_kept() {
    let cut =
        json!({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}});
    for (dialect, reply, expected) in [
        (
            Messages,
            json!([{"type": "message_delta", "delta": {"stop_reason": "refusal"}}]),
            Some(Stop::Refused),
        ),
        (Chat, json!({"choices": [{"finish_reason": "length"}]}), Some(Stop::Length)),
        (Chat, json!({"choices": [{"finish_reason": ""}]}), None),
        (Responses, json!([{"type": "response.incomplete", "response": cut}]), Some(Stop::Length)),
        (Responses, json!({"output": [], "status": "queued"}), None),
        (Gemini, json!({"promptFeedback": {"blockReason": "OTHER"}}), Some(Stop::Refused)),
        (Gemini, json!({"candidates": [{"finishReason": "NEW"}]}), Some(Stop::Other("NEW".into()))),
        (Converse, json!({"stopReason": "tool_use"}), Some(Stop::ToolCalls)),
    ] {
        assert_eq!(read(dialect, &reply).stop, expected, "{reply}");
    }
}

#[test]
fn a_body_that_is_not_in_the_dialect_is_named_for_what_it_is() {
    for (body, expected) in [
        (": waiting\n\n", BodyForm::Empty),
        ("\u{feff}{\"choices\":[]}", BodyForm::Whole),
        ("data: {\"choices\":[]}\n\n", BodyForm::Stream),
        ("\n<!doctype html>", BodyForm::WebPage),
        (r#"{"choices":[{"text":"a","finish_reason":"stop"}]}"#, BodyForm::OtherJson),
        ("{\"done\":false}\n{\"done\":true}\n", BodyForm::OtherJson),
        ("data: {\"token\":\"a\"}\n\n", BodyForm::OtherJson),
        ("plain words", BodyForm::Unknown),
    ] {
        assert_eq!(Chat.read_reply(body.as_bytes()).form, expected, "{body}");
    }
}

#[test]
fn an_answer_with_fields_of_its_providers_own_still_says_why_it_ended() {
    let with_text = json!({"text": "a", "delta": {"content": "a"}, "finish_reason": "length"});
    assert_eq!(read(Chat, &json!([{"choices": [with_text]}])).stop, Some(Stop::Length));
    assert_eq!(read(Responses, &json!({"encrypted_output": "x"})).stop, Some(Stop::Done));
}
