//! The messages on the channel's streams. [`send`] and [`receive`] frame them.
//!
//! Both ends are the same binary, so there is no version. The host trusts none of what it receives.

use std::net::SocketAddr;

use runpen_files::OsText;
use serde::{Deserialize, Serialize};

pub use crate::framing::{receive, receive_blocking, send, send_blocking};

/// How much of a command's output is kept, for each stream.
pub const MAX_OUTPUT_LEN: u64 = 16 << 20;

/// The first message on every stream that the box opens.
#[derive(Debug, Serialize, Deserialize)]
pub enum Purpose {
    /// Carries [`ToHelper`] and [`FromHelper`].
    Control,
    /// Carries the bytes of a connection to this one of [`Program::listeners`].
    Connection(usize),
    /// Carries [`FromShim`], and [`ToShim`] or [`ToMcpShim`].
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
    /// Adds a listener with this number. The answer is an `Option<String>`: the reason for a failure.
    Listen(usize, SocketAddr),
    /// The answer is whether one of these addresses in the box took a connection. If so, the stream
    /// carries it from then on.
    Dial(Vec<SocketAddr>),
    /// The answer is the box's [`Sockets`].
    Sockets(Freshness),
    /// The answer is a `Vec<bool>`: whether the box has each of these paths.
    HasPaths(Vec<OsText>),
}

/// How new a list of sockets must be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Freshness {
    Exact,
    /// The last list will do, unless the number of sockets has changed.
    Likely,
}

/// The state of TCP in the box.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sockets {
    /// The ports at which something answers on the box's loopback.
    pub listening: Vec<u16>,
    /// How many connections have been refused since the box started.
    pub failed_connections: u64,
}

/// The number, among [`Relayed::streams`], of the stream for a terminal's keystrokes and screen.
pub const TERMINAL: usize = 3;

/// What a container's helper must do in place of the host.
#[derive(Debug, Serialize, Deserialize)]
pub struct Relayed {
    /// The stream for each of standard input, output and error: the descriptor's own number, that of
    /// an earlier descriptor whose file it shares, or [`TERMINAL`]. `None` is `/dev/null`.
    pub streams: [Option<usize>; 3],
    /// The terminal's rows and columns.
    pub size: (u16, u16),
    /// The host's terminal is not raw, and so ends the lines itself.
    pub is_cooked: bool,
    /// Symlinks to make, each with its target.
    pub links: Vec<(OsText, OsText)>,
    /// At the end, what root has made in these folders goes to this user and group.
    pub give_back: Option<(Vec<OsText>, u32, u32)>,
}

/// The program that the helper starts, and what must be ready before then.
#[derive(Debug, Serialize, Deserialize)]
pub struct Program {
    pub path: OsText,
    pub args: Vec<OsText>,
    pub env: Vec<(String, OsText)>,
    pub cwd: OsText,
    /// Addresses that are bound before the program starts.
    pub listeners: Vec<SocketAddr>,
    /// The run's folder.
    pub folder: OsText,
    /// A script for `sh`, which has ended before the program starts. `$0` is the program.
    pub prelude: Option<String>,
    /// The box has a memory limit, at which the kernel is to kill the program before the helper.
    pub has_memory_limit: bool,
    /// The helper installs the write journal's filter, and hands it to the host.
    pub has_write_journal: bool,
    /// The helper waits until the host has given the box's loopback the host's own addresses.
    pub gets_addresses: bool,
    /// Set only for a container.
    pub relayed: Option<Relayed>,
}

/// What the host sends on the control stream.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToHelper {
    Start(Box<Program>),
    /// The rows and columns of a relayed terminal.
    Resize((u16, u16)),
    /// A signal for the program alone, as `kill` sends it.
    Signal(i32),
    /// A signal for the program's process group, as a terminal sends it.
    SignalGroup(i32),
}

/// What the helper sends on the control stream.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromHelper {
    Started,
    /// The program could not be started, for this reason.
    Failed(String),
    /// A signal has stopped the program, which may yet continue.
    Stopped,
    Exited(Exit),
    /// One of [`Program::listeners`] could not be bound, so the program was not started. The text is
    /// a whole message, which names the address.
    CannotListen(String),
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

/// A shim has been started, and asks how to run its shell.
#[derive(Debug, Serialize, Deserialize)]
pub struct ShellCall {
    pub shell: String,
    pub args: Vec<OsText>,
    /// The directory in which the shim was started.
    pub cwd: WorkingDir,
    /// The shell is only the interpreter of a program that is starting: the agent itself, or a
    /// part of a launcher such as pyenv's.
    pub is_launcher: bool,
    pub reached: Reached,
    /// The names of the variables that have a value.
    pub variables: Vec<String>,
    /// Standard output and error are one file.
    pub merged: bool,
    /// Where standard output and error go.
    pub outputs: [Sink; 2],
}

/// How a program came to start the shim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reached {
    /// Through PATH, `SHELL` or a setting, which lead to the run's folder.
    ByShim,
    /// By the path of one of the system's shells, which the shim covers.
    ByPath,
}

