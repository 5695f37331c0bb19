//! References to variables in a setting: `${NAME}`, `${NAME:-default}`, `${NAME?}` and Maven's `${env.NAME}`.

use crate::request::Request;

/// The names of the variables that `text` refers to.
pub fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split("${").skip(1).filter_map(|rest| Some(name_in(rest.split_once('}')?.0)))
}

/// `text` with the user's values filled in. A reference to a variable that is not set stays.
pub fn expand(text: &str, request: &Request<'_>) -> String {
    let mut parts = text.split("${");
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let filled = part
            .split_once('}')
            .and_then(|(inner, rest)| Some([request.variable(name_in(inner))?, rest]));
        expanded.extend(filled.unwrap_or(["${", part]));
    }
    expanded
}

/// Whether `text` is nothing but one reference with no default.
pub fn is_reference(text: &str) -> bool {
    let inner = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    inner.is_some_and(|inner| {
        inner.trim_end_matches(['?', '-', ':']).ends_with(name_in(inner)) && !inner.contains('}')
    })
}

fn name_in(reference: &str) -> &str {
    let name = reference.strip_prefix("env.").unwrap_or(reference);
    name.split([':', '-', '?']).next().unwrap_or_default()
}
