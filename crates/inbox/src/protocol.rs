//! The messages on the channel's streams. Each is a little-endian `u32` length, then postcard.
//!
//! Both ends are the same binary, so there is no version. The host trusts none of it.

use std::io::{self, Read, Write};
use std::net::SocketAddr;

use runpen_files::OsText;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Above the kernel's limit for a program's arguments and environment.
const MAX_MESSAGE_LEN: usize = 8 << 20;
/// How much of a command's output is kept, for each stream.
pub const MAX_OUTPUT_LEN: u64 = 16 << 20;

/// The first message on every stream that the box opens.
#[derive(Debug, Serialize, Deserialize)]
pub enum Purpose {
    /// Carries [`ToHelper`] and [`FromHelper`].
    Control,
    /// Carries the bytes of a connection to this one of [`Program::listeners`].
    Connection(usize),
    /// Carries [`FromShim`], and [`ToShim`] or [`ToStandIn`].
    Shell,
    /// Carries the bytes of a connection to the user's ssh-agent.
    SshAgent,
    /// Carries one of [`Relayed::streams`].
    Stdio(usize),
}

/// The first message on every stream that the host opens.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToBox {
    /// The stream carries a connection to this port of the box's loopback.
    Connect(u16),
    /// Adds a listener of this number. The answer is an `Option<String>`: why not.
    Listen(usize, SocketAddr),
}

/// The stream that carries a terminal's keys and screen.
pub const TERMINAL: usize = 3;

