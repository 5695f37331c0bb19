//! Each case is a run's requests, in the Chat dialect, and the trajectory's steps in a line each.

use runpen_dialect::{Answer, Dialect, ToolCall, Usage};
use serde_json::{Value, json};

use super::document::{Header, document};
use super::step::ModelCall;
use super::transcripts::Transcripts;

/// A request's thread, its history, and its answer, which is a failure if it starts with `!`.
///
/// A history's messages are `user TEXT`, `say TEXT`, `call ID TOOL ARGUMENT` and `result ID TEXT`,
/// with `, ` between them. `after N` stands for a history that the provider keeps, up to reply N.
type Request<'a> = (&'a str, &'a str, &'a str);

fn messages(text: &str) -> Vec<Value> {
    let mut messages: Vec<Value> = Vec::new();
    for message in text.split(", ") {
        match message.splitn(2, ' ').collect::<Vec<_>>()[..] {
            ["user", text] => messages.push(json!({"role": "user", "content": text})),
            ["say", text] => messages.push(json!({"role": "assistant", "content": text})),
            ["result", rest] => {
                let (id, text) = rest.split_once(' ').unwrap();
                messages.push(json!({"role": "tool", "tool_call_id": id, "content": text}));
            }
            ["call", rest] => {
                let words: Vec<_> = rest.splitn(3, ' ').collect();
                let arguments = json!({"prompt": words[2]}).to_string();
                if messages.last().is_none_or(|last| last["tool_calls"].is_null()) {
                    messages.push(json!({"role": "assistant", "tool_calls": []}));
                }
                let calls = messages.last_mut().unwrap()["tool_calls"].as_array_mut().unwrap();
                calls.push(
                    json!({"id": words[0], "function": {"name": words[1], "arguments": arguments}}),
                );
            }
            _ => {}
        }
    }
    messages
}

