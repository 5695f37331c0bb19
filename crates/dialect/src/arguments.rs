//! Changes words in the arguments of tool calls, in any dialect, and leaves all else as it is.

use std::collections::HashMap;

use serde_json::Value;

/// Where an event has a piece of a call's arguments, and where it says which call.
const PIECES: [(&str, &str); 3] = [
    ("/delta/partial_json", "/index"),
    ("/delta", "/item_id"),
    ("/choices/0/delta/tool_calls/0/function/arguments", "/choices/0/delta/tool_calls/0/index"),
];

type Change<'a> = &'a dyn Fn(&str) -> String;

/// `body` is a request, an answer or a stream.
pub fn change_arguments(body: &[u8], change: Change<'_>) -> Vec<u8> {
    if let Ok(mut whole) = serde_json::from_slice::<Value>(body) {
        within(&mut whole, false, change);
        return whole.to_string().into();
    }
    let text = String::from_utf8_lossy(body);
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let mut events: Vec<Option<Value>> =
        lines.iter().map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok()).collect();
    // A word may be split among pieces, so the first piece of each call gets them all.
    let mut calls: HashMap<(&str, String), (usize, String)> = HashMap::new();
    for (at, event) in events.iter_mut().enumerate().filter_map(|(at, it)| Some((at, it.as_mut()?)))
    {
        let is_call = event["type"].as_str().is_some_and(|it| it.contains("_call_"));
        within(event, false, change);
        for (piece, which) in PIECES.into_iter().filter(|(piece, _)| *piece != "/delta" || is_call)
        {
            let call = event.pointer(which).map(Value::to_string).unwrap_or_default();
            if let Some(Value::String(text)) = event.pointer_mut(piece) {
                calls.entry((piece, call)).or_insert((at, String::new())).1 +=
                    &std::mem::take(text);
            }
        }
    }
    for ((piece, _), (first, text)) in calls {
        events[first]
            .iter_mut()
            .filter_map(|it| it.pointer_mut(piece))
            .for_each(|it| *it = change(&text).into());
    }
    let line = |(line, event): (&&str, &Option<Value>)| {
        event.as_ref().map_or((*line).to_owned(), |it| {
            format!("data: {it}{}", &line[line.trim_end().len()..])
        })
    };
    lines.iter().zip(&events).map(line).collect::<String>().into()
}

fn within(value: &mut Value, is_argument: bool, change: Change<'_>) {
    match value {
        Value::String(text) if is_argument => *text = change(text),
        Value::Number(number) if is_argument => {
            *number = change(&number.to_string()).parse().unwrap_or(number.clone())
        }
        Value::Array(items) => items.iter_mut().for_each(|item| within(item, is_argument, change)),
        Value::Object(fields) => {
            for (key, field) in fields.iter_mut().filter(|(key, _)| is_argument || *key != "delta")
            {
                // A request's `input` is its whole history.
                let is_one =
                    matches!(&**key, "arguments" | "args") || key == "input" && !field.is_array();
                within(field, is_argument || is_one, change);
            }
        }
        _ => {}
    }
}
