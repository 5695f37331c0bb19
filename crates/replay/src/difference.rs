//! One difference between a recording and its replay, and how to find the first in two values.

use serde::Serialize;
use serde_json::Value;

const CONTEXT_CHARS: usize = 30;
const EXCERPT_CHARS: usize = 120;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub step: u32,
    pub kind: Kind,
    /// A file's path, a field of a request, or a command.
    pub place: String,
    /// `None` where there was nothing.
    pub recorded: Option<String>,
    pub replayed: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A request that only one side made.
    Step,
    /// A command that only one side ran.
    Command,
    /// A call to an MCP server's tool that only one side made.
    Mcp,
    ExitCode,
    File,
    Git,
    /// The text of a request.
    Request,
    /// The text of a command's output.
    Output,
}

impl Difference {
    pub(crate) fn new(
        step: u32,
        kind: Kind,
        place: impl Into<String>,
        [recorded, replayed]: [Option<String>; 2],
    ) -> Self {
        Self { step, kind, place: place.into(), recorded, replayed }
    }
}

/// The path of the first field that differs, and both values around the difference.
pub(crate) fn first_in_json(
    a: Option<&Value>,
    b: Option<&Value>,
) -> Option<(String, [Option<String>; 2])> {
    match (a, b) {
        _ if a == b => None,
        (Some(Value::Object(a)), Some(Value::Object(b))) => {
            a.keys().chain(b.keys()).find_map(|key| {
                first_in_json(a.get(key), b.get(key))
                    .map(|(path, values)| (format!(".{key}{path}"), values))
            })
        }
        (Some(Value::Array(a)), Some(Value::Array(b))) => {
            (0..a.len().max(b.len())).find_map(|at| {
                first_in_json(a.get(at), b.get(at))
                    .map(|(path, values)| (format!("[{at}]{path}"), values))
            })
        }
        (Some(Value::String(a)), Some(Value::String(b))) => Some((String::new(), excerpts(a, b))),
        _ => Some((
            String::new(),
            [a, b].map(|value| value.map(|value| excerpt(&value.to_string(), 0))),
        )),
    }
}

/// Both texts, from a little before where they part, but not before that line.
pub(crate) fn excerpts(a: &str, b: &str) -> [Option<String>; 2] {
    let shared: Vec<char> =
        a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a).collect();
    let in_line = shared.iter().rev().take_while(|c| **c != '\n').count();
    let start = shared.len() - in_line.min(CONTEXT_CHARS);
    [a, b].map(|text| Some(excerpt(text, start)))
}

pub(crate) fn excerpt(text: &str, start: usize) -> String {
    let mut rest = text.chars().skip(start);
    let shown: String = rest.by_ref().take(EXCERPT_CHARS).collect();
    format!(
        "{}{shown}{}",
        if start > 0 { "…" } else { "" },
        if rest.next().is_some() { "…" } else { "" }
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_differing_field_is_named_with_both_values() {
        let a = json!({"same": 1, "messages": [{"text": "one\ntwo ä"}], "later": 1});
        let b = json!({"messages": [{"text": "one\ntwo ö"}, 2], "same": 1});
        let expected =
            (".messages[0].text".to_owned(), [Some("…two ä".into()), Some("…two ö".into())]);
        assert_eq!(first_in_json(Some(&a), Some(&b)), Some(expected));
        assert_eq!(
            first_in_json(Some(&json!([1])), Some(&json!([1, 2]))),
            Some(("[1]".into(), [None, Some("2".into())]))
        );
    }
}