fn export(requests: &[Request<'_>]) -> Value {
    let read = |text: &str| Dialect::Chat.read_request(&json!({"messages": messages(text)}));
    let model_call = |(exchange, (thread, _, answer)): (u32, &Request<'_>)| {
        let turn = read(answer.trim_start_matches('!')).messages.pop();
        let (texts, calls) = turn.map(|turn| (turn.texts, turn.calls)).unwrap_or_default();
        let usage = Usage { input: 1, output: 2, cache_read: 4, cache_write: 8 };
        ModelCall {
            exchange,
            run_step: (*thread == "main").then_some(exchange),
            thread: (*thread).into(),
            answer: Answer { text: texts.concat(), calls, usage, ..Answer::default() },
            failure: answer.starts_with('!').then(|| "529".into()),
            dollars: Some(0.5),
            reply_id: Some(exchange.to_string()),
            ..ModelCall::default()
        }
    };
    let calls: Vec<_> = (1..).zip(requests).map(model_call).collect();
    let mut transcripts = Transcripts::default();
    for (call, (_, history, _)) in calls.iter().zip(requests) {
        let follows_reply = history.strip_prefix("after ").and_then(|rest| rest.split(',').next());
        transcripts.add(call, &read(history), follows_reply);
    }
    document(&HEADER, transcripts, &calls)
}

const HEADER: Header<'_> = Header { run: "r", agent: "a", version: "1", command_line: "a go" };

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn lines(trajectory: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut found = Vec::new();
    for step in items(&trajectory["steps"]) {
        let copied = if step["is_copied_context"] == true { "copied" } else { "" };
        let mut words = vec![copied.into(), text(&step["source"]), text(&step["message"])];
        if !step["extra"]["context_management"].is_null() {
            words = vec!["replaced".into()];
        }
        for result in items(&step["observation"]["results"]) {
            words.push(format!("{}={}", text(&result["source_call_id"]), text(&result["content"])));
            let references = items(&result["subagent_trajectory_ref"]).iter();
            words.extend(references.map(|reference| text(&reference["trajectory_id"])));
        }
        words.retain(|word| !word.is_empty());
        found.push(words.join(" "));
    }
    for embedded in items(&trajectory["subagent_trajectories"]) {
        found.push(format!(
            "{} [{}]",
            text(&embedded["trajectory_id"]),
            lines(embedded).join("; ")
        ));
    }
    found
}

#[track_caller]
fn check(requests: &[Request<'_>], expected: &[&str]) {
    assert_eq!(lines(&export(requests)), expected);
}

#[test]
fn prompts_notes_and_parallel_calls_each_appear_once() {
    let first = "user <n>, user go";
    let second = format!("{first}, call a sh x, call b sh y, result b Y, result a X");
    check(
        &[
            ("main", first, "call a sh x, call b sh y"),
            ("auxiliary", "user name it", "say Title"),
            ("main", &second, "say Done"),
            ("main", &format!("{second}, say Done, user go"), "say Done"),
        ],
        &[
            "system <n>",
            "user go",
            "agent a=X b=Y",
            "agent Done",
            "user go",
            "agent Done",
            "r-auxiliary-2 [user name it; agent Title]",
        ],
    );
}

#[test]
fn a_retry_repeats_no_input() {
    let failed = "system The request to the model failed: 529";
    check(
        &[
            ("main", "user go", "!"),
            ("main", "user go", "say One"),
            ("main", "user go, say One, user more", "!say Tw"),
            ("main", "user go, say One, user more", "!"),
            ("main", "user go, say One, user more", "say Two"),
        ],
        &["user go", failed, "agent One", "user more", "agent Tw", failed, "agent Two"],
    );
}

#[test]
fn subagents_that_run_at_once_and_answer_alike_stay_apart() {
    let delegation = "call a Agent read, call b Agent read more";
    check(
        &[
            ("main", "user go", delegation),
            ("subagent", "user read more", "call c sh x"),
            ("subagent", "user read", "call c sh x"),
            ("subagent", "user read more, call c sh x, result c MORE", "call d task deeper"),
            ("subagent", "user read, call c sh x, result c LESS", "say A"),
            ("subagent", "user deeper", "say D"),
            ("main", &format!("user go, {delegation}, result a A, result b B"), "say Done"),
        ],
        &[
            "user go",
            "agent a=A r-subagent-3 b=B r-subagent-2",
            "agent Done",
            "r-subagent-2 [user read more; agent c=MORE; agent d= r-subagent-6; r-subagent-6 [user deeper; agent D]]",
            "r-subagent-3 [user read; agent c=LESS; agent A]",
        ],
    );
}

#[test]
fn a_forks_history_is_copied_context() {
    let history = "user go, call a sh x, result a X, user instead";
    check(
        &[("main", history, "!"), ("main", history, "say Done")],
        &[
            "copied user go",
            "copied agent a=X",
            "user instead",
            "system The request to the model failed: 529",
            "agent Done",
        ],
    );
}

#[test]
fn a_compaction_loses_neither_the_last_result_nor_the_summary() {
    check(
        &[
            ("main", "user go", "call a sh x"),
            ("auxiliary", "user go, call a sh x, result a X, user sum up", "say Short"),
            ("main", "user Short", "call b sh y"),
            ("main", "user Shorter, call b sh y, result b Y", "say Done"),
        ],
        &[
            "user go",
            "agent a=X",
            "replaced",
            "user Short",
            "agent b=Y",
            "replaced",
            "copied user Shorter",
            "copied agent b-8-0=Y",
            "agent Done",
            "r-auxiliary-2 [system The history is that of exchange 1, with its answer.; user sum up; agent Short]",
        ],
    );
}

#[test]
fn a_conversation_is_followed_through_kept_histories_new_ids_and_rewritten_answers() {
    check(
        &[
            ("main", "user go", "call a sh x"),
            ("main", "user go, call z sh x, result z X, result q Q", "say One"),
            ("main", "user go, call z sh x, result z X, say Uno, user more", "call b sh y"),
            ("main", "after 3, result b Y", "say Two"),
            ("main", "after 4, user last", "say Three"),
        ],
        &[
            "user go",
            "agent a=X",
            "system The result of an unknown tool call, `q`:\nQ",
            "agent One",
            "user more",
            "agent b=Y",
            "agent Two",
            "user last",
            "agent Three",
        ],
    );
}

#[test]
fn the_totals_include_side_threads_and_cached_tokens() {
    let trajectory = export(&[("main", "user go", "say A"), ("auxiliary", "user name", "say B")]);
    let expected = json!({
        "total_prompt_tokens": 26,
        "total_completion_tokens": 4,
        "total_cached_tokens": 8,
        "total_cost_usd": 1.0,
        "total_steps": 2,
    });
    assert_eq!(trajectory["final_metrics"], expected);
}

#[test]
fn free_form_input_is_wrapped_and_an_unknown_cost_is_not_zero() {
    let patch = ToolCall { id: String::new(), name: "patch".into(), input: "text".into() };
    let answer = Answer { calls: vec![patch], reasoning: "Hm.".into(), ..Answer::default() };
    let calls = [ModelCall { run_step: Some(1), answer, ..ModelCall::default() }];
    let mut transcripts = Transcripts::default();
    transcripts.add(&calls[0], &Default::default(), None);
    let trajectory = document(&HEADER, transcripts, &calls);

    let step = &trajectory["steps"][0];
    assert_eq!(step["tool_calls"][0]["arguments"], json!({"input": "text"}));
    assert_eq!(step["reasoning_content"], "Hm.");
    assert!(!trajectory.to_string().contains("cost_usd"), "{trajectory}");
}
