//! Server-sent events.

use std::fmt::Display;

use serde_json::Value;

/// The JSON payloads of a stream. Others, such as `[DONE]` or a last one cut short, are skipped.
pub fn payloads(stream: &[u8]) -> Vec<Value> {
    let text = String::from_utf8_lossy(stream).replace("\r\n", "\n").replace('\r', "\n");
    let events = text.trim_start_matches('\u{feff}').split("\n\n");
    events
        .filter_map(|event| {
            let data: Vec<_> =
                event.lines().filter_map(|line| line.strip_prefix("data:")).collect();
            serde_json::from_str(&data.join("\n")).ok()
        })
        .collect()
}

/// An event named after its payload's `type`.
pub fn named(payload: &Value) -> String {
    format!("event: {}\ndata: {payload}\n\n", payload["type"].as_str().unwrap_or_default())
}

pub fn unnamed(payload: impl Display) -> String {
    format!("data: {payload}\n\n")
}
