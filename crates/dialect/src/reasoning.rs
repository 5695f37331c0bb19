//! The reasoning that a reply shows, in any dialect.

use serde_json::Value;

use crate::json::items;

/// The pieces of reasoning in one event of a stream, or in a whole reply.
pub fn reasoning_in(event: &Value) -> Vec<&str> {
    if let Value::Array(chunks) = event {
        return chunks.iter().flat_map(reasoning_in).collect();
    }
    in_messages(event)
        .chain(in_chat(event))
        .chain(in_responses(event))
        .chain(in_gemini(event))
        .filter_map(Value::as_str)
        .collect()
}

fn in_messages(event: &Value) -> impl Iterator<Item = &Value> {
    let blocks = items(&event["content"]).iter().chain([&event["content_block"], &event["delta"]]);
    blocks.map(|block| &block["thinking"])
}

fn in_chat(event: &Value) -> [&Value; 2] {
    let choice = &event["choices"][0];
    [&choice["delta"], &choice["message"]]
        .map(|message| message.get("reasoning_content").unwrap_or(&message["reasoning"]))
}

fn in_responses(event: &Value) -> impl Iterator<Item = &Value> {
    let finished_item = (event["type"] == "response.output_item.done").then(|| &event["item"]);
    items(&event["output"])
        .iter()
        .chain(finished_item)
        .filter(|item| item["type"] == "reasoning")
        .flat_map(|item| items(&item["summary"]).iter().chain(items(&item["content"])))
        .map(|part| &part["text"])
}

fn in_gemini(event: &Value) -> impl Iterator<Item = &Value> {
    let reply = event.get("response").unwrap_or(event);
    let parts = items(&reply["candidates"][0]["content"]["parts"]);
    parts.iter().filter(|part| part["thought"] == true).map(|part| &part["text"])
}
