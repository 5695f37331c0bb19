//! An administrator's settings for OpenCode.

use serde_json::Value;

use crate::managed::{HiddenKey, ManagedSettings, hide_keys};

pub(crate) const SETTINGS: ManagedSettings = ManagedSettings {
    paths: &["/etc/opencode/opencode.json", "/etc/opencode/opencode.jsonc"],
    adapt_for_box: |config| drop(hide_provider_keys(config)),
};

/// Puts a placeholder for each provider's key in a config of either version.
pub(super) fn hide_provider_keys(config: &mut Value) -> Vec<HiddenKey> {
    let mut hidden = Vec::new();
    for (table, options) in [("provider", "options"), ("providers", "settings")] {
        let providers = config.get_mut(table).and_then(Value::as_object_mut);
        for (id, fields) in providers.into_iter().flatten() {
            hidden.extend(hide_keys(&format!("{id}-own"), fields, "apiKey", "headers"));
            if let Some(options) = fields.get_mut(options) {
                hidden.extend(hide_keys(id, options, "apiKey", "headers"));
            }
        }
    }
    hidden
}
