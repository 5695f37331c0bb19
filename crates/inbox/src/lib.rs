//! What runs inside the box, and the channel by which it talks to the host.
//!
//! It knows no agent and no store: the host decides what is a command. It has no C dependency,
//! and the shim's path starts no async runtime.

pub mod channel;
mod helper;
pub mod protocol;
mod shim;

use std::ffi::OsStr;
use std::path::Path;

use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use protocol::Exit;
use rustix::process::{Resource, Rlimit};

/// Where runpen's own files are in the box.
pub const BOX_FOLDER: &str = "/run/runpen";
/// runpen's binary, under the name that makes it the helper.
pub const HELPER: &str = "/run/runpen/runpen-helper";
/// Holds a link to the helper for each shell.
pub const SHIM_FOLDER: &str = "/run/runpen/bin";
pub const SHELLS: [&str; 3] = ["bash", "zsh", "sh"];
const SHIM_SOCKET: &str = "/run/runpen/shim.socket";

/// The helper's end of the channel, and the agent's standard input, output and error.
pub const CHANNEL_FD: i32 = 3;
pub const STDIO_FDS: [i32; 3] = [4, 5, 6];

/// Runs the in-box role that `argv0` names and never returns, unless it names none.
pub fn run_role(argv0: &OsStr) {
    let name = Path::new(argv0).file_name().and_then(OsStr::to_str).unwrap_or_default();
    // A login shell's name starts with a dash.
    let exit = match name.trim_start_matches('-') {
        "runpen-helper" => helper::run(),
        shim::WITNESS => shim::witness(),
        shell if SHELLS.contains(&shell) => shim::run(shell, argv0),
        _ => return,
    };
    exit_as(exit)
}

/// Ends this process the way another ended, so that our parent cannot tell us from it.
pub fn exit_as(exit: Exit) -> ! {
    let number = match exit {
        Exit::Code(code) => std::process::exit(code),
        Exit::Signal(number) => number,
    };
    let stops = [Signal::SIGSTOP, Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU];
    if let Some(fatal) = Signal::try_from(number).ok().filter(|signal| !stops.contains(signal)) {
        let _ = rustix::process::setrlimit(
            Resource::Core,
            Rlimit { current: Some(0), maximum: Some(0) },
        );
        #[allow(unsafe_code)]
        // SAFETY: the default disposition runs no code of ours.
        let _ = unsafe { signal::signal(fatal, SigHandler::SigDfl) };
        let _ = SigSet::from(fatal).thread_unblock();
        let _ = signal::raise(fatal);
    }
    std::process::exit(number.saturating_add(128))
}

/// `None` if the process has only stopped.
fn exit_of(status: rustix::process::WaitStatus) -> Option<Exit> {
    status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal))
}
