//! How a child process ended, and ending this process in the same way.

use std::io::{self, Write};

use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use rustix::process::{Resource, Rlimit, WaitStatus};

use crate::protocol::Exit;

const STOP_SIGNALS: [Signal; 4] =
    [Signal::SIGSTOP, Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU];

/// Ends this process the way another ended, so that our parent cannot tell the two apart.
pub fn exit_as(exit: Exit) -> ! {
    let number = match exit {
        Exit::Code(code) => std::process::exit(code),
        Exit::Signal(number) => number,
    };
    if let Ok(fatal) = Signal::try_from(number)
        && !STOP_SIGNALS.contains(&fatal)
    {
        let no_core_dump = Rlimit { current: Some(0), maximum: Some(0) };
        let _ = rustix::process::setrlimit(Resource::Core, no_core_dump);
        #[allow(unsafe_code)]
        // SAFETY: the default disposition runs no code of ours.
        let _ = unsafe { signal::signal(fatal, SigHandler::SigDfl) };
        let _ = SigSet::from(fatal).thread_unblock();
        let _ = signal::raise(fatal);
    }
    std::process::exit(number.saturating_add(128))
}

/// `None` if the process has only stopped.
pub(crate) fn exit_of(status: WaitStatus) -> Option<Exit> {
    status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal))
}

/// Reports a program that cannot be started, with the status that a shell would give.
#[allow(clippy::print_stderr, reason = "this takes the place of the shell's own message")]
pub(crate) fn cannot_start(name: &str, error: &io::Error) -> Exit {
    eprintln!("runpen: cannot start {name}: {error}");
    Exit::Code(127)
}

/// Writes `reason` to standard error, and returns the status of a plain failure.
pub(crate) fn fail(reason: impl std::fmt::Display) -> Exit {
    let _ = writeln!(io::stderr(), "runpen: {reason}");
    Exit::Code(1)
}
