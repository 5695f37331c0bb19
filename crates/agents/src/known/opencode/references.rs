//! The `{env:NAME}` and `{file:PATH}` references in OpenCode's config.

use std::path::Path;

use runpen_secrets::{Secret, is_secret_name};
use serde_json::Value;

use crate::{AgentSetup, SetupContext};

/// Fills in each reference as OpenCode does. `folder` is where relative paths start.
pub(super) fn expand(context: &SetupContext<'_>, text: &str, folder: &Path) -> String {
    let mut text = text.to_owned();
    for name in names_after(&text, "{env:") {
        let value = context.variable(&name).unwrap_or_default();
        text = text.replace(&format!("{{env:{name}}}"), &value);
    }
    for path in names_after(&text, "{file:") {
        let content = std::fs::read_to_string(context.resolve(&path, folder)).unwrap_or_default();
        text = text.replace(&format!("{{file:{path}}}"), content.trim());
    }
    text
}

/// Whether `text` refers to a file that a box can write. `folder` is where relative paths start.
pub(super) fn names_writable_file(context: &SetupContext<'_>, text: &str, folder: &Path) -> bool {
    let paths = names_after(text, "{file:");
    paths.iter().any(|path| context.is_writable(&context.resolve(path, folder)))
}

/// Makes the references in one of the user's configs work in the box: passes on the variables, and
/// gives the config's text with the files' content filled in.
pub(super) fn resolve_for_box(
    context: &SetupContext<'_>,
    mut text: String,
    folder: &Path,
    setup: &mut AgentSetup,
) -> String {
    for name in names_after(&text, "{env:") {
        if let Some(value) = context.env.get(&name) {
            setup.env.insert(name, value.clone());
        }
    }
    for path in names_after(&text, "{file:") {
        let reference = format!("{{file:{path}}}");
        let content = expand(context, &reference, folder);
        if is_secret_name(&path) {
            setup.secrets.push((path, Secret::new(&content)));
        }
        let json_string = Value::from(content).to_string();
        let without_quotes = &json_string[1..json_string.len() - 1];
        text = text.replace(&reference, without_quotes);
    }
    text
}

/// What is between each `prefix` in `text` and the next `}`.
fn names_after(text: &str, prefix: &str) -> Vec<String> {
    let references = text.split(prefix).skip(1).filter_map(|rest| rest.split_once('}'));
    references.map(|(name, _)| name.to_owned()).collect()
}
