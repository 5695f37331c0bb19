//! The helper as the host holds it: its process, and the sockets that lead to it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Command, Stdio};

use command_fds::{CommandFdExt, FdMapping};
use runpen_guest::protocol::Relayed;
use runpen_guest::{CHANNEL_FD, HANDOVER_FD, RunFolder, STDIO_FDS};
use runpen_terminal::GuestStdio;

/// A helper that has been started, and now waits to be told of the agent.
pub struct SpawnedHelper {
    /// This field comes before `process`, since dropping that waits for the sockets to close.
    pub sockets: HelperSockets,
    /// `None` if the helper was handed the agent's input and output as descriptors.
    pub relayed_stdio: Option<RelayedStdio>,
    pub process: HelperProcess,
}

/// The host's ends of the channel. The helper exits when they are closed.
pub struct HelperSockets {
    pub from_helper: UnixStream,
    pub to_helper: UnixStream,
    /// `None` if the helper can pass no descriptor.
    pub passed_listeners: Option<Handover>,
}

/// Where the helper sends its listeners.
pub enum Handover {
    /// It has inherited the other end of this socket.
    Inherited(UnixStream),
    /// It connects to this socket, which is mounted in its container, if it can.
    Mounted(UnixListener),
}

/// The agent's input and output, where the channel must carry them.
pub struct RelayedStdio {
    pub for_helper: Relayed,
    /// The host's end of each stream, by the stream's number.
    pub files: [Option<File>; 4],
    /// The host's pty, whose size the terminal in the box must follow.
    pub terminal: Option<OwnedFd>,
}

/// The process whose end is the box's end. Dropping it waits for that, so that nothing in the box
/// is alive afterwards, even after a panic.
pub struct HelperProcess(pub Child);

impl HelperProcess {
    /// Waits for the box to end, and returns what it printed on standard error.
    pub fn wait(mut self) -> io::Result<String> {
        let mut printed = String::new();
        if let Some(mut stderr) = self.0.stderr.take() {
            let _ = stderr.read_to_string(&mut printed);
        }
        self.0.wait()?;
        Ok(printed)
    }
}

impl Drop for HelperProcess {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// A terminal's rows and columns.
pub fn terminal_size(terminal: &OwnedFd) -> (u16, u16) {
    rustix::termios::tcgetwinsize(terminal)
        .map(|size| (size.ws_row, size.ws_col))
        .unwrap_or_default()
}

/// Starts the helper as an ordinary child, for a run with no box.
pub fn spawn_unboxed(folder: &RunFolder, stdio: GuestStdio) -> io::Result<SpawnedHelper> {
    let mut command = Command::new(folder.helper());
    command.env_clear().stdin(Stdio::null());
    spawn_with_descriptors(command, stdio, None)
}

/// Starts a `command` that passes its descriptors on to the helper. `passed_listeners` is the
/// host's and the helper's end of the socket over which the helper sends its listeners.
pub(crate) fn spawn_with_descriptors(
    mut command: Command,
    GuestStdio { stdio, terminal }: GuestStdio,
    passed_listeners: Option<(UnixStream, UnixStream)>,
) -> io::Result<SpawnedHelper> {
    let (from_helper, channel) = UnixStream::pair()?;
    let to_helper = from_helper.try_clone()?;
    let (passed_listeners, helper_end) = passed_listeners.unzip();
    let passed_listeners = passed_listeners.map(Handover::Inherited);
    let descriptors = STDIO_FDS
        .into_iter()
        .zip(stdio)
        .chain([(CHANNEL_FD, channel.into())])
        .chain(helper_end.map(|socket| (HANDOVER_FD, socket.into())));
    let mappings = descriptors.map(|(child_fd, parent_fd)| FdMapping { parent_fd, child_fd });
    command.fd_mappings(mappings.collect()).map_err(io::Error::other)?;
    // The helper takes its own standard output for the run's terminal.
    command.stdout(terminal.map_or_else(Stdio::null, Stdio::from)).stderr(Stdio::piped());
    Ok(SpawnedHelper {
        sockets: HelperSockets { from_helper, to_helper, passed_listeners },
        relayed_stdio: None,
        process: HelperProcess(command.spawn()?),
    })
}
