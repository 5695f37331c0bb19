//! The reasoning that a reply shows, in any dialect.

use serde_json::Value;

use crate::items;

/// `event` is one of a stream, or a whole reply.
pub fn pieces_in(event: &Value) -> Vec<&str> {
    if let Value::Array(chunks) = event {
        return chunks.iter().flat_map(pieces_in).collect();
    }
    let blocks = items(&event["content"]).iter().chain([&event["content_block"], &event["delta"]]);
    let choice = &event["choices"][0];
    let of_chat = [&choice["delta"], &choice["message"]]
        .map(|it| it.get("reasoning_content").unwrap_or(&it["reasoning"]));
    let done = (event["type"] == "response.output_item.done").then(|| &event["item"]);
    let thoughts =
        items(&event["output"]).iter().chain(done).filter(|it| it["type"] == "reasoning");
    let of_responses =
        thoughts.flat_map(|it| items(&it["summary"]).iter().chain(items(&it["content"])));
    let parts = &event.get("response").unwrap_or(event)["candidates"][0]["content"]["parts"];
    let of_gemini = items(parts).iter().filter(|it| it["thought"] == true);
    let texts = of_responses.chain(of_gemini).map(|it| &it["text"]);
    blocks.map(|it| &it["thinking"]).chain(of_chat).chain(texts).filter_map(Value::as_str).collect()
}
