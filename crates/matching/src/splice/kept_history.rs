//! Rebuilds a history that the provider keeps. With Anthropic's message threads and OpenAI's
//! `previous_response_id`, a request names the answer that it follows, and has only what is new.

use std::collections::BTreeMap;

use runpen_dialect::{Dialect, SseDecoder};
use serde_json::{Value, json};

use super::history::{drop_cache_marks, history_in};

/// The fields that an Anthropic thread keeps from its first request.
const THREAD_FIELDS: [&str; 2] = ["system", "tools"];
/// The fields by which a request refers to what its provider keeps.
const LINK_FIELDS: [&str; 2] = ["thread", "previous_response_id"];

/// Whether the provider keeps this request and its answer, so that a later request may follow them.
pub fn is_kept_by_provider(dialect: Dialect, request: &Value) -> bool {
    request["thread"].is_object() || dialect == Dialect::Responses && request["store"] != false
}

/// The id of the answer that `request` follows, if it has only what came after that.
pub fn continued_answer(request: &Value) -> Option<&str> {
    request["thread"]["previous_message_id"].as_str().or(request["previous_response_id"].as_str())
}

/// Gives `request` its whole history, and takes it out of any thread.
///
/// `earlier` has the run's exchanges, newest first: each answer's body, and a way to read its
/// request. If the history starts before those, [`continued_answer`] afterwards names where.
pub fn restore_kept_history<Read: FnOnce() -> Value>(
    request: &mut Value,
    earlier: impl IntoIterator<Item = (Vec<u8>, Read)>,
) {
    let mut earlier = earlier.into_iter();
    while let Some(id) = continued_answer(request).map(str::to_owned) {
        let found = earlier.find_map(|(answer, read)| Some((items_of(&answer, &id)?, read)));
        let Some((answer, read_request)) = found else { return };
        prepend(request, read_request(), answer);
    }
    if let Some(fields) = request.as_object_mut() {
        fields.shift_remove("thread");
    }
}

/// Puts the history of `earlier`, and its `answer`, before that of `request`.
fn prepend(request: &mut Value, mut earlier: Value, answer: Vec<Value>) {
    let mut history = history_in(&mut earlier).map(std::mem::take).unwrap_or_default();
    // A request may have only a few cache marks.
    history.iter_mut().for_each(drop_cache_marks);
    history.extend(answer);
    let Some(fields) = request.as_object_mut() else { return };
    if fields.contains_key("thread") {
        for name in THREAD_FIELDS {
            if let Some(kept) = earlier.get_mut(name) {
                fields.insert(name.into(), kept.take());
            }
        }
    } else {
        fields.entry("input").or_insert(json!([]));
    }
    for name in LINK_FIELDS {
        match earlier.get(name) {
            Some(link) => fields.insert(name.into(), link.clone()),
            None => fields.shift_remove(name),
        };
    }
    if let Some(items) = history_in(request) {
        items.splice(0..0, history);
    }
}

/// The answer in `body` as items of a history, if it has this `id`.
fn items_of(body: &[u8], id: &str) -> Option<Vec<Value>> {
    let whole = serde_json::from_slice(body).unwrap_or_else(|_| assemble(body));
    if whole["id"] != id {
        return None;
    }
    Some(match whole["output"].as_array() {
        Some(items) => items.clone(),
        None => vec![json!({"role": "assistant", "content": whole["content"]})],
    })
}

/// The id and the content of a streamed answer of Messages or Responses, as a whole answer has them.
fn assemble(stream: &[u8]) -> Value {
    let mut id = Value::Null;
    let mut output = Vec::new();
    // Each block by its index, with the text of its arguments so far.
    let mut blocks: BTreeMap<u64, (Value, String)> = BTreeMap::new();
    for event in SseDecoder::default().push(&[stream, b"\n\n"].concat()) {
        if let Some(named) = event["message"].get("id").or(event["response"].get("id")) {
            id = named.clone();
        }
        let index = event["index"].as_u64().unwrap_or_default();
        match event["type"].as_str().unwrap_or_default() {
            "response.output_item.done" => output.push(event["item"].clone()),
            "response.completed" if output.is_empty() => return event["response"].clone(),
            "content_block_start" if event["content_block"].is_object() => {
                blocks.insert(index, (event["content_block"].clone(), String::new()));
            }
            "content_block_delta" if let Some((block, arguments)) = blocks.get_mut(&index) => {
                add_delta(block, arguments, &event["delta"]);
            }
            _ => {}
        }
    }
    if !output.is_empty() {
        return json!({"id": id, "output": output});
    }
    let content = blocks.into_values().map(|(mut block, arguments)| {
        if let Ok(input) = serde_json::from_str(&arguments) {
            block["input"] = input;
        }
        block
    });
    // Anthropic refuses an empty text in a request.
    json!({"id": id, "content": Vec::from_iter(content.filter(|block| block["text"] != ""))})
}

