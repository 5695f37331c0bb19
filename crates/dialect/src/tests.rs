//! Tests that hold for every dialect.

use serde_json::{Value, json};

use crate::{Answer, Dialect, ToolCall, Usage, change_arguments, error_body, sse};

const ALL: [Dialect; 5] =
    [Dialect::Messages, Dialect::Chat, Dialect::Responses, Dialect::Gemini, Dialect::Converse];

fn sample() -> Answer {
    let call = |id: &str, command| ToolCall {
        id: id.into(),
        name: "bash".into(),
        input: json!({"command": command}),
    };
    Answer {
        text: "Two things, naïvely.".into(),
        calls: vec![call("bash#1", "ls"), call("bash#2", "echo \"x\"\n")],
        usage: Usage { input: 7, output: 5, cache_read: 3, cache_write: 0 },
        ..Answer::default()
    }
}

#[test]
fn an_answer_reads_back_whole_streamed_and_with_crlf() {
    for dialect in ALL {
        let stream = dialect.write_stream(&sample(), "1", "m").concat();
        for body in [dialect.write_whole(&sample(), "1", "m"), stream.replace('\n', "\r\n"), stream]
        {
            assert_eq!(dialect.read_answer(body.as_bytes()), sample(), "{body}");
        }
    }
}

#[test]
fn an_answer_in_bedrocks_frames_reads_back_and_its_arguments_can_change() {
    for dialect in [Dialect::Messages, Dialect::Chat, Dialect::Converse] {
        let frames =
            dialect.to_frames(dialect.write_stream(&sample(), "1", "m").concat().as_bytes());
        assert_eq!(dialect.read_answer(&frames), sample());
        for cut in 0..frames.len() {
            assert!(sample().text.starts_with(&dialect.read_answer(&frames[..cut]).text));
        }
        let changed = change_arguments(&frames, &|text| text.replace("ls", "ls -l"));
        assert_eq!(changed[0], 0, "it is still in frames");
        assert_eq!(dialect.read_answer(&changed).calls[0].input["command"], "ls -l");
    }
    let failed = Dialect::Messages.to_frames(sse::unnamed(error_body("too long")).as_bytes());
    assert_eq!(Dialect::Messages.read_answer(&failed).error.as_deref(), Some("too long"));
}

#[test]
fn a_stream_cut_anywhere_yields_a_prefix() {
    for dialect in ALL {
        let stream = dialect.write_stream(&sample(), "1", "m").concat();
        for cut in 0..stream.len() {
            let answer = dialect.read_answer(&stream.as_bytes()[..cut]);
            assert!(sample().text.starts_with(&answer.text), "{dialect:?} cut at {cut}");
        }
    }
}

#[test]
fn arguments_split_over_chunks_are_joined() {
    let stream = r#"data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"c","function":{"name":"f","arguments":"{\"a\""}}]}}]}

: keep-alive

data:{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"c","function":{"arguments":":1}"}}]}}]}

data: [DONE]
"#;
    let call = ToolCall { id: "c".into(), name: "f".into(), input: json!({"a": 1}) };
    assert_eq!(Dialect::Chat.read_answer(stream.as_bytes()).calls, [call]);
}

#[test]
fn errors_are_read_from_bodies_and_streams() {
    for dialect in ALL {
        let body = error_body("overloaded");
        for body in [format!("event: error\ndata: {body}\n\n"), body] {
            assert_eq!(dialect.read_answer(body.as_bytes()).error.as_deref(), Some("overloaded"));
        }
    }
}

#[test]
fn a_model_call_is_known_by_its_shape() {
    let turns = json!([{"role": "user", "content": "hi"}]);
    let chat = json!({"model": "m", "messages": turns});
    let check = |path, body: Option<&Value>, expected| {
        assert_eq!(Dialect::recognise(path, body), expected, "{path}");
    };
    check("/v1/messages", Some(&chat), Some(Dialect::Messages));
    check(
        "/openai/deployments/x/chat/completions",
        Some(&json!({"messages": turns})),
        Some(Dialect::Chat),
    );
    check("/odd", Some(&chat), Some(Dialect::Chat));
    check(
        "/m:rawPredict",
        Some(&json!({"anthropic_version": "v", "messages": turns})),
        Some(Dialect::Messages),
    );
    check("/v1/responses", None, Some(Dialect::Responses));
    check("/v1/messages/count_tokens", Some(&chat), None);
    check("/mcp/messages", Some(&json!({"jsonrpc": "2.0"})), None);
    check("/v1/embeddings", Some(&json!({"model": "m", "input": ["a"]})), None);
    check("/upload", None, None);
    let contents = json!({"contents": [{"role": "user", "parts": [{"text": "hi"}]}]});
    check("/v1beta/models/m:generateContent", Some(&contents), Some(Dialect::Gemini));
    check(
        "/v1internal:streamGenerateContent",
        Some(&json!({"request": contents})),
        Some(Dialect::Gemini),
    );
    check("/odd", Some(&contents), Some(Dialect::Gemini));
    check("/v1beta/models/m:countTokens", Some(&contents), None);
    let for_claude = json!({"anthropic_version": "v", "messages": turns});
    let blocks = json!({"messages": [{"role": "user", "content": [{"text": "hi"}]}]});
    check("/model/m/invoke-with-response-stream", Some(&for_claude), Some(Dialect::Messages));
    check("/model/m/invoke", Some(&json!({"messages": turns})), Some(Dialect::Chat));
    check("/model/m/invoke", Some(&blocks), Some(Dialect::Converse));
    check("/model/m/converse-stream", Some(&blocks), Some(Dialect::Converse));
    check("/model/m/invoke", Some(&json!({"prompt": "hi"})), None);
    check("/models/count-tokens:rawPredict", Some(&for_claude), None);
    check("/shop/converse", Some(&json!({"size": 42})), None);
}

