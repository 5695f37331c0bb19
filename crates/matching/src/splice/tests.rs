//! Tests of which requests get the recorded history.

use runpen_dialect::{Answer, ToolCall};
use serde_json::json;

use super::conversations::{Conversations, RecordedCall};
use super::*;

/// Each word is a message: its role's initial, a colon, and its blocks joined by `+`. A `_` is a space.
fn request(words: &str) -> Value {
    let message = |word: &str| {
        let role = ["user", "assistant", "system"].into_iter().find(|role| role[..1] == word[..1]);
        let blocks = word[2..]
            .split('+')
            .map(|text| json!({"type": "text", "text": text.replace('_', " ")}));
        json!({"role": role, "content": Vec::from_iter(blocks)})
    };
    json!({"messages": Vec::from_iter(words.split(' ').map(message))})
}

#[test]
fn only_a_request_that_goes_on_from_the_opening_gets_the_history() {
    let mut splicer =
        Splicer::new(Dialect::Messages, request("s:old u:task a:one u:more"), Some("MARK".into()));
    splicer
        .learn_opening(Dialect::Messages, &mut request("s:new u:<note>+MARK s:tools"), 0)
        .unwrap();
    for (thread, sent, expected) in [
        ("main", "s:new u:<note>+MARK s:tools", "s:new u:task a:one u:more"),
        (
            "main",
            "u:<note>+MARK s:tools a:two u:MARKS",
            "u:task a:one u:more a:two u:task\n\nmoreS",
        ),
        ("compaction", "u:<note>+MARK+summarise", "u:task a:one u:more u:summarise"),
        ("main", "u:summary u:MARK a:two", "u:summary u:task\n\nmore a:two"),
        ("auxiliary", "u:MARK", "u:task\n\nmore"),
        ("subagent", "u:MARK a:own", "u:task\n\nmore a:own"),
    ] {
        let mut body = request(sent);
        splicer.splice(thread, &mut body);
        assert_eq!(body, request(expected), "{sent}");
    }
}

fn with_tools(words: &str) -> Value {
    let mut body = request(words);
    body["tools"] = json!([{"name": "bash"}]);
    body
}

/// A splicer for the fork from the last of these requests, each of which has its answer's text. An
/// answer that ends in `!` also calls a tool.
fn fork_of(run: &[(Value, &str)]) -> Splicer {
    let answer = |text: &str| Answer {
        text: text.replace('_', " "),
        calls: Vec::from_iter(text.ends_with('!').then(ToolCall::default)),
        ..Answer::default()
    };
    let answers = Vec::from_iter(run.iter().map(|(_, text)| answer(text)));
    let calls = run.iter().zip(&answers).map(|((body, _), answer)| RecordedCall {
        dialect: Dialect::Messages,
        is_step: true,
        answer,
        read_request: Box::new(|| body.clone()),
    });
    let mut history = run.last().unwrap().0.clone();
    Conversations::new(calls.collect(), false).outlines(run.len() - 1).store_in(&mut history);
    Splicer::new(Dialect::Messages, history, None)
}

#[track_caller]
fn check(run: &[(Value, &str)], cases: &[(Value, Belonging)]) {
    let splicer = fork_of(run);
    for (body, expected) in cases {
        assert_eq!(splicer.belonging(Dialect::Messages, body), *expected, "{body}");
    }
}

#[test]
fn the_forked_conversation_is_found_by_its_content() {
    use Belonging::{Forked, Other, Unknown};
    let title = request("u:A_title_for:_fix_the_slow_parser_today");

    // A title comes first, and has the same answer as the work.
    check(
        &[
            (title.clone(), "ok"),
            (with_tools("u:fix_the_slow_parser_today"), "ok"),
            (with_tools("u:fix_the_slow_parser_today a:ok u:more"), "done"),
        ],
        &[
            (title.clone(), Other),
            (with_tools("u:fix_the_slow_parser_today"), Forked),
            (with_tools("u:fix_the_slow_parser_today_at_10:32:07_in_3fa9c1"), Forked),
            (with_tools("u:paint_a_shed"), Unknown),
            (request("u:ping"), Unknown),
        ],
    );
    // The work has no tools either.
    check(
        &[
            (title.clone(), "Parser"),
            (request("u:fix_the_slow_parser_today"), "one"),
            (request("u:fix_the_slow_parser_today a:one u:more"), "done"),
        ],
        &[(title, Other), (request("u:fix_the_slow_parser_today"), Forked)],
    );
    // Two tasks follow each other, and the fork is in the second.
    check(
        &[
            (with_tools("u:do_task_1"), "first!"),
            (with_tools("u:do_task_2"), "second"),
            (with_tools("u:do_task_2 a:second u:more"), "done"),
        ],
        &[(with_tools("u:do_task_1"), Other), (with_tools("u:do_task_2"), Forked)],
    );
    // A summary has replaced the history, and a fresh program starts from the task.
    check(
        &[
            (with_tools("u:fix_it"), "one!"),
            (request("s:summarise u:the_log"), "we_have_read_three_files"),
            (with_tools("u:So_far:_we_have_read_three_files"), "done"),
        ],
        &[(with_tools("u:fix_it"), Forked)],
    );
}

#[test]
fn a_later_task_is_not_taken_for_a_part_of_an_earlier_one() {
    use Belonging::{Forked, Other};
    let task = |number: usize| with_tools(&format!("u:do_the_long_task_{number}"));
    let going_on =
        |number: usize| with_tools(&format!("u:do_the_long_task_{number} a:ls u:<result>"));
    let cases = |number| [(task(1), Other), (task(number), Forked)];

    // Its title has the words of its prompt.
    let title = (request("s:title u:do_the_long_task_2"), "the_long_task");
    check(&[(task(1), "ls"), (going_on(1), "done"), title, (task(2), "ls")], &cases(2));
    // Every task starts with the same answer.
    let run = (1..=12).flat_map(|number| [(task(number), "ls"), (going_on(number), "done")]);
    check(&Vec::from_iter(run), &cases(12));
    // The first task is long.
    let mut run = vec![(task(1), "ls")];
    run.extend(std::iter::repeat_n((going_on(1), "more"), 60));
    run.push((task(2), "ok"));
    check(&run, &cases(2));
}

#[test]
fn a_title_that_has_the_very_prompt_gets_no_history_and_a_changed_prompt_does() {
    let task = "u:fix_the_slow_parser_at_1";
    let history = format!("s:work {task} a:one u:more");
    let mut splicer = fork_of(&[
        (with_tools(&format!("s:work {task}")), "one"),
        (with_tools(&format!("s:review {task}")), "fine"),
        (with_tools(&history), "done"),
    ]);
    let mut first = with_tools(&format!("s:work {task}"));
    splicer.learn_opening(Dialect::Messages, &mut first, 0).unwrap();
    for (sent, expected) in [
        (first, Some(history.clone())),
        (request(&format!("s:title {task}")), None),
        (with_tools(&format!("s:review {task} a:fine u:sure")), None),
        (request(&format!("s:work {task} a:two u:sum")), Some(format!("{history} a:two u:sum"))),
        (with_tools("s:work u:fix_the_slow_parser_at_2 a:two"), Some(format!("{history} a:two"))),
        (with_tools("s:work u:a_summary_of_the_parser a:two"), None),
    ] {
        let mut body = sent.clone();
        splicer.splice(MAIN_THREAD, &mut body);
        let expected = expected.map_or(sent.clone(), |words| request(&words));
        assert_eq!(body["messages"], expected["messages"], "{sent}");
    }
}
