//! The box's pty, as the rest of a run holds it.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use runpen_files::platform::{open_pty, slave_of};
use rustix::fs::{Mode, OFlags};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, LocalModes, OptionalActions, Winsize};

use crate::escapes::words_in;
use crate::keeper::Keeper;
use crate::relay::{LINE_MODES, Relay, is_in_foreground, run, without_carriage_returns, write_all};
use crate::{OnInput, Worker};

/// Types into a pty that nobody watches.
pub struct Keyboard(Arc<OwnedFd>);

impl Keyboard {
    pub fn type_in(&self, keys: &[u8]) {
        write_all(&self.0, keys);
    }

    pub fn has_unread(&self) -> bool {
        slave_of(&self.0)
            .is_ok_and(|slave| rustix::io::ioctl_fionread(slave).is_ok_and(|len| len > 0))
    }
}

pub struct Pty {
    relay: Arc<Mutex<Relay>>,
    worker: Option<Worker>,
}

/// Collects what the agent's side writes to the terminal, for as long as it is held.
pub struct Tap {
    relay: Arc<Mutex<Relay>>,
    bytes: Arc<Mutex<Vec<u8>>>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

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

    /// A pty that nobody watches, with `keys` typed into it.
    pub(crate) fn unattended(
        keys: Vec<u8>,
        (rows, columns): (u16, u16),
    ) -> io::Result<(Self, OwnedFd)> {
        let (master, slave) = open_pair()?;
        termios::tcsetwinsize(
            &master,
            Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
        )?;
        let relay = Relay { unsent: keys, ..Relay::new(master, Arc::new(|_| {})) };
        Ok((Self { relay: Arc::new(Mutex::new(relay)), worker: None }, slave))
    }

    /// Begins relaying. Until then the user's terminal is untouched.
    pub fn start(&mut self) -> io::Result<()> {
        let mut relay = lock(&self.relay);
        let size =
            |it: &Arc<OwnedFd>| termios::tcgetwinsize(it).ok().map(|it| (it.ws_row, it.ws_col));
        // A long first checkpoint may have come between.
        if relay.user.as_ref().is_some_and(|it| size(it) != size(&relay.master)) {
            relay.resize();
        }
        relay.keeper = relay.user.as_ref().and_then(|it| Keeper::start(it).ok());
        drop(relay);
        let relay = self.relay.clone();
        self.worker = Some(Worker::spawn(move |stopped| run(&relay, &stopped))?);
        Ok(())
    }

    /// Has the modes that the agent set on the screen undone at the end.
    pub fn note_kill(&self) {
        lock(&self.relay).was_cut_short = true;
    }

    pub fn resize(&self) {
        lock(&self.relay).resize();
    }

    /// Gives the terminal back while `wait` runs, as when runpen stops with the agent.
    pub fn suspended(&self, wait: impl FnOnce()) {
        let mut relay = lock(&self.relay);
        relay.show_output();
        relay.is_suspended = true;
        relay.follow_modes();
        wait();
        relay.is_suspended = false;
        relay.follow_modes();
        relay.resize();
    }

    pub fn keyboard(&self) -> Keyboard {
        Keyboard(lock(&self.relay).master.clone())
    }

    /// A way to start taps from other threads.
    pub fn tapper(&self) -> impl Fn() -> Tap + Send + Sync + use<> {
        let shared = self.relay.clone();
        move || {
            let (mut relay, bytes) = (lock(&shared), Arc::default());
            relay.show_output();
            relay.taps.push(Arc::downgrade(&bytes));
            Tap { relay: shared.clone(), bytes }
        }
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        self.worker = None;
        let mut relay = lock(&self.relay);
        relay.show_output();
        if let Some(user) = relay.user.as_ref().filter(|_| relay.was_cut_short) {
            write_all(user, relay.screen_modes.undoing().as_bytes());
        }
        relay.is_suspended = true;
        relay.follow_modes();
        relay.keeper = None;
    }
}

impl Tap {
    pub fn words_so_far(&self) -> std::collections::BTreeSet<String> {
        words_in(&lock(&self.bytes))
    }

    pub fn len_so_far(&self) -> usize {
        lock(&self.bytes).len()
    }

    /// All that was written since the tap began, with line ends as the program wrote them.
    pub fn finish(self) -> Vec<u8> {
        lock(&self.relay).show_output();
        without_carriage_returns(&lock(&self.bytes))
    }
}
