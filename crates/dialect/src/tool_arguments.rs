//! The arguments of tool calls, in any dialect: parsing them, and changing words in them.

use std::collections::HashMap;

use serde_json::{Value, json};

/// Where an event of a stream may hold a piece of a call's arguments.
struct DeltaField {
    /// A JSON pointer to the piece.
    piece: &'static str,
    /// A JSON pointer to the value that tells which call the piece belongs to.
    call: &'static str,
    /// Whether other events use the same field for plain text, so that the event's type must tell.
    is_shared_with_text: bool,
}

const DELTA_FIELDS: &[DeltaField] = &[
    // Messages.
    DeltaField { piece: "/delta/partial_json", call: "/index", is_shared_with_text: false },
    // Responses.
    DeltaField { piece: "/delta", call: "/item_id", is_shared_with_text: true },
    // Converse.
    DeltaField {
        piece: "/delta/toolUse/input",
        call: "/contentBlockIndex",
        is_shared_with_text: false,
    },
    // Chat.
    DeltaField {
        piece: "/choices/0/delta/tool_calls/0/function/arguments",
        call: "/choices/0/delta/tool_calls/0/index",
        is_shared_with_text: false,
    },
];

type Change<'a> = &'a dyn Fn(&str) -> String;

/// A tool's arguments from their JSON text. Text that does not parse is kept as a string.
pub fn parse_arguments(text: &str) -> Value {
    if text.is_empty() {
        return json!({});
    }
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

/// Applies `change` to each text and number in the arguments of tool calls, and to nothing else.
/// `body` is a request, a reply or a stream.
pub fn change_arguments(body: &[u8], change: Change<'_>) -> Vec<u8> {
    match serde_json::from_slice::<Value>(body) {
        Ok(mut whole) => {
            change_whole_calls(&mut whole, change);
            whole.to_string().into()
        }
        Err(_) => crate::event_stream::change_text(body, |stream| {
            change_stream(&String::from_utf8_lossy(stream), change).into()
        }),
    }
}

fn change_stream(stream: &str, change: Change<'_>) -> String {
    let lines: Vec<_> = stream.split_inclusive('\n').collect();
    let mut events: Vec<Option<Value>> =
        lines.iter().map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok()).collect();
    change_events(events.iter_mut().flatten().collect(), change);

    let mut changed = String::new();
    for (line, event) in lines.iter().zip(&events) {
        match event {
            Some(event) => {
                let line_ending = &line[line.trim_end().len()..];
                changed += &format!("data: {event}{line_ending}");
            }
            None => changed += line,
        }
    }
    changed
}

/// A word may be split among pieces, so the first piece of each call gets all of its arguments,
/// and the later pieces are left empty.
fn change_events(mut events: Vec<&mut Value>, change: Change<'_>) {
    // For each field and call: the index of its first event, and its pieces joined.
    let mut calls: HashMap<(&str, String), (usize, String)> = HashMap::new();
    for (index, event) in events.iter_mut().enumerate() {
        let is_about_call = event["type"].as_str().is_some_and(|kind| kind.contains("_call_"));
        change_whole_calls(event, change);
        for field in DELTA_FIELDS {
            if field.is_shared_with_text && !is_about_call {
                continue;
            }
            let call = event.pointer(field.call).map(Value::to_string).unwrap_or_default();
            if let Some(Value::String(piece)) = event.pointer_mut(field.piece) {
                let (_, joined) =
                    calls.entry((field.piece, call)).or_insert((index, String::new()));
                joined.push_str(&std::mem::take(piece));
            }
        }
    }
    for ((pointer, _), (first, joined)) in calls {
        if let Some(piece) = events[first].pointer_mut(pointer) {
            *piece = change(&joined).into();
        }
    }
}

/// Changes the arguments that `json` holds in one piece, at any depth.
fn change_whole_calls(json: &mut Value, change: Change<'_>) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(|item| change_whole_calls(item, change)),
        Value::Object(fields) => {
            for (key, field) in fields {
                match key.as_str() {
                    "delta" => {}
                    "arguments" | "args" => change_leaves(field, change),
                    // A list under `input` is a request's whole history.
                    "input" if !field.is_array() => change_leaves(field, change),
                    _ => change_whole_calls(field, change),
                }
            }
        }
        _ => {}
    }
}

fn change_leaves(arguments: &mut Value, change: Change<'_>) {
    match arguments {
        Value::String(text) => *text = change(text),
        Value::Number(number) => {
            if let Ok(changed) = change(&number.to_string()).parse() {
                *number = changed;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| change_leaves(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| change_leaves(field, change)),
        Value::Null | Value::Bool(_) => {}
    }
}
