//! Finds the paths of instructions that a text, a settings file or a command line mentions.

use std::ffi::OsString;
use std::path::Path;

use serde_json::Value;

const DOCUMENT_EXTENSIONS: [&str; 6] = ["md", "mdc", "mdx", "markdown", "txt", "rst"];

/// Whether a file is prose, going by its name.
pub(super) fn is_document(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    DOCUMENT_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// What Markdown imports with `@PATH`, outside its blocks of code. A space in a path is written `\ `.
pub fn imports_in(markdown: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(markdown).replace("\\ ", "\0");
    let mut imports = Vec::new();
    let mut is_in_code = false;
    for line in text.trim_start_matches('\u{feff}').lines() {
        is_in_code ^= ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        for word in line.split_whitespace().filter(|_| !is_in_code) {
            let Some(path) = word.trim_start_matches(['*', '_']).strip_prefix('@') else {
                continue;
            };
            let path = path.split('#').next().unwrap_or_default();
            let path = path.trim_end_matches(['.', ',', ';', ':', ')', '*', '_']);
            if !path.is_empty() {
                imports.push(path.replace('\0', " "));
            }
        }
    }
    imports
}

/// Whether a setting, a variable or an option of this name says where instructions are.
pub(super) fn names_instructions(name: &str) -> bool {
    let name = name.trim_start_matches('-').to_ascii_lowercase();
    ["instruction", "prompt", "skill"].iter().any(|word| name.contains(word))
        || name == "read"
        || name.ends_with("_md")
}

/// Such a setting may as well hold the instructions themselves, or a switch.
pub(super) fn may_be_path(value: &str) -> bool {
    !value.contains('\n')
        && !value.contains("://")
        && (value.contains('/') || is_document(value.as_ref()))
}

/// The texts at any depth below a setting that [`names_instructions`].
pub(super) fn paths_in_settings(settings: &Value, is_below: bool) -> Vec<String> {
    match settings {
        Value::String(text) if is_below && may_be_path(text) => vec![text.clone()],
        Value::Array(items) => {
            items.iter().flat_map(|item| paths_in_settings(item, is_below)).collect()
        }
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(name, value)| {
                paths_in_settings(value, is_below || names_instructions(name))
            })
            .collect(),
        _ => Vec::new(),
    }
}

/// The values of the options that [`names_instructions`].
pub(super) fn paths_in_arguments(args: &[OsString]) -> Vec<String> {
    let mut paths = Vec::new();
    let mut words = args.iter().map(|arg| arg.to_string_lossy()).peekable();
    while let Some(word) = words.next() {
        let next = words.peek().map_or("", |next| next);
        let (option, value) = word.split_once('=').unwrap_or((&word, next));
        if option.starts_with("--") && names_instructions(option) && may_be_path(value) {
            paths.push(value.to_owned());
        }
    }
    paths
}
