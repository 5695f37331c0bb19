//! Builds a tool call's arguments from `partialArgs`, in which Vertex streams them by JSON path.

use serde_json::{Value, json};

/// A deeper path is ignored, as deeper JSON would be.
const MAX_DEPTH: usize = 100;

enum Segment {
    Key(String),
    Index(usize),
}

/// Adds one piece to `arguments`. The pieces of a string are joined. Gives `None` if the piece's
/// path is of no use.
pub fn add_piece(arguments: &mut Value, piece: &Value) -> Option<()> {
    let mut place = arguments;
    for segment in parse_path(piece["jsonPath"].as_str()?)? {
        place = child(place, segment)?;
    }
    let value = ["stringValue", "numberValue", "boolValue"].iter().find_map(|key| piece.get(key));
    match (place, value) {
        (Value::String(text), Some(Value::String(more))) => text.push_str(more),
        (place, Some(value)) => *place = value.clone(),
        (_, None) => {}
    }
    Some(())
}

/// The child of `parent` at `segment`. What is missing is made: a list grows by one item at a time.
fn child(parent: &mut Value, segment: Segment) -> Option<&mut Value> {
    if parent.is_null() {
        *parent = if matches!(segment, Segment::Key(_)) { json!({}) } else { json!([]) };
    }
    match segment {
        Segment::Key(key) => Some(parent.as_object_mut()?.entry(key).or_insert(Value::Null)),
        Segment::Index(index) => {
            let list = parent.as_array_mut()?;
            if index == list.len() {
                list.push(Value::Null);
            }
            list.get_mut(index)
        }
    }
}

/// Parses a path such as `$.a[0]['b c']`.
fn parse_path(path: &str) -> Option<Vec<Segment>> {
    let mut rest = path.strip_prefix('$')?;
    let mut segments = Vec::new();
    while !rest.is_empty() && segments.len() < MAX_DEPTH {
        let (segment, after) = if let Some(name) = rest.strip_prefix('.') {
            let (key, after) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
            (Segment::Key(key.into()), after)
        } else {
            in_brackets(rest.strip_prefix('[')?)?
        };
        segments.push(segment);
        rest = after;
    }
    rest.is_empty().then_some(segments)
}

/// The index or the quoted key that follows a `[`, and the text after its `]`.
fn in_brackets(text: &str) -> Option<(Segment, &str)> {
    for (quote, end) in [("'", "']"), ("\"", "\"]")] {
        if let Some(quoted) = text.strip_prefix(quote) {
            let (key, after) = quoted.split_once(end)?;
            return Some((Segment::Key(key.replace(&format!("\\{quote}"), quote)), after));
        }
    }
    let (index, after) = text.split_once(']')?;
    Some((Segment::Index(index.parse().ok()?), after))
}
