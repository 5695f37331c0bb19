//! Changes the texts that a stream sends in pieces, in any dialect, as if each had come whole.

use std::collections::BTreeMap;

use serde_json::Value;

/// The fields that hold a piece of a text.
const PIECE_KEYS: &[&str] = &[
    "text",
    "thinking",
    "partial_json",
    "delta",
    "content",
    "reasoning_content",
    "reasoning",
    "arguments",
    "refusal",
    "input",
    "stringValue",
];
/// The fields that say which of several texts a piece belongs to.
const PLACE_KEYS: &[&str] = &[
    "index",
    "item_id",
    "content_index",
    "summary_index",
    "thought",
    "contentBlockIndex",
    "jsonPath",
];

/// Overwrites a text in place, and says whether it changed anything.
type Change<'a> = &'a mut dyn FnMut(&mut [u8]) -> bool;

/// Joins the pieces of each text in `stream`, lets `change` overwrite the text, and splits it as
/// before. An event that did not change keeps its bytes. Gives `None` if no text changed.
pub fn change_streamed_texts(stream: &[u8], change: Change<'_>) -> Option<Vec<u8>> {
    // Without `alt=sse`, Gemini's stream is one JSON array.
    if let Ok(mut chunks) = serde_json::from_slice::<Vec<Value>>(stream) {
        return change_events(&mut chunks, change).then(|| Value::from(chunks).to_string().into());
    }
    let lines: Vec<_> = stream.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')).collect();
    let mut events: Vec<_> = lines.iter().map(|line| parse_line(line)).collect();
    if !change_events(&mut events, change) {
        return None;
    }
    let mut changed = Vec::new();
    for (line, event) in lines.iter().zip(&events) {
        if parse_line(line) == *event {
            changed.extend_from_slice(line);
        } else {
            let line_ending = &line[line.trim_ascii_end().len()..];
            changed.extend_from_slice(format!("data: {event}").as_bytes());
            changed.extend_from_slice(line_ending);
        }
    }
    Some(changed)
}

/// The JSON of a `data:` line, or null for any other line.
fn parse_line(line: &[u8]) -> Value {
    line.strip_prefix(b"data:")
        .and_then(|data| serde_json::from_slice(data).ok())
        .unwrap_or(Value::Null)
}

fn change_events(events: &mut [Value], change: Change<'_>) -> bool {
    let mut texts = BTreeMap::new();
    for event in events {
        gather_pieces(event, "", &mut texts);
    }
    let mut has_changed = false;
    for pieces in texts.into_values() {
        let mut whole: Vec<u8> = pieces.iter().flat_map(|piece| piece.bytes()).collect();
        if change(&mut whole) {
            let mut rest = &whole[..];
            for piece in pieces {
                let bytes = rest.split_off(..piece.len()).unwrap_or_default();
                *piece = String::from_utf8_lossy(bytes).into();
            }
            has_changed = true;
        }
    }
    has_changed
}

/// Adds each piece in `json` to `texts`, under a path that all pieces of one text share.
fn gather_pieces<'a>(
    json: &'a mut Value,
    path: &str,
    texts: &mut BTreeMap<String, Vec<&'a mut String>>,
) {
    let place: String =
        PLACE_KEYS.iter().filter_map(|key| Some(json.get(key)?.to_string())).collect();
    match json {
        Value::Array(items) => items.iter_mut().for_each(|item| gather_pieces(item, path, texts)),
        Value::Object(fields) => {
            for (key, field) in fields {
                let path = format!("{path}/{place}/{key}");
                if let Value::String(piece) = field {
                    if PIECE_KEYS.contains(&key.as_str()) {
                        texts.entry(path).or_default().push(piece);
                    }
                } else {
                    gather_pieces(field, &path, texts);
                }
            }
        }
        _ => {}
    }
}