/// What a container's helper must do in place of the host.
#[derive(Debug, Serialize, Deserialize)]
pub struct Relayed {
    /// For standard input, output and error: its own number, an earlier one's, or [`TERMINAL`].
    pub streams: [Option<usize>; 3],
    pub size: (u16, u16),
    /// The host's terminal is not raw, and so ends the lines itself.
    pub is_cooked: bool,
    /// Each with its target.
    pub links: Vec<(OsText, OsText)>,
    /// At the end, what root has made in these folders goes to this user and group.
    pub give_back: Option<(Vec<OsText>, u32, u32)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Program {
    pub path: OsText,
    pub args: Vec<OsText>,
    pub env: Vec<(String, OsText)>,
    pub cwd: OsText,
    /// Bound before the program starts.
    pub listeners: Vec<SocketAddr>,
    /// The run's folder.
    pub folder: OsText,
    /// A script for `sh`, which has ended before the program starts. `$0` is the program.
    pub prelude: Option<String>,
    pub relayed: Option<Relayed>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToHelper {
    Start(Box<Program>),
    /// The rows and columns of a relayed terminal.
    Resize((u16, u16)),
    /// To the program alone, as `kill` sends it.
    Signal(i32),
    /// To the program's process group, as a terminal sends it.
    SignalGroup(i32),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromHelper {
    Started,
    Failed(String),
    Stopped,
    Exited(Exit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ShellCall {
    pub shell: String,
    pub args: Vec<OsText>,
    pub start: Folder,
    /// The shell is only the interpreter of a program that is starting: the agent itself, or a
    /// part of a launcher such as pyenv's.
    pub is_launcher: bool,
    /// Standard output and error are one file.
    pub merged: bool,
    pub outputs: [Sink; 2],
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Folder {
    pub path: OsText,
    /// The top of the git work tree that it is in.
    pub repository: Option<OsText>,
}

/// What a command gets of the user's shell.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Dressing {
    /// In place of the shell's own arguments.
    pub args: Option<Vec<OsText>>,
    /// Each with whether it replaces a value that is already there.
    pub variables: Vec<(String, OsText, bool)>,
    /// Folders to add to the end of PATH, where they are missing.
    pub path: Vec<OsText>,
    /// Code for the shell to read when it evaluates [`crate::ENTER`].
    pub prelude: Option<OsText>,
    /// The variable, and its value, that has the shell do so as it starts.
    pub hook: Option<(String, OsText)>,
    /// With these the shim stays, to tell of the [`Ending`] and which of them exist.
    pub probes: Option<Vec<OsText>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ending {
    pub exit: Exit,
    /// Where the shell last changed to, if it did.
    pub folder: Option<Folder>,
    pub found: Vec<bool>,
}

impl Ending {
    pub fn has_failed(&self) -> bool {
        self.exit != Exit::Code(0)
    }
}

/// From an agent's pre-tool hook: the directory that the model gave for a command.
#[derive(Debug, Serialize, Deserialize)]
pub struct WorkdirCall {
    pub given: String,
    /// Where a relative one starts.
    pub base: OsText,
    /// Its real path, if it is a folder.
    pub found: Option<OsText>,
    /// It would be one, if a shell expanded it.
    pub is_there_in_home: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StandInCall {
    /// The server's, if the agent's settings gave it.
    pub name: Option<String>,
    /// The program and its arguments.
    pub words: Vec<OsText>,
    /// They came as one word, for a shell.
    pub is_script: bool,
    /// The names of the variables that have a value.
    pub variables: Vec<String>,
}

/// Where a command's standard output or error goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sink {
    /// The shim reports what is written there, or it is thrown away.
    Seen,
    /// The run's own terminal, which the host sees.
    RunTerminal,
    /// Somewhere that the shim cannot look without changing the command.
    Hidden,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromShim {
    Call(ShellCall),
    /// Also after [`FromShim::Exited`], from jobs that the command left running.
    Output {
        is_stderr: bool,
        bytes: Vec<u8>,
    },
    Exited(Ending),
    /// The answer is an `Option<String>`: why the directory will not do.
    Workdir(WorkdirCall),
    /// A page for the user's browser. The answer is whether it is shown.
    Browse(String),
    StandIn(StandInCall),
    /// Bytes between the agent and an MCP server.
    Rpc {
        from_server: bool,
        bytes: Vec<u8>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToStandIn {
    /// No server: become the program.
    Pass,
    /// No server, but a script for this shell.
    Shell(OsText),
    /// A server that is not recorded.
    Quiet {
        env: Vec<Swap>,
    },
    Record {
        env: Vec<Swap>,
    },
    /// From here on the stream is the server's own input and output.
    Replay,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToShim {
    /// A part of the agent itself: become the shell.
    Pass,
    /// Run the shell, as one of these.
    Run { env: Vec<Swap>, dressing: Box<Dressing>, role: Role },
    /// The checkpoint is taken, so the agent may go on, once this line is added to the output.
    Done { note: Option<String> },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// The agent itself, which keeps its variables.
    Agent,
    Housekeeping,
    Unrecorded,
    Recorded,
}

/// A variable to change for a command, unless the agent has given it a value of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Swap {
    pub name: String,
    pub from: OsText,
    pub to: Option<OsText>,
    /// Some agents clear the environment, and in a box there is no network without this one.
    pub even_if_unset: bool,
}

fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let len = (bytes.len() - 4) as u32;
    bytes[..4].copy_from_slice(&len.to_le_bytes());
    Ok(bytes)
}

fn buffer_for(header: [u8; 4]) -> io::Result<Vec<u8>> {
    match u32::from_le_bytes(header) as usize {
        len @ ..=MAX_MESSAGE_LEN => Ok(vec![0; len]),
        _ => Err(io::Error::other("a message on the channel is too long")),
    }
}

pub async fn send(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    to.write_all(&encode(message)?).await
}

/// Not safe to cancel: half a message would be lost.
pub async fn receive<T: DeserializeOwned>(from: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let mut header = [0; 4];
    from.read_exact(&mut header).await?;
    let mut bytes = buffer_for(header)?;
    from.read_exact(&mut bytes).await?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

pub(crate) fn send_blocking(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    to.write_all(&encode(message)?)
}

pub(crate) fn receive_blocking<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    let mut header = [0; 4];
    from.read_exact(&mut header)?;
    let mut bytes = buffer_for(header)?;
    from.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
