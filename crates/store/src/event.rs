//! What a run's log can say. These types are the stored format: add to them, never rename.
//! A `serde(rename)` is the name on disk, kept so that old records open.

use std::sync::Arc;
use std::{fmt, io};

use runpen_dialect::Dialect;
use runpen_files::OsText;
use serde::{Deserialize, Serialize};

use crate::bodies::Body;
use crate::gap::Gap;
use crate::hash::Hash;
use crate::host_setup::Obstacle;
use crate::launch::StoredLaunch;
use crate::resource_limit::ResourceLimit;
use crate::write_journal::{Uncovered, WriteJournal};

/// HTTP headers, in their order.
pub type Headers = Vec<(String, OsText)>;

/// One line of a run's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Microseconds since the run began. Order is by place in the log, not by this.
    pub at_us: u64,
    pub event: Event,
}

impl Record {
    pub(crate) fn to_line(&self) -> io::Result<Vec<u8>> {
        let mut line = serde_json::to_vec(self)?;
        line.push(b'\n');
        Ok(line)
    }

    pub(crate) fn from_line(line: &[u8]) -> Option<Self> {
        serde_json::from_str(str::from_utf8(line).ok()?).ok()
    }
}

/// Something that happened in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Start(Box<StoredLaunch>),
    Checkpoint(Checkpoint),
    WriteJournal(WriteJournal),
    /// The box has changed these paths of one covered root, as the next checkpoint will show.
    Writes {
        root: usize,
        /// `None` if the agent's own processes did.
        command: Option<u32>,
        paths: Vec<OsText>,
    },
    /// The box has changed something at or below this path, which no checkpoint covers.
    UncoveredWrite {
        root: usize,
        path: OsText,
        content: Uncovered,
        /// `None` if the agent's own processes did.
        command: Option<u32>,
    },
    /// A timeline shares it, since a long run has many.
    Request(Arc<Request>),
    Response(Response),
    #[serde(rename = "catalogue")]
    AuxResponse(AuxResponse),
    #[serde(rename = "visit")]
    NetworkRequest(Box<NetworkRequest>),
    Command(Command),
    /// A piece of a command's output.
    Output {
        command: u32,
        stream: Stream,
        body: Body,
    },
    CommandEnd {
        command: u32,
        exit: Exit,
        /// Where the command's shell was at the end, if that is known.
        cwd: Option<OsText>,
        /// What runpen told the model of the command.
        note: Option<String>,
        /// The directory of a `cd` that the command shows to have been lost.
        lost: Option<OsText>,
        /// The limit that killed or starved a process of the command.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        limit: Option<ResourceLimit>,
    },
    /// This limit has killed or starved a process in the box, be it a command's or the agent's.
    LimitReached(ResourceLimit),
    /// The box started with this limit in force.
    LimitSet(ResourceLimit),
    /// The box has stood in the way of something that works on the host.
    Obstacle(Obstacle),
    /// The lines about obstacles that end the note of this command's [`Event::CommandEnd`].
    ObstacleNote {
        command: u32,
        text: String,
    },
    /// This name was found to lead to the host, and so led to the box itself.
    OwnName {
        host: String,
    },
    /// The user's shell from this step on, as JSON.
    Shell {
        step: u32,
        #[serde(rename = "kit")]
        snapshot: Hash,
    },
    /// An MCP server on standard input and output was started.
    Server {
        server: u32,
        name: String,
    },
    /// One line between the agent and an MCP server.
    Rpc {
        server: u32,
        from_server: bool,
        body: Body,
    },
    /// Bytes that the agent took from a pipe or a file on its standard input.
    Stdin {
        body: Body,
    },
    /// Keystrokes that the agent received.
    #[serde(rename = "keys")]
    Keystrokes {
        body: Body,
    },
    /// Words on the screen when the first keystroke came.
    Screen {
        words: Vec<String>,
    },
    /// The terminal got a new size.
    Resize {
        rows: u16,
        columns: u16,
    },
    /// Something that a fork's translation left out.
    Lost {
        what: String,
    },
    /// The cap that this option sets has stopped the run's model calls.
    Limit {
        option: String,
        /// Why a call could not be counted toward the cap, if that is what stopped the run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        problem: Option<String>,
    },
    /// The agent had not ended by itself at a cap, and was sent SIGTERM.
    Terminated,
    /// The user's check of a fork's result, with the end of its output.
    Check {
        command: String,
        exit: Exit,
        output: Body,
    },
    /// A checkpoint masked an API key in this content. In any other, a placeholder is the file's own text.
    KeyMasked {
        content: Hash,
    },
    /// Another box could write the roots while checkpoint 0 was taken, so that may hold its changes.
    OtherBoxAtStart,
    /// Something that was not captured.
    Gap(Gap),
    End {
        exit: Exit,
    },
}

