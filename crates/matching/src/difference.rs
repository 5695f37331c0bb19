//! One difference between a recording and its replay, and how to find the first in two values.

use serde::Serialize;
use serde_json::Value;

/// How many characters an excerpt shows before the difference, at most.
const CONTEXT_CHARS: usize = 30;
const EXCERPT_CHARS: usize = 120;

/// What the recording had and what the replay had, in that order. `None` where there was nothing.
pub type Sides = [Option<String>; 2];

/// One way in which a replay differs from its recording.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub step: u32,
    pub kind: DifferenceKind,
    /// A file's path, a field of a request, or a command.
    pub place: String,
    /// An excerpt of what the recording had there, if it had anything.
    pub recorded: Option<String>,
    /// An excerpt of what the replay had there, if it had anything.
    pub replayed: Option<String>,
}

/// What sort of thing differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DifferenceKind {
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
        kind: DifferenceKind,
        place: impl Into<String>,
        sides: Sides,
    ) -> Self {
        let [recorded, replayed] = sides;
        Self { step, kind, place: place.into(), recorded, replayed }
    }
}

/// The path of the first field that differs, and an excerpt of both values around the difference.
pub fn first_in_json(a: Option<&Value>, b: Option<&Value>) -> Option<(String, Sides)> {
    match (a, b) {
        _ if a == b => None,
        (Some(Value::Object(a)), Some(Value::Object(b))) => {
            a.keys().chain(b.keys()).find_map(|key| {
                let (path, sides) = first_in_json(a.get(key), b.get(key))?;
                Some((format!(".{key}{path}"), sides))
            })
        }
        (Some(Value::Array(a)), Some(Value::Array(b))) => {
            (0..a.len().max(b.len())).find_map(|index| {
                let (path, sides) = first_in_json(a.get(index), b.get(index))?;
                Some((format!("[{index}]{path}"), sides))
            })
        }
        (Some(Value::String(a)), Some(Value::String(b))) => Some((String::new(), excerpts(a, b))),
        _ => {
            let sides = [a, b].map(|side| side.map(|json| excerpt(&json.to_string())));
            Some((String::new(), sides))
        }
    }
}

/// Excerpts of both texts, from a little before their first difference and within its line.
pub(crate) fn excerpts(a: &str, b: &str) -> Sides {
    let shared: Vec<char> =
        a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a).collect();
    let shared_in_line = shared.iter().rev().take_while(|c| **c != '\n').count();
    let start = shared.len() - shared_in_line.min(CONTEXT_CHARS);
    [a, b].map(|text| Some(excerpt_from(text, start)))
}

/// The start of `text`, with an ellipsis if there is more.
pub(crate) fn excerpt(text: &str) -> String {
    excerpt_from(text, 0)
}

fn excerpt_from(text: &str, start: usize) -> String {
    let mut rest = text.chars().skip(start);
    let shown: String = rest.by_ref().take(EXCERPT_CHARS).collect();
    let before = if start > 0 { "…" } else { "" };
    let after = if rest.next().is_some() { "…" } else { "" };
    format!("{before}{shown}{after}")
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
