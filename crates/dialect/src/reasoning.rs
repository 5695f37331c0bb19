//! The reasoning that a reply shows, in any dialect.

use serde_json::Value;

use crate::json::items;

/// The pieces of reasoning in one event of a stream, or in a whole reply.
pub fn reasoning_in(event: &Value) -> Vec<&str> {
    in_messages(event)
        .chain(in_chat(event))
        .chain(in_responses(event))
        .chain(in_gemini(event))
        .chain(in_converse(event))
        .filter_map(Value::as_str)
        .collect()
}

fn in_messages(event: &Value) -> impl Iterator<Item = &Value> {
    let whole_blocks = items(&event["content"]).iter().chain(items(&event["message"]["content"]));
    let blocks = whole_blocks.chain([&event["content_block"], &event["delta"]]);
    blocks.map(|block| &block["thinking"])
}

fn in_chat(event: &Value) -> Vec<&Value> {
    let choice = &event["choices"][0];
    let message = if choice["delta"].is_object() { &choice["delta"] } else { &choice["message"] };
    // A server may give the same reasoning in several of these fields.
    let fields = ["reasoning_content", "reasoning", "reasoning_text"].map(|key| &message[key]);
    if let Some(text) =
        fields.into_iter().find(|text| text.as_str().is_some_and(|text| !text.is_empty()))
    {
        return vec![text];
    }
    // OpenRouter has a list of details, and Mistral has parts of the content.
    let details = items(&message["reasoning_details"]).iter();
    let parts = items(&message["content"]).iter().flat_map(|part| items(&part["thinking"]));
    details.chain(parts).flat_map(|part| [&part["text"], &part["summary"]]).collect()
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

fn in_converse(event: &Value) -> impl Iterator<Item = &Value> {
    let blocks = items(&event["output"]["message"]["content"]).iter();
    let delta = &event.get("contentBlockDelta").unwrap_or(event)["delta"];
    blocks
        .map(|block| &block["reasoningContent"]["reasoningText"]["text"])
        .chain([&delta["reasoningContent"]["text"]])
}
