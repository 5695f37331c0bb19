//! The coding agents whose ways are known: one folder apiece.
//!
//! To add an agent, give it a folder here and a place in [`KNOWN`]. Each folder has:
//! - `profile.rs`: the agent's [`Profile`](crate::Profile), which is plain data;
//! - `mod.rs`: its implementation of [`Agent`] and of that trait's supertraits;
//! - `home.rs`: what of the user's settings goes with it into a box. Each file is copied, mounted
//!   read-only, kept in a persistent folder, or left out;
//! - `credentials.rs`: its API keys and logins, for which the box gets placeholders;
//! - `servers.rs`: its MCP servers, and how the MCP shim gets in their way.

mod claude;
mod codex;
mod gemini;
mod opencode;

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
