//! The project's `.env`, for commands and MCP servers.
//!
//! Invariant: the agent can write that file, so it never reaches the agent's own login or provider,
//! runpen's own variables, or the host's. Its values are read from the project's files at each
//! start, so they are in no launch, and a replay has those of checkpoint 0.

use std::collections::BTreeSet;
use std::path::Path;

use runpen_agents::{Agent, AgentKind, is_provider_variable};
use runpen_files::{Dir, OsText, parse_dotenv};
use runpen_guest::protocol::EnvSwap;
use runpen_host::Reporter;

use crate::launch::state::Launch;
use crate::network::variables::is_reserved_variable;

const MAX_FILE_LEN: u64 = 1 << 20;
/// The kernel takes no longer variable.
const MAX_VALUE_LEN: usize = 100 << 10;
const PROTECTED: [&str; 10] = [
    "PATH",
    "SHELL",
    "PWD",
    "USER",
    "BASH_ENV",
    "ENV",
    "ZDOTDIR",
    "SSH_AUTH_SOCK",
    "NO_PROXY",
    "ALL_PROXY",
];
const ONLY_EXAMPLES: [&str; 6] = ["example", "sample", "template", "dist", "defaults", "bak"];

#[derive(Clone, Default)]
pub struct ProjectEnv {
    pub variables: Vec<(String, OsText)>,
}

impl ProjectEnv {
    /// `files` is where the project's files are.
    pub fn read(launch: &Launch, files: &Path, reporter: &dyn Reporter) -> Self {
        let Some((given, dir)) = launch.env.dot_env_except.as_ref().zip(Dir::open(files).ok())
        else {
            return Self::default();
        };
        let read = |name: &str| parse_dotenv(&dir.read(name, MAX_FILE_LEN).unwrap_or_default());
        // A link that leads out of the project may be the agent's, to a file that the box cannot read.
        let target = dir.link_target(".env").ok();
        let name = target
            .as_ref()
            .and_then(|it| it.to_str())
            .map_or(".env", |it| it.trim_start_matches("./"));
        if target.is_some() && dir.file(name).is_err() {
            let warning = "the project's `.env` is a link to no plain file in the project, so it is not read; `-e` and your global `.env` also set variables";
            reporter.warn(warning);
            return Self::default();
        }
        let mut main = read(name);
        if main == Default::default() {
            return Self::default();
        }
        // An app's own loader never replaces a variable, so one from `.env` would beat `.env.test`.
        let names = dir.names().unwrap_or_default();
        let is_sibling = |other: &&str| {
            *other != name
                && other.starts_with(".env.")
                && !ONLY_EXAMPLES.iter().any(|it| other.ends_with(it))
        };
        let siblings = names.iter().filter_map(|it| it.to_str()).filter(is_sibling);
        let elsewhere: BTreeSet<_> =
            siblings.flat_map(|it| read(it).variables).map(|(name, _)| name).collect();
        main.variables.retain(|(name, _)| !given.contains(name) && !elsewhere.contains(name));
        let is_refused = |(name, value): &(String, String)| {
            is_reserved_variable(name)
                || name.starts_with("RUNPEN_")
                || PROTECTED.contains(&&*name.to_ascii_uppercase())
                || value.len() > MAX_VALUE_LEN
        };
        let (refused, passed): (Vec<_>, Vec<_>) = main.variables.into_iter().partition(is_refused);
        let refused: Vec<_> = refused.into_iter().map(|(name, _)| name).collect();
        if !main.bad_lines.is_empty() {
            let lines: Vec<_> = main.bad_lines.iter().take(8).map(usize::to_string).collect();
            reporter.warn(&format!(
                "line {} of the project's `.env` is not `NAME=VALUE` with its quotes closed, so it is passed over",
                lines.join(", ")
            ));
        }
        if !refused.is_empty() {
            reporter.warn(&format!("the project's `.env` cannot set {}", refused.join(", ")));
        }
        Self { variables: passed.into_iter().map(|(name, value)| (name, value.into())).collect() }
    }

    /// What is no agent gets them itself, apart from those that would choose a provider for it.
    pub fn for_program(&self, agent: &dyn Agent) -> impl Iterator<Item = (String, OsText)> {
        let is_given = |(name, _): &&(String, OsText)| {
            agent.kind() == AgentKind::UserShell
                || agent.kind() == AgentKind::Program && !is_provider_variable(name)
        };
        self.variables.iter().filter(is_given).cloned().collect::<Vec<_>>().into_iter()
    }

    pub fn swaps(&self, launch: &Launch) -> impl Iterator<Item = EnvSwap> {
        self.variables.iter().map(|(name, value)| EnvSwap {
            name: name.clone(),
            from: launch.env.agent.get(name).cloned().unwrap_or_default(),
            to: Some(value.clone()),
            even_if_unset: true,
        })
    }
}
