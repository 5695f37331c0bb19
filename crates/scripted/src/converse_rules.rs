//! What Bedrock's Converse API refuses, beside that which every provider does.

use serde_json::Value;

const MAX_CACHE_POINTS: usize = 4;

pub fn check(body: &Value) -> Result<(), String> {
    let messages = list(&body["messages"]);
    for (message, role) in messages.iter().zip(["user", "assistant"].iter().cycle()) {
        if message["role"] != *role {
            return Err("a conversation must alternate between user and assistant roles".into());
        }
        if !message["content"].is_array() {
            return Err("a message's content must be a list of blocks".into());
        }
    }
    let blocks: Vec<_> = messages.iter().flat_map(|message| list(&message["content"])).collect();
    if blocks.iter().any(|block| block.as_object().is_none_or(|fields| fields.len() != 1)) {
        return Err("a content block must have exactly one field".into());
    }
    let all_blocks = blocks.into_iter().chain(list(&body["system"]));
    let cache_points = all_blocks
        .chain(list(&body["toolConfig"]["tools"]))
        .filter(|block| block["cachePoint"].is_object());
    if cache_points.count() > MAX_CACHE_POINTS {
        return Err(format!("at most {MAX_CACHE_POINTS} blocks may be cache points"));
    }
    Ok(())
}

fn list(json: &Value) -> &[Value] {
    json.as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn turns_alternate_and_a_block_has_one_field() {
    use serde_json::json;

    let user = |blocks: Value| json!({"role": "user", "content": blocks});
    let plain = user(json!([{"text": "a"}]));
    assert_eq!(check(&json!({"messages": [plain]})), Ok(()));
    for (messages, why) in [
        (json!([plain, plain]), "alternate"),
        (json!([user(json!("a"))]), "list of blocks"),
        (json!([user(json!([{"type": "text", "text": "a"}]))]), "exactly one"),
        (json!([user(vec![json!({"cachePoint": {}}); 5].into())]), "cache points"),
    ] {
        assert!(check(&json!({"messages": messages})).unwrap_err().contains(why), "{why}");
    }
}
