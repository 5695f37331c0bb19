//! Relays between the user's terminal and the box's pty.
//!
//! The user's terminal is either *taken* or *shared*. Taken, it is raw and the pty does the line
//! editing, echo and signals. But in a pipeline others use it too (`runpen … | less`), so there
//! it starts shared: it keeps its modes and the pty is told, by `EXTPROC`, that input is already
//! edited. It is taken as soon as the agent asks the pty for other modes.

use std::io::{IsTerminal, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, Weak};

use runpen_files::platform::slave_of;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, read, write};
use rustix::stdio::stdin;
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios};

use crate::escapes::{keys_in, words_in};
use crate::keeper::Keeper;
use crate::screen_modes::ScreenModes;
use crate::{Input, OnInput};

use crate::pty::lock;

/// How often to look for what sends no signal: new modes on the pty, or a return to the foreground.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 30_000_000 };
pub const LINE_MODES: LocalModes = LocalModes::ICANON.union(LocalModes::ECHO);
const MAX_TAP_LEN: usize = 32 << 20;

const MAX_SHOWN_LEN: usize = 256 << 10;
const MAX_WORDS: usize = 200;

pub struct Relay {
    pub master: Arc<OwnedFd>,
    /// The user's terminal, opened afresh so that it can be non-blocking for us alone.
    pub user: Option<Arc<OwnedFd>>,
    /// The user's own modes, while the terminal is taken.
    pub saved: Option<Termios>,
    pub screen_modes: ScreenModes,
    pub keeper: Option<Keeper>,
    /// The agent had no chance to undo its own modes.
    pub was_cut_short: bool,
    pub starts_shared: bool,
    pub is_suspended: bool,
    pub unsent: Vec<u8>,
    /// Until the first key.
    pub shown: Option<Vec<u8>>,
    pub taps: Vec<Weak<Mutex<Vec<u8>>>>,
    pub on_input: OnInput,
}

pub fn without_carriage_returns(bytes: &[u8]) -> Vec<u8> {
    let kept = (0..bytes.len()).filter(|at| !bytes[*at..].starts_with(b"\r\n"));
    kept.map(|at| bytes[at]).collect()
}

pub fn is_in_foreground(terminal: impl AsFd) -> bool {
    // A terminal that does not control us has no background to be in.
    termios::tcgetpgrp(terminal).map_or(true, |group| group == rustix::process::getpgrp())
}

