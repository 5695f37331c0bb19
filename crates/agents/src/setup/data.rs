//! [`AgentSetup`] and its parts, which are plain data.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;

use runpen_dialect::Dialect;
use runpen_secrets::Secret;

use crate::{CloudAccount, LoginSpec, McpServer};

/// How to start an agent, and what of the user's goes with it into a box.
#[derive(Default)]
pub struct AgentSetup {
    // Starting the agent.
    /// The agent's arguments: the user's, with runpen's added.
    pub args: Vec<OsString>,
    /// A script for `sh` to run in the box before the agent. Its `$0` is the agent's program.
    pub prelude: Option<String>,
    /// Whether the arguments may have the agent work in another folder than the current one.
    pub may_work_elsewhere: bool,
    /// Files for the run's folder: each one's path in that folder, and its text.
    pub run_files: Vec<(String, String)>,
    /// The user's own text for the setting that [`crate::Instructions::instruct`] takes over.
    pub own_instructions: Option<String>,

    // Environment variables.
    /// The user's variables for the agent, with placeholders for API keys.
    pub env: BTreeMap<String, OsString>,
    /// runpen's variables for the agent, which commands do not get.
    pub overrides: BTreeMap<String, OsString>,
    /// Proxy and certificate variables from the agent's settings, which the host must honour.
    pub network_env: BTreeMap<String, OsString>,

    // The box's home.
    /// Files that are copied into the home for this run.
    pub files: Vec<HomeFile>,
    /// Paths in the home where a new file is a setting, and not scratch.
    pub settings_paths: Vec<PathBuf>,
    /// Read-only mounts: each a path on the host, and one in the box.
    pub read_only: Vec<(PathBuf, PathBuf)>,
    pub persistent_dirs: Vec<PersistentDir>,
    /// The persistent folder in which the agent makes a database at its first start.
    pub database: Option<PathBuf>,

    // Credentials.
    /// API keys, which stay on the host while the box has their placeholders.
    pub keys: Vec<ProviderKey>,
    pub key_commands: Vec<KeyCommand>,
    pub logins: Vec<LoginSpec>,
    pub clouds: Vec<CloudAccount>,
    pub client_certificate: Option<ClientCertificateFiles>,
    /// Other secrets in the user's settings, each with its name. The agent needs them, but they are
    /// never stored.
    pub secrets: Vec<(String, Secret)>,

    // Providers and other URLs.
    /// URLs that the user's own settings name, which may be on a private address.
    pub base_urls: Vec<String>,
    /// The providers that have a name in the agent's settings, by that name.
    pub configured: BTreeMap<String, ConfiguredProvider>,
    /// URLs that the project's settings name. A box can write those settings, so these URLs are
    /// granted nothing.
    pub project_urls: Vec<String>,

    // The shell.
    /// The shell that the agent would have chosen.
    pub shell: Option<PathBuf>,
    /// Whether the agent looks for its shell on PATH.
    pub shims_on_path: bool,
    /// Whether the agent may start a shell by its path, so that the shim must cover the system's.
    pub covers_shells: bool,
    /// Whether the agent looks for its shell in the user's account record.
    pub shim_in_passwd: bool,

    // MCP servers.
    pub servers: Vec<McpServer>,
    /// The servers' programs that get an MCP shim on PATH.
    pub mcp_programs: BTreeSet<String>,
    /// The names of the servers that get no MCP shim.
    pub unrecorded_servers: Vec<String>,

    // What the user's servers, hooks and status line need in the box.
    /// Programs and scripts that the user's settings name.
    pub programs: Vec<PathBuf>,
    /// The packages that those programs belong to, and other paths that come in read-only.
    pub packages: Vec<PathBuf>,
    /// Other paths that the settings name, each with the notice to give unless it is in the box.
    pub missing_paths: Vec<(PathBuf, String)>,

    // Messages for the user.
    /// What the user should know if the run has a box.
    pub notices: Vec<String>,
    /// What the user should know with or without a box.
    pub warnings: Vec<String>,
}

/// A file for the box's home. Any of [`AgentSetup::keys`] in it is replaced on the way.
pub struct HomeFile {
    /// Relative to the box's home.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub mode: u32,
    /// The user's own copy, which need not exist.
    pub origin: PathBuf,
    pub write_back: WriteBack,
}

/// What becomes of a change that the box makes to a [`HomeFile`]: it is written to the user's copy,
/// or held back and reported, or dropped in silence as scratch.
#[derive(Clone, Debug, PartialEq)]
pub enum WriteBack {
    /// The file runs no code, so the user's copy gets any change.
    Whole,
    /// The top-level fields in the first list are written back, and those in the second are scratch.
    /// A change to any other field is held back.
    Fields(&'static [&'static str], &'static [&'static str]),
    /// The file is scratch, but a change at one of these JSON pointers is held back.
    Scratch(Vec<String>),
    /// Every change is held back.
    Never,
}

impl WriteBack {
    /// Every change is scratch.
    pub(crate) const DISCARD: Self = Self::Scratch(Vec::new());
}

/// A folder of the box's home that lasts from run to run of one project.
pub struct PersistentDir {
    /// Relative to the box's home.
    pub path: PathBuf,
    pub shared: Option<SharedEntries>,
    pub replay_needs: ReplayNeeds,
}

/// The part of a persistent folder that is kept in step with the agent run without runpen.
#[derive(Clone, Debug)]
pub struct SharedEntries {
    /// The user's own folder, on the host.
    pub folder: PathBuf,
    /// Names in that folder. One that ends in `*` is a prefix.
    pub entries: Vec<String>,
}

/// What a replay needs of a persistent folder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplayNeeds {
    Nothing,
    All,
    /// Each entry's subfolder of this name.
    Subfolder(&'static str),
    /// The folder holds downloaded tools, so its content at the time of the replay will do.
    TodaysCopy,
}

/// An API key, and the placeholder that the box has for it.
#[derive(Clone)]
pub struct ProviderKey {
    pub placeholder: String,
    pub real: Secret,
    /// Where the real key may be sent.
    pub urls: Vec<String>,
    /// The header that the user's settings send the key in.
    pub header: Option<String>,
}

/// A shell command from the user's own settings that prints an API key.
#[derive(Clone)]
pub struct KeyCommand {
    pub placeholder: String,
    pub command: String,
    /// The name of the setting that has the command.
    pub setting: &'static str,
    /// Where the printed key may be sent.
    pub urls: Vec<String>,
}

/// The PEM files of a certificate that the host shows to the user's providers.
#[derive(Clone)]
pub struct ClientCertificateFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub passphrase: Option<Secret>,
}

/// A provider in the agent's own settings.
#[derive(Clone, Default)]
pub struct ConfiguredProvider {
    pub url: String,
    pub dialect: Option<Dialect>,
    /// Whether the settings give the provider an API key, or name a variable for one.
    pub has_key: bool,
}
