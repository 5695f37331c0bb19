//! An administrator's settings for Codex.

use serde_json::Value;

use super::clouds;
use crate::managed::{HiddenKey, ManagedSettings, hide_keys};
use crate::{AgentSetup, SetupContext};

/// The user's config beats this file.
pub(super) const DEFAULTS: &str = "/etc/codex/config.toml";
/// These files beat the user's config and arguments.
pub(super) const OVERRIDES: [&str; 2] = ["/etc/codex/managed_config.toml", REQUIREMENTS];
const REQUIREMENTS: &str = "/etc/codex/requirements.toml";

pub(crate) const SETTINGS: ManagedSettings = ManagedSettings {
    paths: &[DEFAULTS, OVERRIDES[0], OVERRIDES[1]],
    adapt_for_box: |config| {
        hide_provider_keys(config);
        clouds::replace_commands(config);
    },
};

/// Puts a placeholder for each provider's key in `config`.
pub(super) fn hide_provider_keys(config: &mut Value) -> Vec<HiddenKey> {
    let providers = config.get_mut("model_providers").and_then(Value::as_object_mut);
    let hide = |(id, fields): (&String, _)| {
        hide_keys(id, fields, "experimental_bearer_token", "http_headers")
    };
    providers.into_iter().flatten().flat_map(hide).collect()
}

/// Whether the administrator lets Codex run with no prompts and no sandbox of its own. If not, Codex
/// would answer the flag for that with its strictest mode, whatever the user has chosen.
pub(super) fn allows_bypass(context: &SetupContext<'_>, setup: &mut AgentSetup) -> bool {
    let requirements = setup.read_managed_file(context, REQUIREMENTS.as_ref());
    let allows = |list: &str, value: &str| {
        requirements[list].as_array().is_none_or(|allowed| allowed.contains(&value.into()))
    };
    let is_allowed = allows("allowed_sandbox_modes", "danger-full-access")
        && allows("allowed_approval_policies", "never");
    if !is_allowed {
        setup.add_notice(format!(
            "`{REQUIREMENTS}` keeps Codex's prompts or its own sandbox on, also in the box"
        ));
    }
    is_allowed
}