fn add_delta(block: &mut Value, arguments: &mut String, delta: &Value) {
    arguments.push_str(delta["partial_json"].as_str().unwrap_or_default());
    for key in ["text", "thinking", "signature", "content"] {
        if let Some(more) = delta[key].as_str() {
            match &mut block[key] {
                Value::String(so_far) => so_far.push_str(more),
                unset => *unset = more.into(),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use runpen_dialect::{Answer, ToolCall};

    use super::*;

    fn answer(dialect: Dialect, id: &str, is_streamed: bool) -> Vec<u8> {
        let call = ToolCall { id: format!("call_{id}"), name: "t".into(), input: json!({"n": id}) };
        let answer = Answer {
            text: format!("said {id}"),
            calls: vec![call],
            signature: Some(format!("signed {id}")),
            ..Answer::default()
        };
        if is_streamed {
            dialect.write_stream(&answer, id, "m").concat().into()
        } else {
            dialect.write_whole(&answer, id, "m").into()
        }
    }

    fn restored(mut request: Value, earlier: &[(Vec<u8>, Value)]) -> Value {
        let newest_first = earlier.iter().rev();
        let earlier = newest_first.map(|(answer, request)| (answer.clone(), || request.clone()));
        restore_kept_history(&mut request, earlier);
        request
    }

    #[test]
    fn a_thread_gets_its_system_tools_and_turns_back() {
        let user = |text: &str| json!({"role": "user", "content": [{"text": text}]});
        let marked = json!({"role": "user", "content": [{"text": "one", "cache_control": {}}]});
        let after = |id: &str, text: &str| {
            let thread = json!({"type": "continue", "previous_message_id": id});
            json!({"thread": thread, "messages": [user(text)]})
        };
        let model = |id: &str| {
            let whole: Value =
                serde_json::from_slice(&answer(Dialect::Messages, id, false)).unwrap();
            json!({"role": "assistant", "content": whole["content"]})
        };
        for is_streamed in [false, true] {
            let first = json!({"thread": {"type": "create"}, "system": "S", "tools": [1], "messages": [marked]});
            let earlier =
                [("1", first), ("side", json!({"messages": []})), ("2", after("msg_1", "two"))]
                    .map(|(id, request)| (answer(Dialect::Messages, id, is_streamed), request));
            let messages = [user("one"), model("1"), user("two"), model("2"), user("three")];
            assert_eq!(
                restored(after("msg_2", "three"), &earlier),
                json!({"system": "S", "tools": [1], "messages": messages})
            );
            let cut = restored(after("msg_2", "three"), &earlier[1..]);
            assert_eq!(continued_answer(&cut), Some("msg_1"));
        }
    }

    #[test]
    fn a_chain_of_responses_gets_its_items_back_but_not_its_instructions() {
        for is_streamed in [false, true] {
            let first = json!({"instructions": "old", "input": "the task"});
            let earlier = [(answer(Dialect::Responses, "1", is_streamed), first)];
            let result = json!({"type": "function_call_output", "call_id": "call_1"});
            let whole =
                restored(json!({"previous_response_id": "resp_1", "input": [result]}), &earlier);
            let kinds = whole["input"].as_array().unwrap().iter().map(|item| item["type"].clone());
            assert_eq!(
                Value::from_iter(kinds),
                json!([null, "reasoning", "message", "function_call", "function_call_output"])
            );
            assert_eq!(Vec::from_iter(whole.as_object().unwrap().keys()), ["input"]);
        }
    }
}
