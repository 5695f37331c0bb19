//! [`Profile`]: the facts about an agent that are plain data.

use crate::forking::Forking;
use crate::normalise::{COMMON_NORMALISERS, Normaliser};

/// The constant facts about one agent. What takes code is in the supertraits of [`crate::Agent`].
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    // Identity.
    /// The agent's name in commands and in the store. A known agent's program has this name too.
    pub name: &'static str,
    pub kind: AgentKind,
    /// Other names under which the agent's program is installed.
    pub other_programs: &'static [&'static str],
    /// A shell command that installs the agent.
    pub install_command: Option<&'static str>,
    /// The text of the TOML profile that all this was read from, which a run stores.
    pub toml: Option<&'static str>,

    // Files.
    /// Files and folders in a project, relative to its root, that can make the agent run code.
    pub project_settings: &'static [&'static str],
    /// Patterns of the files that the agent keeps in a project for itself. No checkpoint has them.
    pub project_state: &'static [&'static str],
    /// Absolute paths in `/etc` with an administrator's rules for the agent. They hold in any box,
    /// whoever starts the agent there.
    pub system_settings: &'static [&'static str],
    /// The user's own files that the agent obeys, which no box may change through a link.
    pub user_settings: UserSettings,

    // Environment variables.
    /// Variables by which a shell can tell that it runs under this agent.
    pub marker_variables: &'static [&'static str],
    /// The variable that tells a command which of the agent's sessions started it.
    pub session_id_variable: Option<&'static str>,
    /// Variables that name a file of trusted certificates, and that only this agent reads.
    pub certificate_variables: &'static [&'static str],

    // Arguments and tools.
    /// Arguments that let the agent run a command when its permission prompts are on and nobody is
    /// there to answer them.
    pub approving_args: &'static [&'static str],
    /// How to start the agent for a fork; `None` if a fork starts it just as the recording did.
    pub forking: Option<Forking>,
    /// The shell tool's parameter for the directory, if the agent forgets a `cd` after each call.
    pub directory_parameter: Option<&'static str>,

    // Network traffic.
    /// Hosts that serve the agent's login pages.
    pub login_hosts: &'static [&'static str],
    /// What the agent must reach besides the providers that its keys and logins are for.
    pub needed_urls: &'static [&'static str],
    /// URLs whose responses shape the agent's model requests, so that a replay needs them.
    pub auxiliary_urls: &'static [UrlPattern],
    /// The HTTP status that makes the agent give up at once and show the response's message.
    pub stop_status: u16,
    /// What differs between two faithful runs of this agent, beyond what does for every agent.
    pub normalisers: &'static [Normaliser],
}

/// Where an agent finds the user's settings. Each path is written as a shell would take it.
#[derive(Clone, Copy, Debug)]
pub struct UserSettings {
    pub folders: &'static [&'static str],
    /// The settings, hooks, skills and instructions in each of the `folders`.
    pub entries: &'static [&'static str],
    /// Settings outside those folders.
    pub other_paths: &'static [&'static str],
    /// The files from which runpen takes a key helper, to run it on the host.
    pub key_helper_files: &'static [&'static str],
    /// Files of the agent's own state, in which only `mcpServers` names programs.
    pub state_files: &'static [&'static str],
}

impl UserSettings {
    pub const NONE: Self = Self {
        folders: &[],
        entries: &[],
        other_paths: &[],
        key_helper_files: &[],
        state_files: &[],
    };
}

/// What a run's "agent" really is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentKind {
    /// A coding agent whose ways are known, and which has a command of its own.
    Known,
    /// A coding agent that a TOML profile describes.
    Profiled,
    /// Any program, under `runpen exec`.
    Program,
    /// The user at their own shell, under `runpen shell`.
    UserShell,
    /// Whatever connects to the proxy of `runpen attach`.
    Attached,
}

/// A test of a request's host and path.
#[derive(Clone, Copy, Debug)]
pub enum UrlPattern {
    PathContains(&'static str),
    PathEndsWith(&'static str),
    OnHost { host: &'static str, path_ends_with: &'static str },
    UnderHost { host: &'static str, path_contains: &'static str },
}

impl Profile {
    /// A profile with nothing peculiar in it, for others to start from.
    pub const fn new(name: &'static str, kind: AgentKind) -> Self {
        Self {
            name,
            kind,
            other_programs: &[],
            install_command: None,
            toml: None,
            project_settings: &[],
            project_state: &[],
            system_settings: &[],
            user_settings: UserSettings::NONE,
            marker_variables: &[],
            session_id_variable: None,
            certificate_variables: &[],
            approving_args: &[],
            forking: None,
            directory_parameter: None,
            login_hosts: &[],
            needed_urls: &[],
            auxiliary_urls: &[],
            stop_status: 400,
            normalisers: &[],
        }
    }

    /// Whether one of [`Self::auxiliary_urls`] matches.
    pub fn is_auxiliary_url(&self, host: &str, path: &str) -> bool {
        self.auxiliary_urls.iter().any(|pattern| pattern.matches(host, path))
    }

    /// The normalisers of every agent, followed by this agent's own.
    pub fn all_normalisers(&self) -> Vec<Normaliser> {
        [COMMON_NORMALISERS, self.normalisers].concat()
    }
}

impl UrlPattern {
    fn matches(self, request_host: &str, path: &str) -> bool {
        match self {
            Self::PathContains(part) => path.contains(part),
            Self::PathEndsWith(ending) => path.ends_with(ending),
            Self::OnHost { host, path_ends_with } => {
                request_host == host && path.ends_with(path_ends_with)
            }
            Self::UnderHost { host, path_contains } => {
                request_host == host && path.contains(path_contains)
            }
        }
    }
}