/// The state of the files at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub moment: Moment,
    /// One tree for each root that is writable, in the launch's order.
    pub trees: Vec<Hash>,
}

/// When a checkpoint was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    /// When this step's request was sent; step 0 is before the agent could write.
    Step(u32),
    /// Left out if the checkpoint before it has only just been taken.
    BeforeCommand,
    /// After the command with this number.
    AfterCommand(u32),
    /// The write journal asked for it, to keep the box's change to a file apart from somebody else's.
    BetweenWrites,
    End,
}

/// A request to a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// The exchange's number: from 1, in order of arrival.
    pub exchange: u32,
    /// `None` on a side thread. A retry has the step of the request that it repeats.
    pub step: Option<u32>,
    pub thread: String,
    pub dialect: Dialect,
    /// In a fork, the dialect that the request was translated into for `url`. The bodies are the agent's.
    pub sent_as: Option<Dialect>,
    pub url: String,
    pub headers: Headers,
    pub body: Body,
    /// This field and the next two spare a reader from parsing every request.
    pub model: Option<String>,
    pub prompt: Option<String>,
    /// The tool calls that the request reports as failed: each one's id, and the start of its result.
    pub failed_calls: Vec<(String, String)>,
    /// In a replay, the recorded exchange that answered this one.
    pub answered_by: Option<u32>,
}

impl Request {
    /// A `prompt` of this length may have been cut. The request's body has it whole.
    pub const MAX_PROMPT_CHARS: usize = 4000;
}

/// A model's response to the [`Request`] of the same exchange.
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
    /// Goes with [`Ending::Unreachable`], but older records lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unreachable_cause: Option<UnreachableCause>,
}

/// How a response ended.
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

/// Why a provider was not reached. The tag is `kind`, whose word an export never redacts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum UnreachableCause {
    /// The run's network policy forbids this `HOST:PORT`.
    Refused { address: String },
    /// The policy forbids the host, which may be link-local or a metadata service.
    LinkLocal,
    /// The request was for a recorded gateway, and the user's settings had none.
    NoGateway,
    /// The host could not get the user's credential for a cloud.
    NoCredential,
    /// The host does not trust the certificate of the provider, or of the user's proxy.
    UntrustedCertificate,
    /// Any other failure, such as a name that does not resolve or a timeout.
    Network,
}

impl UnreachableCause {
    /// Migrates a record of version 0.1.0, which stored only its `message`. That version's wording is
    /// fixed, so it serves as a stored format here.
    pub fn of_first_release(message: &str) -> Self {
        if message.contains("--allow-host") {
            Self::Refused { address: message.split(' ').next().unwrap_or_default().into() }
        } else if message.contains("certificate") {
            Self::UntrustedCertificate
        } else {
            Self::Network
        }
    }
}

/// A reply that is no model's but shapes the agent's requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuxResponse {
    pub method: String,
    /// The URL, with no query.
    pub url: String,
    pub status: u16,
    pub content_type: Option<String>,
    pub content: Hash,
}

/// A request that is no model call and has no [`AuxResponse`], or a tunnel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NetworkRequest {
    /// Whether a command made the request, and not the agent.
    pub by_command: bool,
    pub method: String,
    pub host: String,
    pub port: u16,
    pub status: u16,
    pub bytes: u64,
    /// Why runpen did not pass the request on.
    pub problem: Option<String>,
    pub refused: bool,
    /// Whether a refused host may be link-local or a metadata service. Older records never say so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub link_local: bool,
    /// If the request was JSON-RPC, as to an MCP server: the method, and the tool that it called.
    pub rpc: Option<(String, Option<String>)>,
}

/// A shell command has started.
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

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub const SUCCESS: Self = Self::Code(0);

    /// The status as a shell reports it.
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
