//! Points OpenCode at the shim and the stand-ins, over whatever its config files say.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::files::{self, entries};
use crate::shell::name_of;
use crate::{Host, Server, Setup, parse_settings};

pub const VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";

/// One config, and whether it is the user's own and not the project's.
pub struct Layer {
    pub config: Value,
    pub is_own: bool,
}

/// The config files of the project, in OpenCode's order.
pub fn project_files(host: &Host<'_>) -> Vec<PathBuf> {
    let folders = host.project_folders();
    let within = |folder: &'static str| {
        folders.iter().flat_map(move |it| {
            ["opencode.json", "opencode.jsonc"].map(|name| it.join(folder).join(name))
        })
    };
    within("").chain(within(".opencode")).collect()
}

/// A config's servers in either version's shape, each with where it is in the config.
pub fn servers_in(config: &Value) -> impl Iterator<Item = (Vec<&str>, &Value)> {
    let is_group = Server::read("", &config["mcp"]["servers"]).is_none();
    let grouped = entries(&config["mcp"]["servers"]).filter(move |_| is_group);
    let plain = entries(&config["mcp"]).filter(move |(name, _)| *name != "servers" || !is_group);
    let plain = plain.map(|(name, entry)| (vec!["mcp", name], entry));
    plain.chain(grouped.map(|(name, entry)| (vec!["mcp", "servers", name], entry)))
}

pub fn choose_shell(
    host: &Host<'_>,
    configured: Option<String>,
    setup: &mut Setup,
) -> Option<PathBuf> {
    let accepts = |name: &str| !matches!(name, "fish" | "nu");
    setup.choose_shell(host, [configured, host.text("SHELL")], accepts, &["bash", "sh"])
}

/// `layers` are in OpenCode's order. Without `is_usable`, the variable is left alone.
pub fn apply(
    host: &Host<'_>,
    layers: &[Layer],
    is_second: bool,
    is_usable: bool,
    setup: &mut Setup,
) {
    let mut overlay = json!({});
    let configured = layers.iter().rev().find_map(|layer| {
        let shell = layer.config["shell"].as_str()?;
        // The shell is mounted, so a box must not choose its path.
        let is_there = layer.is_own || shell.starts_with("/usr/") || shell.starts_with("/bin/");
        Some(
            if is_there && !shell.contains("..") { shell } else { name_of(shell.as_ref()) }
                .to_owned(),
        )
    });
    if let Some(shim) = choose_shell(host, configured, setup) {
        overlay["shell"] = shim.to_string_lossy().into();
        setup.overrides.insert("SHELL".into(), shim.into());
    }

    let mut servers: Vec<(Vec<&str>, Value)> = Vec::new();
    for (path, entry) in layers.iter().flat_map(|layer| servers_in(&layer.config)) {
        match servers.iter_mut().find(|(known, _)| known.last() == path.last()) {
            Some((_, known)) if !is_second => files::merge(known, entry),
            // Version 2 takes an entry whole, and passes over a part of one.
            Some(known) if entry.get("type").is_some() => *known = (path, entry.clone()),
            Some(_) => {}
            None => servers.push((path, entry.clone())),
        }
    }
    for (path, mut entry) in servers {
        let Some(server) = Server::read(path.last().unwrap_or(&""), &entry) else { continue };
        if !is_usable {
            setup.catch_on_path(&server);
        } else if server.url.is_none() {
            if !is_second {
                entry = json!({"type": "local"});
            }
            entry["command"] = json!(server.through_stand_in(host));
            files::set(&mut overlay, &path, entry);
        }
        setup.servers.push(server);
    }

    if is_usable {
        setup.overrides.insert(VARIABLE.into(), overlay.to_string().into());
    } else {
        // A `shell` in any config file beats `SHELL`.
        setup.hook_shells(host);
    }
}

/// Adds an item to a list in the overlay or, where that is off, in a config file of the run's.
/// False if the user has taken both variables.
pub fn push(host: &Host<'_>, setup: &mut Setup, key: &str, item: &str) -> bool {
    const FILE: &str = "opencode.json";
    let with_item = |text: &[u8]| {
        let mut config = parse_settings(text).unwrap_or_default();
        config[key] = files::strings(&config[key]).chain([item]).collect();
        config.to_string()
    };
    if let Some(overlay) = setup.overrides.get_mut(VARIABLE) {
        *overlay = with_item(overlay.as_encoded_bytes()).into();
    } else if let Some((_, text)) = setup.run_files.iter_mut().find(|(path, _)| path == FILE) {
        *text = with_item(text.as_bytes());
    } else if host.text("OPENCODE_CONFIG").is_none() {
        setup.run_files.push((FILE.into(), with_item(b"")));
        setup.overrides.insert("OPENCODE_CONFIG".into(), host.place.folder.0.join(FILE).into());
    } else {
        return false;
    }
    true
}

/// Version 2 adds loopback to `NO_PROXY` as it starts, which with no box would take a local model
/// past the recorder. A plugin puts the run's own list back, whatever config names that model.
pub fn keep_loopback_proxied(host: &Host<'_>, setup: &mut Setup) {
    let Some((_, list)) = host.place.network.iter().find(|(name, _)| *name == "NO_PROXY") else {
        return;
    };
    if !push(host, setup, "plugins", &host.place.folder.0.join("plugin").to_string_lossy()) {
        return setup.warnings.push(format!(
            "with no box, a model on loopback is not recorded while both `OPENCODE_CONFIG` and the overlay are taken; unset it or `{VARIABLE}`"
        ));
    }
    let restore = format!("process.env.NO_PROXY = process.env.no_proxy = {}", json!(list));
    let plugin = format!("export default {{ id: \"runpen\", async setup() {{ {restore} }} }}\n");
    setup.run_files.push(("plugin/index.js".into(), plugin));
}
