//! Tests that translate between every pair of dialects.

use runpen_dialect::{Answer, Dialect, ToolCall, Usage};
use runpen_scripted::{refusal, signature};
use serde_json::{Value, json};

use crate::{AgentsCall, ProviderQuirks, Translated, Translator};

mod errors;
mod settings;
mod tools;

const ALL: [Dialect; 4] = [Dialect::Messages, Dialect::Chat, Dialect::Responses, Dialect::Gemini];

fn pairs() -> impl Iterator<Item = (Dialect, Dialect)> {
    ALL.into_iter().flat_map(|from| ALL.map(|to| (from, to)))
}

fn translator(to: Dialect) -> Translator {
    Translator::new(to, ProviderQuirks::of("", "", ""), "m", None)
}

/// Translates a streamed call that the agent wrote for the model that `body` names.
fn translate(translator: &Translator, dialect: Dialect, body: &Value) -> Translated {
    let model = body["model"].as_str().unwrap_or_default();
    translator.request(AgentsCall { dialect, is_streamed: true, model, body }, "1")
}

/// Writes each payload as an event of a stream.
fn stream_of(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// Translates a request of Anthropic Messages into `dialect`.
fn in_dialect(dialect: Dialect, body: &Value) -> Value {
    translate(&translator(dialect), Dialect::Messages, body).outgoing.body
}

/// A short text with characters that are awkward in JSON or in a stream.
fn words(random: &mut fastrand::Rng) -> String {
    let awkward = ["a", "é", "🦀", "\"", "\\", "\n\n", "\r\n", "data: x", "{", " ", "\u{2028}"];
    format!(
        "w{}",
        String::from_iter((0..random.usize(..6)).map(|_| awkward[random.usize(..awkward.len())]))
    )
}

/// A request of Anthropic Messages with awkward names and ids, and results out of order. If
/// `is_broken`, some results are missing or have no call.
fn history(random: &mut fastrand::Rng, is_broken: bool) -> Value {
    let names = ["plain", "a.b", "a_b", "9 lives", &"long".repeat(30)];
    let mut messages = vec![json!({"role": "user", "content": words(random)})];
    for _ in 0..random.usize(1..5) {
        let mut blocks = vec![
            json!({"type": "thinking", "thinking": "hm", "signature": "foreign"}),
            json!({"type": "text", "text": words(random)}),
        ];
        let mut results = Vec::new();
        for number in 0..random.usize(..4) {
            let id = format!("{}{number}", ["same", "a:b|", &"x".repeat(70)][random.usize(..3)]);
            blocks.push(json!({
                "type": "tool_use",
                "id": id,
                "name": names[random.usize(..5)],
                "input": {"x": words(random)},
            }));
            let id = if is_broken && random.bool() { "stray".into() } else { id };
            let image = json!({
                "type": "image",
                "source": {"type": "base64", "media_type": "image/png", "data": "UElDVFVSRQ=="},
            });
            results.push(json!({
                "type": "tool_result",
                "tool_use_id": id,
                "content": [{"type": "text", "text": words(random)}, image],
            }));
        }
        random.shuffle(&mut results);
        results.push(
            json!({"type": "text", "text": words(random), "cache_control": {"type": "ephemeral"}}),
        );
        messages.extend([
            json!({"role": "assistant", "content": blocks}),
            json!({"role": "user", "content": results}),
        ]);
    }
    let schema = json!({
        "$schema": "draft",
        "type": "object",
        "additionalProperties": false,
        "$defs": {"d": {"type": "array"}, "tree": {"properties": {"up": {"$ref": "#/$defs/tree"}}}},
        "properties": {
            "x": {"type": ["string", "null"]},
            "const": {"const": "c"},
            "n": {"type": "number", "exclusiveMinimum": 0},
            "r": {"$ref": "#/$defs/d"},
            "t": {"$ref": "#/$defs/tree"},
        },
        "oneOf": [{"required": ["x"]}],
    });
    let tools = names.map(|name| json!({"name": name, "input_schema": schema}));
    json!({"system": "Be brief.", "stream": true, "max_tokens": 99, "messages": messages, "tools": tools})
}

/// Each turn's texts, each call's input with its result, and how many images there are.
fn meaning(dialect: Dialect, body: &Value) -> Value {
    let conversation = dialect.read_request(body);
    let messages = &conversation.messages;
    let mut contents = Vec::new();
    for (at, message) in messages.iter().enumerate() {
        let texts = message.texts.iter().filter(|text| *text != "Be brief.");
        contents.extend(texts.map(|text| json!(text)));
        for call in &message.calls {
            let mut results = messages[at..].iter().flat_map(|later| &later.results);
            let result = results.find(|result| result.call_id == call.id);
            contents.push(json!([call.input, result.unwrap().text]));
        }
    }
    json!([
        contents,
        conversation.tools.len(),
        body.to_string().matches("UElDVFVSRQ==").count(),
        body.to_string().contains("Be brief.")
    ])
}

#[test]
fn random_requests_keep_their_meaning_and_are_accepted_in_every_pair() {
    for seed in 0..40 {
        let body = history(&mut fastrand::Rng::with_seed(seed), seed % 2 == 1);
        assert!(refusal(Dialect::Messages, &body).is_some());
        for (from, to) in pairs() {
            let sent = translate(&translator(to), from, &in_dialect(from, &body)).outgoing.body;
            assert_eq!(refusal(to, &sent), None, "seed {seed}, {from:?} to {to:?}: {sent}");
            if seed % 2 == 0 {
                assert_eq!(
                    meaning(to, &sent),
                    meaning(Dialect::Messages, &body),
                    "seed {seed}, {from:?} to {to:?}"
                );
            }
        }
    }
}

/// A short request with one tool, translated from one dialect to another.
fn short_request(from: Dialect, to: Dialect) -> Translated {
    let body = json!({"messages": [{"role": "user", "content": "hi"}], "tools": [{"name": "t", "input_schema": {}}]});
    translate(&translator(to), from, &in_dialect(from, &body))
}

fn answer(random: &mut fastrand::Rng) -> Answer {
    let call = |number| ToolCall {
        id: format!("id{number}"),
        name: "t".into(),
        input: json!({"x": words(random)}),
    };
    let calls = (0..2).map(call).collect();
    Answer {
        calls,
        text: words(random),
        usage: Usage { input: 7, output: 5, cache_read: 3, cache_write: 0 },
        ..Answer::default()
    }
}

#[test]
fn a_stream_comes_out_the_same_wherever_it_is_split() {
    for (seed, (from, to)) in (0..).zip(pairs()) {
        let answer = answer(&mut fastrand::Rng::with_seed(seed));
        let stream = to
            .write_stream(&answer, "1", "m")
            .concat()
            .replace('\n', ["\n", "\r\n", "\r"][seed as usize % 3]);
        let split = |at: usize| {
            let mut reply = short_request(from, to).reply;
            reply.push(&stream.as_bytes()[..at])
                + &reply.push(&stream.as_bytes()[at..])
                + &reply.finish().0
        };
        let whole = split(0);
        for at in 1..stream.len() {
            assert_eq!(split(at), whole, "{from:?} to {to:?} at {at}");
        }
        let without_ids = |answer: Answer| {
            let calls = Vec::from_iter(answer.calls.iter().map(|call| (&call.name, &call.input)));
            json!([answer.text, answer.usage, answer.error, calls])
        };
        assert_eq!(
            without_ids(from.read_answer(whole.as_bytes())),
            without_ids(answer),
            "{from:?} to {to:?}"
        );
    }
}

#[test]
fn text_passes_before_the_end_and_a_cut_or_a_limit_is_said() {
    // For each dialect, how a finished answer ends, and how one that reached a limit does.
    let endings = [
        ("end_turn", "max_tokens"),
        ("\"stop\"", "\"length\""),
        ("\"status\":\"completed\"", "\"incomplete_details\":{\"reason\":\"max_output_tokens\"}"),
        ("STOP", "MAX_TOKENS"),
    ];
    let endings_of = |dialect| endings[ALL.iter().position(|other| *other == dialect).unwrap()];
    for (from, to) in pairs() {
        let stream = to
            .write_stream(&Answer { text: "early".into(), ..Answer::default() }, "1", "m")
            .concat();
        let unfinished = stream.replace(",\"finishReason\":\"STOP\"", "");
        let text_at = unfinished.find("early").unwrap();
        let mut reply = short_request(from, to).reply;
        let start = reply.push(
            &unfinished.as_bytes()[..text_at + unfinished[text_at..].find("\n\n").unwrap() + 2],
        );
        let (rest, error) = reply.finish();
        assert!(start.contains("early") && error.is_some(), "{from:?} to {to:?}");
        assert!(from.read_answer((start + &rest).as_bytes()).error.unwrap().contains("cut off"));

        let mut reply = short_request(from, to).reply;
        let (finished, limited) = endings_of(to);
        let out = reply.push(stream.replace(finished, limited).as_bytes()) + &reply.finish().0;
        let (_, expected) = endings_of(from);
        assert!(out.contains(expected), "{from:?} to {to:?}: {out}");
    }
}

#[test]
fn a_free_form_tool_in_a_group_keeps_its_name_and_its_text_and_reasoning_goes_back_to_its_signer() {
    for to in ALL {
        let tool = json!({"type": "custom", "name": "patch", "format": {"definition": "start: X"}});
        let tools =
            json!([{"type": "namespace", "name": "edit", "tools": [tool]}, {"type": "web_search"}]);
        let translator = translator(to);
        let mut body =
            json!({"stream": true, "input": [{"role": "user", "content": "hi"}], "tools": tools});
        let Translated { outgoing, mut reply } = translate(&translator, Dialect::Responses, &body);
        let sent = outgoing.body;
        assert!(
            outgoing.lost.contains("the provider's own tool `web_search`")
                && sent.to_string().contains("start: X")
        );
        let call = ToolCall {
            id: "a".into(),
            name: to.read_request(&sent).tools[0].clone(),
            input: json!({"input": "*** x"}),
        };
        let answer =
            Answer { calls: vec![call], signature: Some(signature(to)), ..Answer::default() };
        let out =
            reply.push(to.write_stream(&answer, "1", "m").concat().as_bytes()) + &reply.finish().0;
        let last: Value = serde_json::from_str(out.rsplit("data: ").next().unwrap()).unwrap();
        let item = &last["response"]["output"][0];
        assert_eq!(
            json!([item["type"], item["namespace"], item["name"], item["input"]]),
            json!(["custom_tool_call", "edit", "patch", "*** x"])
        );
        assert!(!out.contains(&signature(to)));
        body["input"].as_array_mut().unwrap().push(item.clone());
        let next = translate(&translator, Dialect::Responses, &body).outgoing.body;
        assert!(
            next.to_string().contains(&signature(to)) && refusal(to, &next).is_none(),
            "{to:?}: {next}"
        );
    }
}

#[test]
fn calls_that_interleave_or_share_an_index_stay_apart_and_a_server_need_not_stream() {
    let chunk = |index: u8, id: &str, arguments: &str| {
        let call =
            json!({"index": index, "id": id, "function": {"name": "t", "arguments": arguments}});
        format!(
            "data: {}\n\n",
            json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]})
        )
    };
    let stream = [
        chunk(0, "a", "{\"n\":"),
        chunk(1, "b", "{\"n\":2}"),
        chunk(0, "", "1}"),
        chunk(0, "c", "{\"n\""),
    ]
    .concat();
    let whole = Dialect::Chat.write_whole(
        &Dialect::Chat.read_answer(chunk(0, "a", "{\"n\":1}").as_bytes()),
        "1",
        "m",
    );
    for (body, expected) in [
        (stream, json!([{"n": 1}, {"n": 2}, {"invalid_json": "{\"n\""}])),
        (whole, json!([{"n": 1}])),
    ] {
        let mut reply = short_request(Dialect::Messages, Dialect::Chat).reply;
        let out = reply.push(body.as_bytes()) + &reply.finish().0;
        let calls = Dialect::Messages.read_answer(out.as_bytes()).calls;
        assert_eq!(Value::from_iter(calls.into_iter().map(|call| call.input)), expected);
    }
}

