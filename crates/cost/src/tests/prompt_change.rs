//! Which change in a request explains a miss of the cache.

use serde_json::{Value, json};

use crate::PromptChange;

fn request(clock: &str, tool: &str, texts: &[&str]) -> Value {
    let mut messages: Vec<_> =
        texts.iter().map(|text| json!({"role": "user", "content": text})).collect();
    // As in Claude Code, the newest message has the mark, and the first block differs each time.
    messages.last_mut().unwrap()["content"] =
        json!([{"type": "text", "text": texts.last(), "cache_control": {"type": "ephemeral"}}]);
    let billing = format!("x-anthropic-billing-header: cch={}", texts.len());
    json!({
        "messages": messages,
        "system": [{"text": billing}, {"text": format!("Be brief.\nIt is {clock}.")}],
        "tools": [{"name": tool}],
        "max_tokens": texts.len(),
    })
}

#[test]
fn the_first_change_is_the_first_in_the_prompt() {
    for (later, expected) in [
        (request("noon", "ls", &["a", "b", "c"]), None),
        (request("noon", "ls", &["a", "x", "c"]), Some(["messages[1].content", "b", "x"])),
        (
            request("one", "ls", &["x", "b", "c"]),
            Some(["system[1].text", "It is noon.", "It is one."]),
        ),
        (request("one", "cat", &["x"]), Some(["tools[0].name", "ls", "cat"])),
    ] {
        let change = PromptChange::between(request("noon", "ls", &["a", "b"]), later);
        let found = change.map(|change| {
            let [before, after] = [change.before, change.after].map(Option::unwrap);
            [change.place, before.replace('…', ""), after.replace('…', "")]
        });
        assert_eq!(found, expected.map(|texts| texts.map(String::from)));
    }
}

#[test]
fn a_history_that_the_provider_keeps_has_not_changed() {
    let next = |id: &str| json!({"previous_response_id": id, "input": [{"content": id}]});
    assert_eq!(PromptChange::between(next("a"), next("b")), None);
    assert_eq!(PromptChange::between(json!([1]), json!("not a request")), None);
}
