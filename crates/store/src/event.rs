//! What a run's log can say. These types are the stored format: add to them, never rename.

use std::collections::BTreeMap;
use std::fmt;

use runpen_dialect::Dialect;
use runpen_files::OsText;
use serde::{Deserialize, Serialize};

use crate::{Body, Hash};

pub type Headers = Vec<(String, OsText)>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Microseconds since the run began. Order is by place in the log, not by this.
    pub at_us: u64,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Start(Box<Launch>),
    Checkpoint(Checkpoint),
    Request(Box<Request>),
    Response(Response),
    Catalogue(Catalogue),
    Visit(Box<Visit>),
    Command(Command),
    Output {
        command: u32,
        stream: Stream,
        body: Body,
    },
    CommandEnd {
        command: u32,
        exit: Exit,
        /// Where its shell was at the end, if that is known.
        cwd: Option<OsText>,
        /// What runpen told the model of it.
        note: Option<String>,
        /// The directory of a `cd` that it shows to have been lost.
        lost: Option<OsText>,
    },
    /// The user's shell from this step on, as JSON.
    Shell {
        step: u32,
        kit: Hash,
    },
    /// An MCP server on standard input and output was started.
    Server {
        server: u32,
        name: String,
    },
    /// One line between the agent and such a server.
    Rpc {
        server: u32,
        from_server: bool,
        body: Body,
    },
    /// Bytes that the agent took from a pipe or a file on its standard input.
    Stdin {
        body: Body,
    },
    Keys {
        body: Body,
    },
    /// Words on the screen when the first key was typed.
    Screen {
        words: Vec<String>,
    },
    Resize {
        rows: u16,
        columns: u16,
    },
    /// Something that a fork's translation left out.
    Lost {
        what: String,
    },
    /// A fork was stopped by this option.
    Limit {
        option: String,
    },
    /// The user's check of a fork's result, with the end of its output.
    Check {
        command: String,
        exit: Exit,
        output: Body,
    },
    /// Something that was not captured.
    Gap(Gap),
    End {
        exit: Exit,
    },
}

/// All that is needed to start the agent again as it was started, but always in a box. It holds no
/// secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub agent: String,
    pub program: OsText,
    /// As the user gave them.
    pub args: Vec<OsText>,
    /// What the program was given: the user's arguments, and runpen's.
    pub full_args: Vec<OsText>,
    pub cwd: OsText,
    /// Where the agent starts a command that names no directory, if that is known.
    pub start: Option<OsText>,
    pub home: OsText,
    /// The project comes first.
    pub roots: Vec<Root>,
    /// Where in the [`RootKind::Git`] root the project's own HEAD and index are.
    pub own_git_folder: OsText,
    pub env: BTreeMap<String, OsText>,
    /// What the shim sets each of these back to for a command; `None` unsets it.
    pub command_env: BTreeMap<String, Option<OsText>>,
    /// The real shell behind each shim.
    pub shells: BTreeMap<String, OsText>,
    /// Which of them the agent uses, and whether its account record names that one's shim.
    pub agent_shell: Option<String>,
    pub shim_in_passwd: bool,
    /// What the user's rc adds to PATH, and its variables that say where tools are.
    pub rc_env: BTreeMap<String, OsText>,
    /// Files in the run's folder: each one's path there, and its text.
    pub run_files: Vec<(String, OsText)>,
    /// A script for `sh` that runs before the program.
    pub prelude: Option<String>,
    /// The MCP servers in the agent's settings.
    pub servers: Vec<KnownServer>,
    /// Those of their programs that have a stand-in on PATH.
    pub caught_on_path: Vec<String>,
    /// Programs that the user's settings name, and the files and folders that those need.
    pub programs: Vec<OsText>,
    pub packages: Vec<OsText>,
    /// Where a request goes that names no destination.
    pub gateway: Option<String>,
    pub switches: Switches,
    pub umask: u32,
    pub project_mode: u32,
    /// Whether runpen knew of a key or a login for the agent.
    pub has_credentials: bool,
    pub stdin: Stdin,
    /// Whether standard output and error were terminals.
    pub on_terminal: [bool; 2],
    /// Whether the agent showed its own screen and was typed into.
    pub interactive: bool,
    /// Origins on the host's loopback that the box reaches at the same address.
    pub loopback: Vec<Loopback>,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    /// The agent's home at the start.
    pub home_tree: Option<Hash>,
    /// Folders of the home that lasting state was mounted over, and what the run needed of them.
    pub state_trees: Vec<(OsText, Hash)>,
    /// Plugins, tools and certificates that are not stored: where each is on the host, and in the box.
    pub lent: Vec<(OsText, OsText)>,
    pub container: Option<StoredImage>,
    /// Lasting folders of the project's boxes: each one's name, and its path in the box.
    pub own_folders: Vec<(String, OsText)>,
    /// The variables that the project's `.env` must not set. `None` if it is not read.
    pub dot_env_except: Option<Vec<String>>,
    /// Where the box had the host's network, the port of the agent's door.
    pub open_door: Option<u16>,
    /// The run that this one went on from, on a private copy.
    pub parent: Option<String>,
    pub fork: Option<Fork>,
    /// It had `--net model`, which its forks keep.
    pub reaches_only_model: bool,
    /// Where it, or a run that it went on from, was imported from. All else here is then untrusted.
    pub imported: Option<Import>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Import {
    Bundle,
    OrcaReplay,
}