pub fn run(shared: &Mutex<Relay>, stopped: &PipeReader) {
    loop {
        let mut relay = lock(shared);
        let (master, keyboard) = (relay.master.clone(), relay.follow_modes());
        let master_flags =
            if relay.can_send() { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
        let is_settled = relay.user.is_none() || relay.saved.is_some() && !relay.starts_shared;
        drop(relay);

        let mut fds = vec![PollFd::new(stopped, PollFlags::IN), PollFd::new(&master, master_flags)];
        fds.extend(keyboard.as_ref().map(|keyboard| PollFd::new(keyboard, PollFlags::IN)));
        let _ = poll(&mut fds, (!is_settled).then_some(&TICK));
        if !fds[0].revents().is_empty() {
            return;
        }
        let mut relay = lock(shared);
        // The modes may have changed while we waited.
        if relay.follow_modes().is_some() && fds.get(2).is_some_and(|fd| !fd.revents().is_empty()) {
            relay.read_keys();
        }
        if relay.can_send()
            && let Ok(len) = write(&master, &relay.unsent)
        {
            relay.unsent.drain(..len);
        }
        if !relay.show_output() {
            return;
        }
    }
}

impl Relay {
    pub fn new(master: OwnedFd, on_input: OnInput) -> Self {
        Self {
            master: Arc::new(master),
            user: None,
            saved: None,
            screen_modes: ScreenModes::default(),
            keeper: None,
            was_cut_short: false,
            starts_shared: false,
            is_suspended: false,
            unsent: Vec::new(),
            shown: Some(Vec::new()),
            taps: Vec::new(),
            on_input,
        }
    }

    pub fn resize(&mut self) {
        if let Some(Ok(size)) = self.user.as_ref().map(termios::tcgetwinsize) {
            let _ = termios::tcsetwinsize(&self.master, size);
            (self.on_input)(Input::Resize { rows: size.ws_row, columns: size.ws_col });
        }
    }

    /// Takes the user's terminal or gives it back. Yields it if keys should be read from it now.
    pub fn follow_modes(&mut self) -> Option<Arc<OwnedFd>> {
        let user = self.user.clone()?;
        let mut inner = termios::tcgetattr(&self.master).ok()?;
        if inner.local_modes.contains(LocalModes::EXTPROC)
            && !inner.local_modes.contains(LINE_MODES)
        {
            inner.local_modes -= LocalModes::EXTPROC;
            let _ = termios::tcsetattr(&self.master, OptionalActions::Now, &inner);
        }
        let is_ours = !self.is_suspended && is_in_foreground(&user);
        let should_take = is_ours && !inner.local_modes.contains(LocalModes::EXTPROC);
        if should_take && self.saved.is_none() {
            let mut raw = self.saved.insert(termios::tcgetattr(&user).ok()?).clone();
            self.tell_keeper();
            raw.make_raw();
            if self.starts_shared {
                // The neighbours still print.
                raw.output_modes = inner.output_modes;
            }
            let _ = termios::tcsetattr(&user, OptionalActions::Now, &raw);
        } else if let Some(saved) = self.saved.take_if(|_| !should_take) {
            let _ = termios::tcsetattr(&user, OptionalActions::Now, &saved);
            self.tell_keeper();
        }
        // If a neighbour has changed the modes of a shared terminal, the keys are for it.
        let reads_lines = || {
            stdin().is_terminal()
                && termios::tcgetattr(&user)
                    .is_ok_and(|modes| modes.local_modes.contains(LINE_MODES))
        };
        (is_ours && self.unsent.is_empty() && (should_take || reads_lines())).then_some(user)
    }

    fn tell_keeper(&mut self) {
        if let Some(keeper) = &mut self.keeper {
            // While it is suspended, the screen is another program's.
            let escapes =
                if self.is_suspended { String::new() } else { self.screen_modes.undoing() };
            keeper.tell(&escapes, self.saved.as_ref());
        }
    }

    /// Under `EXTPROC` an end of file counts only if it is read alone, so each line waits until the
    /// one before it has been read.
    fn can_send(&self) -> bool {
        let is_shared = || {
            termios::tcgetattr(&self.master)
                .is_ok_and(|modes| modes.local_modes.contains(LocalModes::EXTPROC))
        };
        let has_unread = || {
            slave_of(&self.master).is_ok_and(|slave| {
                poll(&mut [PollFd::new(&slave, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
            })
        };
        !(self.unsent.is_empty() || is_shared() && has_unread())
    }

    fn read_keys(&mut self) {
        let (Some(user), Ok(inner)) = (&self.user, termios::tcgetattr(&self.master)) else {
            return;
        };
        let mut buffer = [0; 4096];
        let keys = match read(user, &mut buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return,
            Ok(0) if self.saved.is_none() && user.is_terminal() => {
                &[inner.special_codes[SpecialCodeIndex::VEOF]][..]
            }
            Ok(0) | Err(_) => {
                // Hung up. The signal for that goes its own way.
                self.user = None;
                return;
            }
            Ok(len) => &buffer[..len],
        };
        if let Some(shown) = self.shown.take_if(|_| !keys_in(keys).is_empty()) {
            (self.on_input)(Input::Screen(words_in(&shown).into_iter().take(MAX_WORDS).collect()));
        }
        // Line editing with no echo is a password prompt.
        if inner.local_modes & LINE_MODES != LocalModes::ICANON {
            (self.on_input)(Input::Keys(keys));
        }
        self.unsent.extend_from_slice(keys);
    }

    /// Passes on what the pty holds now. False once nothing has the slave open.
    pub fn show_output(&mut self) -> bool {
        let mut buffer = [0; 4096];
        // More than a pty can hold, yet bounded, so that an endless writer does not starve the keys.
        for _ in 0..32 {
            let bytes = match read(&self.master, &mut buffer) {
                Err(Errno::INTR) => continue,
                Err(Errno::AGAIN) => break,
                Ok(0) | Err(_) => return false,
                Ok(len) => &buffer[..len],
            };
            self.shown
                .iter_mut()
                .filter(|it| it.len() < MAX_SHOWN_LEN)
                .for_each(|it| it.extend_from_slice(bytes));
            self.taps.retain(|tap| {
                let collect = |tap: Arc<Mutex<Vec<u8>>>| {
                    let mut collected = lock(&tap);
                    if collected.len() < MAX_TAP_LEN {
                        collected.extend_from_slice(bytes);
                    }
                };
                tap.upgrade().map(collect).is_some()
            });
            if self.keeper.is_some() && self.screen_modes.follow(bytes) {
                self.tell_keeper();
            }
            let Some(user) = &self.user else { continue };
            let adds_returns = (self.starts_shared || self.saved.is_none())
                && termios::tcgetattr(user).is_ok_and(|modes| {
                    modes.output_modes.contains(OutputModes::OPOST | OutputModes::ONLCR)
                });
            if adds_returns {
                write_all(user, &without_carriage_returns(bytes))
            } else {
                write_all(user, bytes)
            }
        }
        true
    }
}

pub fn write_all(terminal: &OwnedFd, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match write(terminal, bytes) {
            Ok(len) => bytes = &bytes[len..],
            Err(Errno::AGAIN | Errno::INTR) => {
                let _ = poll(&mut [PollFd::new(terminal, PollFlags::OUT)], None);
            }
            Err(_) => return,
        }
    }
}
