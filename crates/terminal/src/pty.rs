//! The box's pty, as the rest of a run holds it.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use parking_lot::Mutex;
use runpen_files::platform::{open_pty, slave_of};
use rustix::fs::{Mode, OFlags};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, LocalModes, OptionalActions, Winsize};

use crate::escapes::words_in;
use crate::input::OnInput;
use crate::relay::{
    LINE_MODES, Relay, is_in_foreground, run_relay, without_carriage_returns, write_all,
};
use crate::restorer::Restorer;
use crate::worker::Worker;

/// Types into a pty that nobody watches.
pub struct Keyboard(Arc<OwnedFd>);

impl Keyboard {
    pub fn type_in(&self, keystrokes: &[u8]) {
        write_all(&self.0, keystrokes);
    }

    /// Whether the agent has yet to read something that was typed.
    pub fn has_unread(&self) -> bool {
        slave_of(&self.0)
            .is_ok_and(|slave| rustix::io::ioctl_fionread(slave).is_ok_and(|len| len > 0))
    }
}

/// The box's pty, with the thread that relays it. Dropping it restores the user's terminal.
pub struct Pty {
    relay: Arc<Mutex<Relay>>,
    worker: Option<Worker>,
}

/// Collects what the agent's side writes to the terminal, for as long as the tap is held.
pub struct Tap {
    relay: Arc<Mutex<Relay>>,
    bytes: Arc<Mutex<Vec<u8>>>,
}

/// Returns a non-blocking master, and its slave.
fn open_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let (master, slave) = open_pty()?;
    rustix::io::ioctl_fionbio(&master, true)?;
    Ok((master, slave))
}

/// A descriptor for reading and writing the terminal behind `fd`.
fn reopen(fd: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let by_name = termios::ttyname(fd, Vec::new())
        .and_then(|name| rustix::fs::open(name, flags, Mode::empty()));
    // After `su` the terminal belongs to someone else.
    by_name.or_else(|_| fd.try_clone_to_owned())
}

impl Pty {
    /// A pty like the user's terminal, and its slave; `None` if there is no terminal.
    pub(crate) fn open(on_input: OnInput) -> io::Result<Option<(Self, OwnedFd)>> {
        let Some(user) = [stdin(), stdout(), stderr()].into_iter().find(IsTerminal::is_terminal)
        else {
            return Ok(None);
        };
        let (master, slave) = open_pair()?;
        let starts_shared = !(stdin().is_terminal() && stdout().is_terminal());
        // In the background, the modes are those of the shell's line editor.
        let mut modes =
            termios::tcgetattr(if is_in_foreground(user) { user } else { slave.as_fd() })?;
        if starts_shared {
            modes.local_modes |= LocalModes::EXTPROC | LINE_MODES;
        }
        termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
        let mut relay = Relay {
            user: Some(Arc::new(reopen(user)?)),
            starts_shared,
            ..Relay::new(master, on_input)
        };
        relay.resize();
        Ok(Some((Self { relay: Arc::new(Mutex::new(relay)), worker: None }, slave)))
    }

    /// A pty that nobody watches, with `keystrokes` typed into it.
    pub(crate) fn unattended(
        keystrokes: Vec<u8>,
        (rows, columns): (u16, u16),
    ) -> io::Result<(Self, OwnedFd)> {
        let (master, slave) = open_pair()?;
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&master, size)?;
        let relay = Relay { unsent: keystrokes, ..Relay::new(master, Arc::new(|_| {})) };
        Ok((Self { relay: Arc::new(Mutex::new(relay)), worker: None }, slave))
    }

    /// Begins relaying. Until then the user's terminal is untouched.
    pub fn start(&mut self) -> io::Result<()> {
        let mut relay = self.relay.lock();
        let size_of = |terminal: &OwnedFd| {
            termios::tcgetwinsize(terminal).ok().map(|size| (size.ws_row, size.ws_col))
        };
        // The user may have resized the terminal during a long first checkpoint.
        if relay.user.as_ref().is_some_and(|user| size_of(user) != size_of(&relay.master)) {
            relay.resize();
        }
        relay.restorer = relay.user.as_ref().and_then(|user| Restorer::start(user).ok());
        drop(relay);
        let relay = self.relay.clone();
        self.worker = Some(Worker::spawn(move |stopped| run_relay(&relay, &stopped))?);
        Ok(())
    }

    /// Notes that the agent was killed, so the modes that it set on the screen are undone at the end.
    pub fn note_kill(&self) {
        self.relay.lock().agent_was_killed = true;
    }

    /// Gives the pty the size of the user's terminal.
    pub fn resize(&self) {
        self.relay.lock().resize();
    }

    /// Gives the terminal back while `wait` runs, as when runpen stops with the agent.
    pub fn suspended(&self, wait: impl FnOnce()) {
        let mut relay = self.relay.lock();
        relay.show_output();
        relay.is_suspended = true;
        relay.follow_modes();
        wait();
        relay.is_suspended = false;
        relay.follow_modes();
        relay.resize();
    }

    pub fn keyboard(&self) -> Keyboard {
        Keyboard(self.relay.lock().master.clone())
    }

    /// Returns a function that starts a [`Tap`], which other threads may call.
    pub fn tapper(&self) -> impl Fn() -> Tap + Send + Sync + use<> {
        let shared = self.relay.clone();
        move || {
            let mut relay = shared.lock();
            let bytes = Arc::default();
            relay.show_output();
            relay.taps.push(Arc::downgrade(&bytes));
            Tap { relay: shared.clone(), bytes }
        }
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        self.worker = None;
        let mut relay = self.relay.lock();
        relay.show_output();
        if relay.agent_was_killed
            && let Some(user) = &relay.user
        {
            write_all(user, relay.screen_modes.reset_sequences().as_bytes());
        }
        relay.is_suspended = true;
        relay.follow_modes();
        relay.restorer = None;
    }
}

impl Tap {
    /// The longer words that have been shown since the tap began.
    pub fn words_so_far(&self) -> BTreeSet<String> {
        words_in(&self.bytes.lock())
    }

    pub fn len_so_far(&self) -> usize {
        self.bytes.lock().len()
    }

    /// All that was written since the tap began, with line ends as the program wrote them.
    pub fn finish(self) -> Vec<u8> {
        self.relay.lock().show_output();
        without_carriage_returns(&self.bytes.lock())
    }
}