#[test]
fn every_dialect_gives_the_same_history() {
    let bodies = [
        json!({"messages": [
            {"role": "user", "content": "go"},
            {"role": "assistant", "content": [{"type": "text", "text": "ok"}, {"type": "tool_use", "id": "f#1", "name": "f", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "f#1", "content": "done"}]}]}),
        json!({"messages": [
            {"role": "user", "content": [{"type": "text", "text": "go"}]},
            {"role": "assistant", "content": "ok", "tool_calls": [{"id": "f#1", "function": {"name": "f", "arguments": "{}"}}]},
            {"role": "tool", "tool_call_id": "f#1", "content": "done"}]}),
        json!({"input": [
            {"role": "user", "content": [{"type": "input_text", "text": "go"}]},
            {"type": "reasoning", "encrypted_content": "x"},
            {"role": "assistant", "content": [{"type": "output_text", "text": "ok"}]},
            {"type": "function_call", "call_id": "f#1", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "f#1", "output": "done"}]}),
        json!({"contents": [
            {"role": "user", "parts": [{"text": "go"}]},
            {"role": "model", "parts": [{"text": "hm", "thought": true}, {"text": "ok"}]},
            {"role": "model", "parts": [{"functionCall": {"id": "f_17", "name": "f", "args": {}}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"output": "done"}}}]}]}),
        json!({"messages": [
            {"role": "user", "content": [{"text": "go"}, {"cachePoint": {"type": "default"}}]},
            {"role": "assistant", "content": [{"text": "ok"}, {"toolUse": {"toolUseId": "f#1", "name": "f", "input": {}}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "f#1", "content": [{"text": "done"}]}}]}]}),
    ];
    for (dialect, body) in ALL.into_iter().zip(&bodies) {
        let conversation = dialect.read_request(body);
        assert_eq!(conversation, Dialect::Messages.read_request(&bodies[0]), "{dialect:?}");
        assert_eq!(conversation.answers().count(), 1);
        assert_eq!(conversation.new_messages()[0].results[0].text, "done");
    }
}

#[test]
fn geminis_model_is_in_the_path_and_its_stream_may_be_an_array_or_in_an_envelope() {
    let request =
        Dialect::Gemini.read_request_at("/v1beta/models/g-3:streamGenerateContent", &json!({}));
    assert_eq!((request.model.as_deref(), request.streamed), (Some("g-3"), true));
    let chunk = |text| json!({"candidates": [{"content": {"parts": [{"text": text}]}}]});
    let enveloped = ["a", "b"].map(|text| sse::unnamed(json!({"response": chunk(text)})));
    for body in [json!([chunk("a"), chunk("b")]).to_string(), enveloped.concat()] {
        assert_eq!(Dialect::Gemini.read_answer(body.as_bytes()).text, "ab");
    }
}

#[test]
fn a_word_changes_in_arguments_and_nowhere_else_however_the_stream_splits_it() {
    let call = |id: u32| ToolCall {
        id: "t#1".into(),
        name: "t".into(),
        input: json!({"id": id, "path": format!("/a/{id}")}),
    };
    let answer =
        |id| Answer { text: "about 12345".into(), calls: vec![call(id)], ..Default::default() };
    let change = |text: &str| text.replace("12345", "678");
    for dialect in ALL {
        for body in [
            dialect.write_stream(&answer(12345), "1", "m").concat(),
            dialect.write_whole(&answer(12345), "1", "m"),
        ] {
            assert_eq!(
                dialect.read_answer(&change_arguments(body.as_bytes(), &change)),
                answer(678)
            );
        }
    }
    let piece =
        |text| format!("data: {}\n\n", json!({"index": 1, "delta": {"partial_json": text}}));
    let changed = change_arguments((piece("[123") + &piece("45]")).as_bytes(), &change);
    assert_eq!(String::from_utf8(changed).unwrap(), piece("[678]") + &piece(""));
}
