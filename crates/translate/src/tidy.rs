//! Makes a request one that every provider takes: plain names and ids, tools that take an object,
//! and each call followed by its one result.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::ask::{Ask, Choice, Outcome, Part, Turn};
use crate::schema;

/// The shortest limits among the four dialects.
const MAX_NAME_LEN: usize = 64;
const MAX_ID_LEN: usize = 40;
/// The one parameter of a tool that takes free text.
pub const FREE_FORM: &str = "input";

/// By the name that the provider knows: the agent's name, and whether the tool takes free text.
pub type Names = HashMap<String, (String, bool)>;

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-".contains(c)
}

fn plain_name(name: &str) -> String {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.len() <= MAX_NAME_LEN && name.chars().all(is_plain) {
        return name.into();
    }
    let start: String =
        name.chars().map(|c| if is_plain(c) { c } else { '_' }).take(MAX_NAME_LEN - 10).collect();
    // The sum keeps two names apart that differ only in what was replaced or cut.
    format!(
        "{}{start}_{:08x}",
        if starts_well { "" } else { "_" },
        crc32fast::hash(name.as_bytes())
    )
}

/// `id` if any provider takes it and it is not among `used`, else a new one.
pub fn fresh_id(id: &str, used: &mut HashSet<String>, seed: &str) -> String {
    let is_usable = (1..=MAX_ID_LEN).contains(&id.len()) && id.chars().all(is_plain);
    let made = (used.len()..).map(|number| format!("call_{seed}{number}"));
    let mut candidates = is_usable.then(|| id.to_owned()).into_iter().chain(made);
    candidates.find(|it| used.insert(it.clone())).unwrap_or_default()
}

pub fn tidy(ask: &mut Ask) -> Names {
    let mut names = Names::new();
    ask.tools.retain_mut(|tool| {
        let own = std::mem::take(&mut tool.name);
        tool.name = plain_name(&own);
        tool.schema = match tool.is_free_form {
            true => json!({"type": "object", "required": [FREE_FORM], "properties": {FREE_FORM: {"type": "string", "description": "The tool's whole input, as plain text."}}}),
            false => schema::of_object(&tool.schema),
        };
        names.insert(tool.name.clone(), (own, tool.is_free_form)).is_none()
    });
    match &mut ask.choice {
        choice if ask.tools.is_empty() => *choice = Choice::Auto,
        Choice::Named(name) => *name = plain_name(name),
        _ => {}
    }
    pair(ask);
    names
}

fn pair(ask: &mut Ask) {
    let mut turns = std::mem::take(&mut ask.turns);
    if turns.first().is_none_or(|it| it.is_model) {
        turns.insert(0, Turn { parts: vec![Part::Text("Begin.".into())], ..Turn::default() });
    }
    if turns.last().is_some_and(|it| it.is_model) {
        let has_calls = turns.last().is_some_and(|it| it.calls().next().is_some());
        turns.push(Turn {
            parts: Vec::from_iter((!has_calls).then(|| Part::Text("Go on.".into()))),
            ..Turn::default()
        });
    }
    let (mut used, mut open) = (HashSet::new(), Vec::new());
    for turn in &mut turns {
        if !turn.is_model {
            turn.parts = answered(std::mem::take(&mut open), std::mem::take(&mut turn.parts));
            continue;
        }
        for part in &mut turn.parts {
            let Part::Call(call) = part else { continue };
            let id = fresh_id(&call.id, &mut used, "");
            call.name = plain_name(&call.name);
            call.input = match call.input.take() {
                Value::Null => json!({}),
                object @ Value::Object(_) => object,
                other => json!({FREE_FORM: other}),
            };
            open.push([std::mem::replace(&mut call.id, id.clone()), id, call.name.clone()]);
        }
    }
    ask.turns = turns;
}

/// A result for each call, in order, and then the rest. A call is its old id, its new one and its name.
fn answered(calls: Vec<[String; 3]>, mut parts: Vec<Part>) -> Vec<Part> {
    let mut all = Vec::new();
    for [old, id, name] in calls {
        let found =
            parts.iter().position(|it| matches!(it, Part::Result(result) if result.id == old));
        let (parts, is_error) = match found.map(|at| parts.remove(at)) {
            Some(Part::Result(result)) => (result.parts, result.is_error),
            _ => (vec![Part::Text("This call has no result.".into())], true),
        };
        all.push(Part::Result(Outcome { id, name, parts, is_error }));
    }
    all.extend(parts.into_iter().map(|part| match part {
        Part::Result(orphan) => {
            Part::Text(format!("The result of an earlier tool call:\n{}", orphan.text()))
        }
        other => other,
    }));
    all
}