/// What is done to the requests of an agent that goes on from a step of its parent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fork {
    pub step: u32,
    pub dialect: Dialect,
    /// That step's request, with the user's new prompt.
    pub history: Hash,
    /// The prompt that the agent was started with, if that is none of the user's.
    pub marker: Option<String>,
    /// Where the parent's last command ended, unless that is where the agent starts.
    pub directory: Option<OsText>,
    /// In place of the one that the agent asks its own provider for.
    pub model: Option<String>,
    pub destination: Option<Destination>,
}

/// Another provider than the agent's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Destination {
    pub provider: String,
    /// Up to its version segment.
    pub url: String,
    pub dialect: Dialect,
    pub model: String,
    pub max_tokens: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredImage {
    pub engine: String,
    pub name: String,
    pub id: String,
}

/// The parts of a run that the user switched off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switches {
    pub no_box: bool,
    pub no_shell: bool,
    pub no_fs: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownServer {
    pub name: String,
    /// Empty for one that is reached over HTTP.
    pub command: Vec<String>,
    pub url: Option<String>,
}

impl Launch {
    /// The roots that the box can write and checkpoints cover, in the checkpoints' order.
    pub fn covered_roots(&self) -> impl Iterator<Item = &Root> {
        self.roots.iter().filter(|root| root.kind != RootKind::ReadOnly)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Root {
    pub path: OsText,
    pub kind: RootKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RootKind {
    Project,
    /// The git folder of a linked worktree or a submodule.
    Git,
    Added,
    /// Mounted, but neither writable nor checkpointed.
    ReadOnly,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stdin {
    #[default]
    Null,
    Stream,
    Terminal,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loopback {
    pub host: String,
    pub port: u16,
    /// Whether it is a provider, whose traffic is opened and recorded.
    pub provider: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub moment: Moment,
    /// One for each root that is writable, in the launch's order.
    pub trees: Vec<Hash>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    /// When this step's request was sent; step 0 is before the agent could write.
    Step(u32),
    /// Left out if the one before it is only just taken.
    BeforeCommand,
    AfterCommand(u32),
    End,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// From 1, in order of arrival.
    pub exchange: u32,
    /// `None` on a side thread. A retry has the step of the request that it repeats.
    pub step: Option<u32>,
    pub thread: String,
    pub dialect: Dialect,
    /// In a fork, the dialect that it was translated into for `url`. The bodies are the agent's.
    pub sent_as: Option<Dialect>,
    pub url: String,
    pub headers: Headers,
    pub body: Body,
    /// These three spare a reader from parsing every request.
    pub model: Option<String>,
    pub prompt: Option<String>,
    /// The tool calls that it reports as failed: each one's id, and the start of its result.
    pub failed_calls: Vec<(String, String)>,
    /// In a replay, the recorded exchange that answered this one.
    pub answered_by: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Response {
    pub exchange: u32,
    /// `None` if the client left before any reply.
    pub status: Option<u16>,
    pub headers: Headers,
    pub body: Body,
    /// False if the content-encoding could not be removed, so `body` is as it was sent.
    pub decoded: bool,
    /// A postcard list of pairs: microseconds since the chunk before (or the request), and bytes on the wire.
    pub chunks: Body,
    pub ending: Ending,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Complete,
    ClientLeft,
    /// The provider broke off.
    Broken(String),
    /// The provider was not reached, and the reply is runpen's own.
    Unreachable(String),
}

/// A reply that is no model's but shapes the agent's requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Catalogue {
    pub method: String,
    /// With no query.
    pub url: String,
    pub status: u16,
    pub content_type: Option<String>,
    pub content: Hash,
}

/// Any other request, or a tunnel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Visit {
    pub by_command: bool,
    pub method: String,
    pub host: String,
    pub port: u16,
    pub status: u16,
    pub bytes: u64,
    /// Why runpen did not pass it on.
    pub problem: Option<String>,
    pub refused: bool,
    /// If it was JSON-RPC, as to an MCP server: the method, and the tool that it called.
    pub rpc: Option<(String, Option<String>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub command: u32,
    pub step: u32,
    pub shell: String,
    pub text: OsText,
    pub cwd: OsText,
    /// Standard output and error were one file, so all output is under the first.
    pub merged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    /// As a shell reports it.
    pub fn code(self) -> i32 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => signal.saturating_add(128),
        }
    }

    pub fn signal(self) -> Option<i32> {
        match self {
            Self::Code(_) => None,
            Self::Signal(signal) => Some(signal),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit {code}"),
            Self::Signal(signal) => write!(f, "signal {signal}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub kind: String,
    pub message: String,
    pub hint: Option<String>,
}

impl Gap {
    /// The kind that says that git's history in the checkpoints lacks objects.
    pub const SCRUBBED_GIT: &str = "scrubbed_git";

    pub fn new(kind: &str, message: impl Into<String>) -> Self {
        Self { kind: kind.to_owned(), message: message.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}
