//! A stand-in for a terminal that the agent made for a command. Nobody can read a terminal behind
//! its writer, so the command gets a second one, and the shim copies between the two.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::fs::OFlags;
use rustix::stdio::stdin;
use rustix::termios::{self, OptionalActions, OutputModes};

use super::output::is_same_file;

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    /// The command only writes to it.
    Output,
    /// It is the command's alone: its input, and the terminal of its session.
    Whole,
}

impl Use {
    /// `None` where the command shares the terminal's keyboard, which a stand-in would change.
    pub fn of(terminal: BorrowedFd<'_>) -> Option<Self> {
        let leads_it = termios::tcgetsid(terminal) == Ok(rustix::process::getpid());
        match is_same_file(stdin(), terminal) {
            true => (leads_it && super::output::are_merged()).then_some(Self::Whole),
            false => termios::tcgetsid(terminal).is_err().then_some(Self::Output),
        }
    }
}

/// Gives the shim's end and the command's.
pub fn stand_in(real: BorrowedFd<'_>, how: Use) -> io::Result<(OwnedFd, OwnedFd)> {
    let (ours, theirs) = runpen_files::platform::open_pty()?;
    rustix::fs::fcntl_setfl(&ours, OFlags::RDWR | OFlags::NONBLOCK)?;
    termios::tcsetwinsize(&ours, termios::tcgetwinsize(real)?)?;

    // Exactly one of the two edits lines and translates their ends.
    let mut modes = termios::tcgetattr(real)?;
    if how == Use::Output {
        modes.output_modes.remove(OutputModes::OPOST);
    }
    termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    if how == Use::Whole {
        modes.make_raw();
        termios::tcsetattr(real, OptionalActions::Now, &modes)?;
    }
    Ok((ours, theirs))
}

/// Makes standard input the terminal of a new session. It neither allocates nor locks.
pub fn take_as_own() -> io::Result<()> {
    rustix::process::setsid()?;
    Ok(rustix::process::ioctl_tiocsctty(stdin())?)
}
