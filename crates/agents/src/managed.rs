//! An administrator's settings for an agent, in `/etc`. A box gets a copy with no keys in it.
//!
//! The copy depends on nothing but the file, since a replay and another agent's box get it too.

use std::path::{Path, PathBuf};

use runpen_secrets::{Secret, is_secret_name, placeholder, token_of};
use serde_json::{Value, json};

use crate::settings::{self, parse_file};
use crate::{AgentSetup, ProviderKey, SetupContext};

/// Stands for a file that does not parse, so that the agent fails on it as it does outside the box.
const UNREADABLE: &str = "this file does not parse on the host, so its keys cannot be found\n";

/// Where an agent has its managed settings, and what a box must not get of them.
pub(crate) struct ManagedSettings {
    /// Files, and folders of JSON files. A later one beats an earlier one.
    pub paths: &'static [&'static str],
    /// Takes out of one file's settings what stays on the host.
    pub adapt_for_box: fn(&mut Value),
}

/// A key for which the box's copy of a managed file has a placeholder.
pub(crate) struct HiddenKey {
    pub placeholder: String,
    /// The key as it was written.
    pub text: String,
}

impl ManagedSettings {
    /// The settings files that exist, in the agent's order.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for path in self.paths.iter().map(Path::new) {
            let mut in_folder: Vec<_> =
                settings::list_folder(path).map(|entry| entry.path()).collect();
            in_folder.sort();
            files.push(path.to_owned());
            files.extend(in_folder);
        }
        files.retain(|file| self.has(file) && file.is_file());
        files
    }

    pub fn has(&self, file: &Path) -> bool {
        let is_drop_in = file.extension().is_some_and(|ending| ending == "json")
            && !file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let mut paths = self.paths.iter().map(Path::new);
        paths.any(|path| file == path || is_drop_in && file.parent() == Some(path))
    }

    /// All files' settings as one.
    pub fn read(&self, context: &SetupContext<'_>, setup: &mut AgentSetup) -> Value {
        let mut merged = json!({});
        for file in self.files() {
            settings::merge(&mut merged, &setup.read_managed_file(context, &file));
        }
        merged
    }

    /// What the box gets for `file`, which has these `bytes`.
    pub fn for_box(&self, file: &Path, bytes: Vec<u8>) -> Vec<u8> {
        let Ok(original) = parse_file(file, &bytes) else { return UNREADABLE.into() };
        let mut adapted = original.clone();
        (self.adapt_for_box)(&mut adapted);
        if adapted == original {
            bytes
        } else if file.extension().is_some_and(|ending| ending == "toml") {
            toml::to_string(&adapted).unwrap_or(UNREADABLE.into()).into()
        } else {
            format!("{adapted:#}\n").into()
        }
    }
}

/// Puts a placeholder for each key in the `fields` of the provider `id`. `key_field` is the field
/// that has the key itself, and `headers_field` the one with further headers.
pub(crate) fn hide_keys(
    id: &str,
    fields: &mut Value,
    key_field: &str,
    headers_field: &str,
) -> Vec<HiddenKey> {
    let mut hidden = Vec::new();
    let mut hide = |name: &str, value: &mut Value, is_header: bool| {
        let Some(whole) = value.as_str() else { return };
        let text = if is_header { token_of(whole) } else { whole }.to_owned();
        if !text.is_empty() {
            let placeholder = placeholder(&format!("managed-{id}-{name}"), &Secret::new(&text));
            *value = whole.replace(&text, &placeholder).into();
            hidden.push(HiddenKey { placeholder, text });
        }
    };
    if let Some(key) = fields.get_mut(key_field) {
        hide(key_field, key, false);
    }
    let headers = fields.get_mut(headers_field).and_then(Value::as_object_mut);
    for (name, value) in headers.into_iter().flatten().filter(|(name, _)| is_secret_name(name)) {
        hide(name, value, true);
    }
    hidden
}

impl AgentSetup {
    /// An administrator's file; an empty object, with a warning, if it does not parse.
    pub(crate) fn read_managed_file(&mut self, context: &SetupContext<'_>, file: &Path) -> Value {
        if context.skips_managed_settings {
            return json!({});
        }
        settings::read(context, file).unwrap_or_else(|why| {
            let file = file.display();
            let warning =
                format!("`{file}` cannot be read ({why}); ask your administrator to mend it");
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
            json!({})
        })
    }

    /// Has the proxy take `placeholder` too for the key `real`, which is tied to its URLs already.
    pub(crate) fn add_placeholder_for(&mut self, real: &str, placeholder: String) {
        if let Some(key) = self.keys.iter().find(|key| key.real.expose() == real.trim()) {
            self.keys.push(ProviderKey { placeholder, ..key.clone() });
        }
    }
}
