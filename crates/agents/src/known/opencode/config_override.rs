//! The overlay: a config in a variable, which beats OpenCode's config files. It points OpenCode at
//! the shell's shim and the MCP shim.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::servers;
use super::version::Version;
use crate::settings::{self, parse_settings, strings};
use crate::setup::shell_name;
use crate::{AgentSetup, McpServer, SetupContext};

pub(super) const VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";

/// One of the configs that the overlay lies on.
pub(super) struct Layer {
    pub config: Value,
    /// Whether the config is the user's own, and not the project's.
    pub is_users: bool,
}

impl Layer {
    /// The shell that this config names. The shell is mounted, so a config that a box can write may
    /// choose only its name, or a path of the system's.
    fn shell(&self) -> Option<&str> {
        let shell = self.config["shell"].as_str()?;
        let is_system = shell.starts_with("/usr/") || shell.starts_with("/bin/");
        let is_safe = (self.is_users || is_system) && !shell.contains("..");
        Some(if is_safe { shell } else { shell_name(shell.as_ref()) })
    }
}

/// Chooses the shell as OpenCode would, given the one that its config names.
pub(super) fn choose_shell(
    context: &SetupContext<'_>,
    configured: Option<&str>,
    setup: &mut AgentSetup,
) -> Option<PathBuf> {
    let preferred = [configured.map(str::to_owned), context.variable("SHELL")];
    let accepts = |name: &str| !matches!(name, "fish" | "nu");
    setup.choose_shell(context, preferred, accepts, &["bash", "sh"])
}

/// Sets the overlay over `layers`, which are in OpenCode's order.
pub(super) fn apply(
    context: &SetupContext<'_>,
    layers: &[Layer],
    version: Version,
    setup: &mut AgentSetup,
) {
    let mut overlay = json!({});
    if let Some(shim) = set_shell_variable(context, layers, setup) {
        overlay["shell"] = shim.to_string_lossy().into();
    }
    for entry in servers::merged(layers.iter().map(|layer| &layer.config), version) {
        let Some(server) = McpServer::read(entry.name, &entry.fields) else { continue };
        if server.url.is_none() {
            let mut fields = match version {
                Version::V1 => json!({"type": "local"}),
                Version::V2 => entry.fields.clone(),
            };
            fields["command"] = json!(server.shim_command(context));
            settings::set(&mut overlay, &entry.path(), fields);
        }
        setup.servers.push(server);
    }
    setup.overrides.insert(VARIABLE.into(), overlay.to_string().into());
}

/// Does the overlay's work by other means, for a run that must leave its variable alone.
pub(super) fn apply_fallback(
    context: &SetupContext<'_>,
    layers: &[Layer],
    version: Version,
    setup: &mut AgentSetup,
) {
    set_shell_variable(context, layers, setup);
    for entry in servers::merged(layers.iter().map(|layer| &layer.config), version) {
        let Some(server) = McpServer::read(entry.name, &entry.fields) else { continue };
        setup.shim_server_on_path(&server);
        setup.servers.push(server);
    }
    // A `shell` in any config file beats `SHELL`.
    setup.hook_shells(context);
}

/// Points `SHELL` at the shim of the shell that OpenCode would choose, and gives that shim.
fn set_shell_variable(
    context: &SetupContext<'_>,
    layers: &[Layer],
    setup: &mut AgentSetup,
) -> Option<PathBuf> {
    let configured = layers.iter().rev().find_map(Layer::shell);
    let shim = choose_shell(context, configured, setup)?;
    setup.overrides.insert("SHELL".into(), shim.clone().into());
    Some(shim)
}

/// Adds `item` to a list in the overlay or, where the overlay is off, in a config file of the run's.
/// Gives false if the user has taken `OPENCODE_CONFIG` too, which would name that file.
pub(super) fn push(
    context: &SetupContext<'_>,
    setup: &mut AgentSetup,
    list: &str,
    item: &str,
) -> bool {
    const FILE: &str = "opencode.json";
    let with_item = |text: &[u8]| {
        let mut config = parse_settings(text).unwrap_or_default();
        config[list] = strings(&config[list]).chain([item]).collect();
        config.to_string()
    };
    if let Some(overlay) = setup.overrides.get_mut(VARIABLE) {
        *overlay = with_item(overlay.as_encoded_bytes()).into();
    } else if let Some((_, text)) = setup.run_files.iter_mut().find(|(path, _)| path == FILE) {
        *text = with_item(text.as_bytes());
    } else if !context.has_variable("OPENCODE_CONFIG") {
        setup.run_files.push((FILE.into(), with_item(b"")));
        setup.overrides.insert("OPENCODE_CONFIG".into(), context.run_file(FILE).into());
    } else {
        return false;
    }
    true
}