#[test]
fn content_in_parts_is_read_and_an_answer_may_end_with_only_its_usage() {
    let delta = |content: Value| json!({"choices": [{"delta": {"content": content}}]});
    let thought =
        delta(json!([{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]));
    let said = delta(json!([{"type": "text", "text": "four"}]));
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}});
    let start = stream_of(&[thought, said]);
    for (end, is_whole) in [
        (stream_of(std::slice::from_ref(&usage)) + "data: [DONE]\r\n\r\n", true),
        (stream_of(&[usage]), false),
        ("data: [DONE]\n\n".into(), false),
    ] {
        let mut reply = short_request(Dialect::Messages, Dialect::Chat).reply;
        let out = reply.push(format!("{start}{end}").as_bytes()) + &reply.finish().0;
        let answer = Dialect::Messages.read_answer(out.as_bytes());
        assert_eq!((&*answer.text, answer.error.is_none()), ("four", is_whole), "{end}");
    }
}

#[test]
fn what_the_agent_cannot_hold_goes_back_with_its_turn() {
    let delta = |delta: Value| json!({"choices": [{"delta": delta}]});
    let detail = |key: &str, text: &str| json!([{"type": "reasoning.text", "index": 0, key: text}]);
    let signed = json!({"google": {"thought_signature": "G"}});
    let call = json!({"id": "a", "function": {"name": "t"}, "extra_content": signed});
    let chat = [
        delta(json!({"reasoning": "on", "reasoning_details": detail("text", "on")})),
        delta(json!({"reasoning": "ce", "reasoning_details": detail("text", "ce")})),
        delta(json!({"reasoning_details": detail("signature", "S"), "tool_calls": [call]})),
        json!({"choices": [{"finish_reason": "tool_calls"}]}),
    ];
    let message = json!({"type": "message", "phase": "final_answer", "content": [{"text": "Hi."}]});
    let responses = [json!({"type": "response.completed", "response": {"output": [message]}})];
    let details = json!([{"type": "reasoning.text", "index": 0, "text": "once", "signature": "S"}]);
    for (to, events, pointer, expected) in [
        (Dialect::Chat, &chat[..], "/messages/1/reasoning_details", Some(details)),
        (Dialect::Chat, &chat, "/messages/1/reasoning", None),
        (Dialect::Chat, &chat, "/messages/1/tool_calls/0/extra_content", Some(signed)),
        (Dialect::Responses, &responses, "/input/1/phase", Some(json!("final_answer"))),
    ] {
        let translator = translator(to);
        let user = json!({"role": "user", "content": "hi"});
        let mut reply =
            translate(&translator, Dialect::Messages, &json!({"messages": [user]})).reply;
        let out = reply.push(stream_of(events).as_bytes()) + &reply.finish().0;
        let answer = Dialect::Messages.read_answer(out.as_bytes());
        let turn = Dialect::Messages.write_json(&answer, "1", "m");
        let next =
            translate(&translator, Dialect::Messages, &json!({"messages": [user, turn, user]}));
        assert_eq!(next.outgoing.body.pointer(pointer), expected.as_ref(), "{pointer}");
    }
}

#[test]
fn a_keep_alive_has_bytes_and_adds_nothing_to_the_answer() {
    for from in ALL {
        let answer = Answer { text: "late".into(), ..Answer::default() };
        let mut reply = short_request(from, Dialect::Chat).reply;
        let start = reply.push(b": still here\n\n");
        let keep_alive = reply.keep_alive();
        assert!(!keep_alive.is_empty() && !reply.has_begun());
        let rest = reply.push(Dialect::Chat.write_stream(&answer, "1", "m").concat().as_bytes());
        let out = [start, keep_alive, rest, reply.finish().0].concat();
        assert_eq!(from.read_answer(out.as_bytes()), answer, "{from:?}");
    }
}
