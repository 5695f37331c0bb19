//! The places at which a profile can say that a key, a URL or a variable is.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

/// One place, as a profile writes it.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) enum Source {
    /// `$NAME`
    Variable(String),
    /// `--option`, among the agent's arguments.
    Option(String),
    /// `FILE`, or `FILE#/json/pointer`, in which `*` is every field or item.
    File { path: String, pointer: Vec<String> },
}

impl TryFrom<String> for Source {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if let Some(name) = text.strip_prefix('$') {
            if !is_variable_name(name) {
                return Err(format!("`{text}` is no variable; write `$NAME`"));
            }
            return Ok(Self::Variable(name.into()));
        }
        if text.starts_with('-') {
            return Ok(Self::Option(text));
        }
        let (path, pointer) = text.split_once('#').unwrap_or((&text, ""));
        if !pointer.is_empty() && !pointer.starts_with('/') {
            return Err(format!("in `{text}`, what follows `#` must start with `/`"));
        }
        let unescaped = |part: &str| part.replace("~1", "/").replace("~0", "~");
        Ok(Self::File {
            path: path.into(),
            pointer: pointer.split('/').skip(1).map(unescaped).collect(),
        })
    }
}

/// The variable, the option or the file, for a message.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Variable(name) | Self::Option(name) | Self::File { path: name, .. }) = self;
        f.write_str(name)
    }
}

pub(super) fn is_variable_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A value that was found at a source.
#[derive(Clone, Debug)]
pub(super) struct Match {
    /// What each `*` of the pointer stood for.
    pub names: Vec<String>,
    pub value: Value,
}

/// Every value of `document` at `pointer`.
pub(super) fn select(document: &Value, pointer: &[String]) -> Vec<Match> {
    let Some((wanted, rest)) = pointer.split_first() else {
        return vec![Match { names: Vec::new(), value: document.clone() }];
    };
    let mut matches = Vec::new();
    for (name, child) in children(document) {
        if wanted == "*" {
            for mut found in select(&child, rest) {
                found.names.insert(0, name.clone());
                matches.push(found);
            }
        } else if *wanted == name {
            matches.extend(select(&child, rest));
        }
    }
    matches
}

/// The fields of an object, or the items of a list by their indices. A text such as `NAME=VALUE`,
/// alone or in a list, counts as a field.
pub(super) fn children(value: &Value) -> Vec<(String, Value)> {
    match value {
        Value::Object(fields) => fields.clone().into_iter().collect(),
        Value::Array(items) => {
            let child = |(index, item): (usize, &Value)| {
                assignment(item).unwrap_or_else(|| (index.to_string(), item.clone()))
            };
            items.iter().enumerate().map(child).collect()
        }
        _ => assignment(value).into_iter().collect(),
    }
}

/// Splits `NAME=VALUE`. A key in base64, which may end in `=`, is no assignment.
pub(super) fn assignment(value: &Value) -> Option<(String, Value)> {
    let (name, text) = value.as_str()?.split_once('=')?;
    let is_assignment = is_variable_name(name.trim()) && !text.trim_matches('=').is_empty();
    is_assignment.then(|| (name.trim().to_owned(), text.trim().into()))
}
