//! An administrator's settings for Claude Code.

use runpen_secrets::is_secret_name;
use serde_json::Value;

use super::credentials;
use crate::clouds::{azure, bedrock, vertex};
use crate::managed::ManagedSettings;
use crate::settings::entries;
use crate::setup::is_network_variable;
use crate::{AgentSetup, SetupContext};

pub(crate) const SETTINGS: ManagedSettings = ManagedSettings {
    paths: &["/etc/claude-code/managed-settings.json", "/etc/claude-code/managed-settings.d"],
    adapt_for_box,
};

/// The variables of a cloud's own credentials. In a managed file they would beat the box's stand-ins.
const CLOUD_VARIABLES: [&str; 4] = [
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    vertex::FILE_VARIABLE,
    azure::SECRET_VARIABLE,
];

/// A key that is taken out here reaches the agent as a variable, with a placeholder.
fn adapt_for_box(settings: &mut Value) {
    credentials::take_commands(settings);
    let Some(variables) = settings.get_mut("env").and_then(Value::as_object_mut) else { return };
    variables.retain(|name, value| {
        let text = value.as_str().unwrap_or_default();
        let mut headers = text.lines().filter_map(|line| line.split_once(':'));
        let has_secret_header = name == "ANTHROPIC_CUSTOM_HEADERS"
            && headers.any(|(header, _)| is_secret_name(header.trim()));
        !(has_secret_header
            || is_network_variable(name)
            || credentials::stays_on_host(name, text)
            || name == "CLAUDE_CODE_SHELL"
            || bedrock::KEY_VARIABLES.contains(&name.as_str())
            || CLOUD_VARIABLES.contains(&name.as_str()))
    });
}

/// Says where the administrator's `settings` beat runpen's.
pub(super) fn add_notices(context: &SetupContext<'_>, settings: &Value, setup: &mut AgentSetup) {
    let names_proxy =
        entries(&settings["env"]).any(|(name, _)| name.eq_ignore_ascii_case("HTTPS_PROXY"));
    if names_proxy && !context.placement.is_boxed {
        setup.warnings.push(
            "the proxy in `/etc/claude-code` takes Claude Code past the recorder; run it in a box"
                .into(),
        );
    }
    if settings["permissions"]["disableBypassPermissionsMode"] == "disable" {
        setup.add_notice(
            "`/etc/claude-code` keeps Claude Code's prompts on, also in the box".into(),
        );
    }
}
