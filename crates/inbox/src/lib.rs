//! What runs inside the box, and the channel by which it talks to the host.
//!
//! It knows no agent and no store: the host decides what is a command. It has no C dependency,
//! and the shim's path starts no async runtime.

pub mod channel;
mod contents;
mod errands;
mod folder;
pub mod handover;
mod helper;
mod link;
mod listening;
#[cfg(target_os = "linux")]
mod pipes;
pub mod protocol;
pub mod relay;
mod shim;
mod stand_in;
mod workdir;

use std::ffi::OsStr;
use std::path::Path;

pub use contents::{Contents, has_musl};
pub use folder::{BOX_FOLDER, RunFolder, is_stand_in, shell_behind, without_stand_ins};
pub use listening::or_pause;
use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use protocol::{Ending, Exit, ShellCall, ToShim, WorkdirCall};
use rustix::process::{Resource, Rlimit};

/// The shells that every run has a shim for, if they exist.
pub const SHELLS: [&str; 3] = ["bash", "zsh", "sh"];
/// Set for a command, so that the shells it starts are part of it.
pub const IN_COMMAND: &str = "RUNPEN_COMMAND";
/// Set by a shell that has handed over to the shim, so that it does so only once.
pub const HANDED_OVER: &str = "RUNPEN_HANDED_OVER";

/// Holds the code by which a shell takes in the user's definitions.
pub const ENTER: &str = "RUNPEN_ENTER";
/// Holds `=` and the user's own value of the variable that names the hook for that, if they have one.
pub const DISPLACED: &str = "RUNPEN_DISPLACED";
/// The helper's end of the channel, and the agent's standard input, output and error.
pub const CHANNEL_FD: i32 = 3;
pub const STDIO_FDS: [i32; 3] = [4, 5, 6];
/// For the [`handover`], in bubblewrap's box only.
pub const HANDOVER_FD: i32 = 7;

/// Answers in the host's place, where a plain agent has been set up with a shim.
pub trait Adviser {
    fn before(&mut self, call: &ShellCall) -> ToShim;
    /// Gives a line to add to the command's output.
    fn after(&mut self, ending: &Ending) -> Option<String>;
    fn workdir(&mut self, call: &WorkdirCall) -> Option<String>;
}

/// Gives the adviser for a folder that belongs to no run.
pub type Alone = fn(&RunFolder) -> Option<Box<dyn Adviser>>;

/// Runs the in-box role that this process was started as and never returns, unless it has none.
pub fn run_role(argv0: &OsStr, alone: Alone) {
    // A program found on PATH has no folder in its name, but the kernel knows it.
    let started_as = runpen_files::platform::started_as();
    let link = [Path::new(argv0), &started_as].into_iter().find_map(|path| {
        Some((RunFolder::holding(path.parent()?)?, path.parent()?, path.file_name()?.to_str()?))
    });
    let name = Path::new(argv0).file_name().and_then(OsStr::to_str).unwrap_or_default();
    // A login shell's name starts with a dash.
    let exit = match (name.trim_start_matches('-'), link) {
        (folder::HELPER, _) => helper::run(),
        #[cfg(target_os = "linux")]
        (shim::WITNESS, _) => shim::witness(),
        (_, Some((run, links, name))) if links.ends_with(folder::SHIMS) => {
            shim::run(&run, name, argv0, alone)
        }
        (_, Some((run, _, folder::WORKDIR_HOOK))) => workdir::run(&run, alone),
        (_, Some((_, _, folder::CONNECTOR))) => errands::connect(),
        (_, Some((run, _, folder::BROWSER))) => errands::browse(&run),
        (_, Some((run, _, name))) => stand_in::run(&run, name),
        (shell, None) if SHELLS.contains(&shell) => {
            shim::run(&RunFolder::in_box(), shell, argv0, alone)
        }
        _ => return,
    };
    exit_as(exit)
}

/// Says what a shell would, of a program that cannot be started.
#[allow(clippy::print_stderr, reason = "this takes the place of the shell's own message")]
fn cannot_start(name: &str, error: &std::io::Error) -> Exit {
    eprintln!("runpen: cannot start {name}: {error}");
    Exit::Code(127)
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
