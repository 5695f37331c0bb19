//! The coding agents whose ways are known: one folder apiece.
//!
//! To add an agent for which a TOML profile will not do, give it a folder here and a place in [`KNOWN`]. Each folder has:
//! - `profile.rs`: the agent's [`Profile`](crate::Profile), which is plain data;
//! - `mod.rs`: its implementation of [`Agent`] and of that trait's supertraits;
//! - `home.rs`: what of the user's settings goes with it into a box. Each file is copied, mounted
//!   read-only, kept in a persistent folder, or left out;
//! - `credentials.rs`: its API keys and logins, for which the box gets placeholders;
//! - `managed.rs`: an administrator's settings for it, in `/etc`;
//! - `servers.rs`: its MCP servers, and how the MCP shim gets in their way.

mod claude;
mod codex;
mod gemini;
mod opencode;

use std::path::Path;

pub(crate) use self::claude::{Claude, ENTRYPOINT_VARIABLE};
pub use self::opencode::catalogue_file;
use crate::agent::Agent;

/// The agents that have a command of their own, in the order in which a default is looked for.
pub static KNOWN: [&dyn Agent; 4] =
    [&claude::Claude, &codex::Codex, &opencode::OpenCode, &gemini::Gemini];

/// The known agent whose program has this name.
pub fn by_program(name: &str) -> Option<&'static dyn Agent> {
    KNOWN
        .into_iter()
        .find(|agent| agent.name() == name || agent.profile().other_programs.contains(&name))
}

/// What a box gets for `file`, which is among an agent's system settings and has these `bytes`.
/// `None` if the box does not get the file.
pub fn managed_file_for_box(file: &Path, bytes: Vec<u8>) -> Option<Vec<u8>> {
    let is_private_key = String::from_utf8_lossy(&bytes).lines().any(|line| {
        line.starts_with("-----BEGIN ") && line.trim_end().ends_with("PRIVATE KEY-----")
    });
    if is_private_key || file.starts_with(gemini::managed::POLICY_FOLDER) {
        return None;
    }
    let all = [claude::managed::SETTINGS, codex::managed::SETTINGS, opencode::managed::SETTINGS];
    Some(match all.iter().find(|settings| settings.has(file)) {
        Some(settings) => settings.for_box(file, bytes),
        None if is_key_file(file, &bytes) => return None,
        None => bytes,
    })
}

/// Whether a file beside the settings holds a key, as a backup of them or a file with one token does.
/// Rules and instructions must hold in the box, whatever is in them.
fn is_key_file(file: &Path, bytes: &[u8]) -> bool {
    const MIN_TOKEN_LEN: usize = 16;
    let ending = file.extension().and_then(|ending| ending.to_str());
    let text = bytes.trim_ascii();
    let is_token = text.len() >= MIN_TOKEN_LEN && text.iter().all(u8::is_ascii_graphic);
    !matches!(ending, Some("json" | "jsonc" | "toml" | "md" | "rules"))
        && (is_token || runpen_secrets::has_provider_key(bytes))
}

/// The known agent whose program is at `path`, as an editor names it to a wrapper.
pub fn by_path(path: &Path) -> Option<&'static dyn Agent> {
    // Claude Code's own installer names each program after its version.
    if path.parent()?.ends_with("claude/versions") || path.ends_with("claude-code/cli.js") {
        return Some(&Claude);
    }
    by_program(path.file_name()?.to_str()?.trim_end_matches(".exe"))
}

#[test]
fn the_box_has_its_own_of_each_agents_certificate_variables() {
    for name in KNOWN.iter().flat_map(|agent| agent.profile().certificate_variables) {
        assert!(crate::setup::is_network_variable(name), "{name}");
    }
}
