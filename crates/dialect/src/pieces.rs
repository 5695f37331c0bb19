//! The texts that a stream sends in pieces, each seen whole.

use std::collections::BTreeMap;

use serde_json::Value;

const PIECE_KEYS: [&str; 9] = [
    "text",
    "thinking",
    "partial_json",
    "delta",
    "content",
    "reasoning_content",
    "reasoning",
    "arguments",
    "refusal",
];
/// They say which of several texts a piece belongs to.
const PLACE_KEYS: [&str; 5] = ["index", "item_id", "content_index", "summary_index", "thought"];

/// Lets `change` overwrite each such text in place. What it leaves alone keeps its bytes.
pub fn change_pieces(stream: &[u8], change: &mut dyn FnMut(&mut [u8]) -> bool) -> Option<Vec<u8>> {
    // Without `alt=sse`, Gemini's stream is one JSON array.
    if let Ok(mut chunks) = serde_json::from_slice::<Vec<Value>>(stream) {
        return change_in(&mut chunks, change).then(|| Value::from(chunks).to_string().into());
    }
    let lines: Vec<_> = stream.split_inclusive(|it| matches!(it, b'\n' | b'\r')).collect();
    let parse = |line: &&[u8]| {
        line.strip_prefix(b"data:")
            .and_then(|it| serde_json::from_slice(it).ok())
            .unwrap_or(Value::Null)
    };
    let mut events: Vec<_> = lines.iter().map(parse).collect();
    let has_changed = change_in(&mut events, change);
    let write = |(line, event): (&&[u8], &Value)| match parse(line) == *event {
        true => line.to_vec(),
        false => {
            [format!("data: {event}").as_bytes(), &line[line.trim_ascii_end().len()..]].concat()
        }
    };
    has_changed.then(|| lines.iter().zip(&events).flat_map(write).collect())
}

fn change_in(events: &mut [Value], change: &mut dyn FnMut(&mut [u8]) -> bool) -> bool {
    let (mut texts, mut has_changed) = (BTreeMap::new(), false);
    events.iter_mut().for_each(|event| gather(event, "", &mut texts));
    for pieces in texts.into_values() {
        let mut whole: Vec<u8> = pieces.iter().flat_map(|it| it.bytes()).collect();
        if change(&mut whole) {
            let mut rest = &whole[..];
            for piece in pieces {
                *piece = String::from_utf8_lossy(rest.split_off(..piece.len()).unwrap_or_default())
                    .into();
            }
            has_changed = true;
        }
    }
    has_changed
}

fn gather<'a>(
    value: &'a mut Value,
    place: &str,
    texts: &mut BTreeMap<String, Vec<&'a mut String>>,
) {
    let which: String =
        PLACE_KEYS.iter().filter_map(|it| Some(value.get(it)?.to_string())).collect();
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| gather(it, place, texts)),
        Value::Object(fields) => {
            for (key, field) in fields {
                let place = format!("{place}/{which}/{key}");
                if !(field.is_string() && PIECE_KEYS.contains(&&**key)) {
                    gather(field, &place, texts);
                } else if let Value::String(text) = field {
                    texts.entry(place).or_default().push(text);
                }
            }
        }
        _ => {}
    }
}