/// A shell's working directory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkingDir {
    pub path: OsText,
    /// The top of the git work tree that the directory is in.
    pub repository: Option<OsText>,
}

/// What a command gets of the user's shell.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ShellInjection {
    /// Arguments to use in place of the shell's own.
    pub args: Option<Vec<OsText>>,
    /// Each variable's name, its value, and whether that replaces a value which is already there.
    pub variables: Vec<(String, OsText, bool)>,
    /// Folders to add to the end of PATH, where they are missing.
    pub path: Vec<OsText>,
    /// Code for the shell to read when it evaluates [`crate::ENTER`].
    pub prelude: Option<OsText>,
    /// The variable, and its value, that has the shell evaluate [`crate::ENTER`] as it starts.
    pub hook: Option<(String, OsText)>,
    /// Paths to look for after the command. If this is set, the shim stays to report the
    /// [`CommandEnd`] even of a command that is not recorded.
    pub probes: Option<Vec<OsText>>,
    /// The box has a memory limit, at which the kernel is to kill the command before the agent.
    pub has_memory_limit: bool,
    /// The command's number, with which its processes are marked for the write journal.
    pub mark: Option<u32>,
}

/// What a shim reports when its shell has ended.
#[derive(Debug, Serialize, Deserialize)]
pub struct CommandEnd {
    pub exit: Exit,
    /// Where the shell last changed to, if it did.
    pub cwd: Option<WorkingDir>,
    /// Whether each of [`ShellInjection::probes`] exists.
    pub probes_found: Vec<bool>,
}

impl CommandEnd {
    pub fn has_failed(&self) -> bool {
        self.exit != Exit::Code(0)
    }
}

/// From an agent's pre-tool hook: the directory that the model gave for a command.
#[derive(Debug, Serialize, Deserialize)]
pub struct WorkdirCall {
    /// The directory, as the model wrote it.
    pub given: String,
    /// Where a relative directory starts.
    pub base: OsText,
    /// The directory's real path, if it exists.
    pub found: Option<OsText>,
    /// Whether the directory would exist if a shell expanded its first part to the home.
    pub is_there_in_home: bool,
}

/// An MCP shim has been started, and asks what to do.
#[derive(Debug, Serialize, Deserialize)]
pub struct McpShimCall {
    /// The server's name, if the agent's settings gave one.
    pub name: Option<String>,
    /// The program and its arguments.
    pub words: Vec<OsText>,
    /// Whether the command line came as one word, for a shell.
    pub is_script: bool,
    /// The names of the variables that have a value.
    pub variables: Vec<String>,
}

/// Where a command's standard output or error goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sink {
    /// The shim reports what is written there, or the output is thrown away.
    Seen,
    /// The run's own terminal, which the host sees.
    RunTerminal,
    /// Somewhere that the shim cannot look without changing the command.
    Hidden,
}

/// What a shim, an MCP shim or a hook sends to the host.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromShim {
    Call(ShellCall),
    /// Output may also follow [`FromShim::Exited`], from jobs that the command left running.
    Output {
        is_stderr: bool,
        bytes: Vec<u8>,
    },
    Exited(CommandEnd),
    /// The answer is an `Option<String>`: why the directory will not do.
    Workdir(WorkdirCall),
    /// A page for the user's browser. The answer is whether the page is shown.
    Browse(String),
    McpShim(McpShimCall),
    /// Bytes between the agent and an MCP server.
    Rpc {
        from_server: bool,
        bytes: Vec<u8>,
    },
}

/// The host's answer to an [`McpShimCall`].
#[derive(Debug, Serialize, Deserialize)]
pub enum ToMcpShim {
    /// The call is for no MCP server: become the program.
    Pass,
    /// The call is for no MCP server, but is a script for this shell.
    Shell(OsText),
    /// A server that is not recorded.
    Quiet { env: Vec<EnvSwap> },
    /// A server whose messages are recorded.
    Record { env: Vec<EnvSwap> },
    /// From here on the stream is the server's own input and output.
    Replay,
}

/// What the host sends to a shell's shim.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToShim {
    /// The call is a part of the agent itself: become the shell.
    Pass,
    /// Run the shell in this role.
    Run { env: Vec<EnvSwap>, injection: Box<ShellInjection>, role: Role },
    /// The checkpoint is taken, so the agent may go on, once this line is added to the output.
    Done { note: Option<String> },
}

/// What a shell is run for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// The agent itself, which keeps its variables.
    Agent,
    /// The agent's own work, for which the model did not ask.
    Housekeeping,
    /// A command whose output is not reported.
    Unrecorded,
    /// A command whose output and end are reported.
    Recorded,
}

/// A variable to change for a command, unless the agent has given it a value of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EnvSwap {
    pub name: String,
    /// The value that the run gave the agent.
    pub from: OsText,
    /// The value for the command. `None` unsets the variable.
    pub to: Option<OsText>,
    /// Some agents clear the environment, and in a box there is no network without this variable.
    pub even_if_unset: bool,
}
