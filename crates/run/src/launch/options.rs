//! What the user asks of a run, once their flags and settings have been resolved and checked.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runpen_agents::{Agent, Endpoint};
use runpen_checkpoint::Patterns;
use runpen_cost::{Caps, Pricing};
use runpen_proxy::{Gateway, HostRule, Reach};
use runpen_sandbox::{Backend, GitFolders, Image, Privilege, ResourceLimits};
use runpen_store::Root;
use runpen_timeline::Timeline;

use crate::network::port::Port;
use crate::network::secret_rule::SecretRule;

/// The options of a live run. Every path is canonical.
#[derive(Clone)]
pub struct LiveOptions {
    pub agent: &'static dyn Agent,
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub cwd: PathBuf,
    pub project: PathBuf,
    /// The project's git folders, if they are outside the project.
    pub git: Option<GitFolders>,
    /// The folders from `--add-dir`.
    pub added: Vec<Root>,
    pub host: HostOptions,
    /// What checkpoints include and exclude beyond the usual.
    pub patterns: Patterns,
    /// `None` for a run with no box.
    pub backend: Option<Arc<dyn Backend>>,
    pub privilege: Privilege,
    /// Empty if there is no box.
    pub resources: ResourceLimits,
    /// The user's patterns, as in `.gitignore`, for more files whose change is warned of.
    pub watch: Vec<String>,
    pub access: Access,
    pub spending: SpendingRules,
    /// The socket of the user's ssh-agent, if the box may use it.
    pub ssh_agent: Option<PathBuf>,
    /// The user's GitHub token is among the variables. The box gets its placeholder, also for git.
    pub has_github_token: bool,
    /// The variables that the project's `.env` must not set. `None` if that file is not read.
    pub dot_env_except: Option<Vec<String>>,
    /// `None` if the agent gets nothing of the user's shell.
    pub shell: Option<runpen_shell::Settings>,
    /// Whether the run goes into the store at all.
    pub is_recorded: bool,
    pub records_commands: bool,
    pub records_files: bool,
    pub has_write_journal: bool,
    pub output: Output,
    /// The name of the branch to work on. `None` for the project itself.
    pub branch: Option<String>,
    /// The conversation to go on with.
    pub continuation: Option<Continuation>,
}

/// What the user lets a box have of their machine, besides folders.
#[derive(Clone, Default)]
pub struct HostOptions {
    /// The single files from `--add-dir` that the box can write.
    pub writable_files: Vec<PathBuf>,
    /// The device files from `--device`, by the paths that the user knows them under.
    pub devices: Vec<PathBuf>,
    /// Whether the host's package caches and browsers lie under the box's own.
    pub lends_caches: bool,
    /// Whether the model is told of the box, and of what would let a failed command work.
    pub tells_model: bool,
}

/// The caps on a run that calls a real model, and the prices by which it is counted.
#[derive(Clone, Default)]
pub struct SpendingRules {
    pub caps: Caps,
    pub pricing: Pricing,
    /// A cap that the run shares with others.
    pub shared: Option<runpen_cost::SharedBudget>,
}

/// A recorded conversation that a live run goes on with.
#[derive(Clone)]
pub struct Continuation {
    /// The conversation's newest run.
    pub run: Arc<Timeline>,
    pub model: ModelChoice,
}

/// Which model goes on with a conversation.
#[derive(Clone)]
pub enum ModelChoice {
    /// The one that the agent asks for.
    Agents,
    /// The one `named`, as `NAME` or `PROVIDER/NAME`, or else the one that answered last.
    Runpens { named: Option<String>, providers: BTreeMap<String, Endpoint> },
}

/// The variables and the network that the user gives an agent which calls a real model.
#[derive(Clone, Default)]
pub struct Access {
    /// The names of those `variables` that a fork's own `-e` gave. A pod gets no others.
    pub named_variables: Vec<String>,
    /// From the user's global `.env`, `-e` and `--gh`.
    pub variables: Vec<(String, OsString)>,
    /// The secrets that stay outside, each with its hosts.
    pub secrets: Vec<SecretRule>,
    /// The names of the tools whose settings come along.
    pub carried_tools: Vec<&'static str>,
    pub net: Net,
    pub allowed_hosts: Vec<HostRule>,
    pub gateway: Option<Gateway>,
    /// The box's ports that the host offers.
    pub ports: Vec<Port>,
    /// Those of `ports` that only the settings name. If one is taken on the host, a free one will do.
    pub saved_ports: Vec<Port>,
}

impl Access {
    /// What a box with a loopback of its own may reach without it being named.
    pub(crate) fn reach(&self) -> Reach {
        match self.net {
            Net::Model => Reach::Nowhere,
            Net::Public | Net::Host => Reach::Public,
        }
    }
}

impl LiveOptions {
    /// A recorded run with no flag, and nothing of the user's shell.
    pub fn plain(
        agent: &'static dyn Agent,
        program: PathBuf,
        args: Vec<OsString>,
        project: &Path,
        backend: Option<Arc<dyn Backend>>,
    ) -> Self {
        Self {
            agent,
            program,
            args,
            cwd: project.into(),
            project: project.into(),
            git: None,
            added: Vec::new(),
            host: HostOptions::default(),
            patterns: Patterns::default(),
            backend,
            privilege: Privilege::User,
            resources: ResourceLimits::default(),
            watch: Vec::new(),
            access: Access::default(),
            spending: SpendingRules::default(),
            ssh_agent: None,
            has_github_token: false,
            dot_env_except: None,
            shell: None,
            is_recorded: true,
            records_commands: true,
            records_files: true,
            has_write_journal: true,
            output: Output::Inherited,
            branch: None,
            continuation: None,
        }
    }

    /// The image whose programs the agent gets in place of the host's.
    pub fn image(&self) -> Option<&Image> {
        self.backend.as_ref()?.image()
    }
}

/// What a box may reach without it being named.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Net {
    /// Any public address.
    #[default]
    Public,
    /// Only the hosts that the agent needs.
    Model,
    /// All that the host can reach.
    Host,
}

impl std::str::FromStr for Net {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde::Deserialize::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

/// Where a live agent's input and output are.
#[derive(Clone, PartialEq)]
pub enum Output {
    /// The agent gets runpen's own standard input and output.
    Inherited,
    /// Nobody is watching: the agent gets no input, writes to this file, and is stopped if it stalls.
    File(PathBuf),
}
