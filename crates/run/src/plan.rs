//! What a run is given.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use runpen_agents::Agent;
use runpen_proxy::HostRule;
use runpen_sandbox::GitFolders;
use runpen_snapshot::Patterns;
use runpen_store::Root;

/// The host, as runpen found it.
#[derive(Clone)]
pub struct Machine {
    pub env: BTreeMap<String, OsString>,
    pub home: PathBuf,
    /// The home whose agent settings are used: the user's, except in the demo.
    pub settings_home: PathBuf,
    /// runpen's own binary.
    pub binary: PathBuf,
    /// runpen's three folders, none of which a box may see.
    pub store: PathBuf,
    pub config: PathBuf,
    pub state: PathBuf,
}

impl Machine {
    pub fn search_path(&self) -> &OsStr {
        self.env.get("PATH").map_or(OsStr::new("/usr/local/bin:/usr/bin:/bin"), OsString::as_os_str)
    }

    pub fn own_folders(&self) -> [&PathBuf; 3] {
        [&self.store, &self.config, &self.state]
    }
}

/// One live run, resolved and checked. Every path is canonical.
pub struct Plan {
    pub agent: &'static dyn Agent,
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub cwd: PathBuf,
    pub project: PathBuf,
    /// Only if they are outside the project.
    pub git: Option<GitFolders>,
    pub added: Vec<Root>,
    pub variables: Vec<(String, OsString)>,
    pub allowed_hosts: Vec<HostRule>,
    pub patterns: Patterns,
    /// Whether the agent gets runpen's standard input and output, or none.
    pub is_attached: bool,
}
