//! A substitute for a terminal that the agent made for a command. Nobody can read a terminal behind
//! its writer, so the command gets a second one, and the shim copies between the two.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::fs::OFlags;
use rustix::stdio::stdin;
use rustix::termios::{self, OptionalActions, OutputModes};

use crate::stdio::{are_outputs_merged, is_same_file};

/// How a command uses a terminal.
#[derive(Clone, Copy, PartialEq)]
pub enum TerminalUse {
    /// The command only writes to the terminal.
    OutputOnly,
    /// The terminal is the command's alone: its input, and the terminal of its session.
    Exclusive,
}

impl TerminalUse {
    /// `None` where the command shares the terminal's keyboard, which a substitute would change.
    pub fn of(terminal: BorrowedFd<'_>) -> Option<Self> {
        let leads_session = termios::tcgetsid(terminal) == Ok(rustix::process::getpid());
        if is_same_file(stdin(), terminal) {
            (leads_session && are_outputs_merged()).then_some(Self::Exclusive)
        } else {
            termios::tcgetsid(terminal).is_err().then_some(Self::OutputOnly)
        }
    }
}

/// Opens a pty like the `real` terminal. Returns the shim's end, and the command's.
pub fn open_substitute(real: BorrowedFd<'_>, usage: TerminalUse) -> io::Result<(OwnedFd, OwnedFd)> {
    let (master, slave) = runpen_files::platform::open_pty()?;
    rustix::fs::fcntl_setfl(&master, OFlags::RDWR | OFlags::NONBLOCK)?;
    termios::tcsetwinsize(&master, termios::tcgetwinsize(real)?)?;

    // Exactly one of the two terminals edits lines and translates their ends.
    let mut modes = termios::tcgetattr(real)?;
    if usage == TerminalUse::OutputOnly {
        modes.output_modes.remove(OutputModes::OPOST);
    }
    termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
    if usage == TerminalUse::Exclusive {
        modes.make_raw();
        termios::tcsetattr(real, OptionalActions::Now, &modes)?;
    }
    Ok((master, slave))
}

/// Makes standard input the terminal of a new session. This neither allocates nor locks.
pub fn start_session_on_stdin() -> io::Result<()> {
    rustix::process::setsid()?;
    Ok(rustix::process::ioctl_tiocsctty(stdin())?)
}
