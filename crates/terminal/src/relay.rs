//! Relays between the user's terminal and the box's pty.
//!
//! The user's terminal is either *taken* or *shared*. Taken, it is raw and the pty does the line
//! editing, echo and signals. But in a pipeline others use it too (`runpen … | less`), so there
//! it starts shared: it keeps its modes and the pty is told, by `EXTPROC`, that input is already
//! edited. It is taken as soon as the agent asks the pty for other modes.

use std::io::{IsTerminal, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use runpen_files::platform::slave_of;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, read, write};
use rustix::stdio::stdin;
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios};

use crate::escapes::{keystrokes_in, words_in};
use crate::input::{Input, OnInput};
use crate::restorer::Restorer;
use crate::screen_modes::ScreenModes;

/// How often to look for what sends no signal: new modes on the pty, or a return to the foreground.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 30_000_000 };
/// The modes of a terminal that edits and echoes lines.
pub const LINE_MODES: LocalModes = LocalModes::ICANON.union(LocalModes::ECHO);
const MAX_TAP_LEN: usize = 32 << 20;
const MAX_FIRST_SCREEN_LEN: usize = 256 << 10;
const MAX_FIRST_SCREEN_WORDS: usize = 200;

/// The state that the relay's thread shares with [`Pty`](crate::Pty).
pub struct Relay {
    pub master: Arc<OwnedFd>,
    /// The user's terminal, opened afresh so that it can be non-blocking for us alone.
    pub user: Option<Arc<OwnedFd>>,
    /// The user's own modes, while the terminal is taken.
    pub saved_modes: Option<Termios>,
    pub screen_modes: ScreenModes,
    pub restorer: Option<Restorer>,
    /// The agent had no chance to undo its own modes.
    pub agent_was_killed: bool,
    /// Whether runpen is in a pipeline, where others use the terminal too.
    pub starts_shared: bool,
    /// Whether the terminal is left to the user's shell, because runpen is stopped or ending.
    pub is_suspended: bool,
    /// Keystrokes that the pty has not taken yet.
    pub unsent: Vec<u8>,
    /// The agent's output so far, which is kept until the first keystroke.
    pub first_screen: Option<Vec<u8>>,
    pub taps: Vec<Weak<Mutex<Vec<u8>>>>,
    pub on_input: OnInput,
}

/// Turns each `\r\n` back into `\n`.
pub fn without_carriage_returns(bytes: &[u8]) -> Vec<u8> {
    let kept = (0..bytes.len()).filter(|at| !bytes[*at..].starts_with(b"\r\n"));
    kept.map(|at| bytes[at]).collect()
}

pub fn is_in_foreground(terminal: impl AsFd) -> bool {
    // A terminal that does not control us has no background to be in.
    termios::tcgetpgrp(terminal).map_or(true, |group| group == rustix::process::getpgrp())
}

/// The relay's thread. It returns when `stopped` is closed, or nothing has the slave open.
pub fn run_relay(shared: &Mutex<Relay>, stopped: &PipeReader) {
    loop {
        let mut relay = shared.lock();
        let master = relay.master.clone();
        let keyboard = relay.follow_modes();
        let master_flags =
            if relay.can_send() { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
        let is_settled =
            relay.user.is_none() || relay.saved_modes.is_some() && !relay.starts_shared;
        drop(relay);

        let mut fds = vec![PollFd::new(stopped, PollFlags::IN), PollFd::new(&master, master_flags)];
        if let Some(keyboard) = &keyboard {
            fds.push(PollFd::new(keyboard, PollFlags::IN));
        }
        let _ = poll(&mut fds, (!is_settled).then_some(&TICK));
        if !fds[0].revents().is_empty() {
            return;
        }
        let mut relay = shared.lock();
        // The modes may have changed while we waited.
        if relay.follow_modes().is_some() && fds.get(2).is_some_and(|fd| !fd.revents().is_empty()) {
            relay.read_keystrokes();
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
            saved_modes: None,
            screen_modes: ScreenModes::default(),
            restorer: None,
            agent_was_killed: false,
            starts_shared: false,
            is_suspended: false,
            unsent: Vec::new(),
            first_screen: Some(Vec::new()),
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

    /// Takes the user's terminal or gives it back, as the pty's modes require. Returns the terminal
    /// if keystrokes should be read from it now.
    pub fn follow_modes(&mut self) -> Option<Arc<OwnedFd>> {
        let user = self.user.clone()?;
        let mut pty_modes = termios::tcgetattr(&self.master).ok()?;
        if pty_modes.local_modes.contains(LocalModes::EXTPROC)
            && !pty_modes.local_modes.contains(LINE_MODES)
        {
            pty_modes.local_modes -= LocalModes::EXTPROC;
            let _ = termios::tcsetattr(&self.master, OptionalActions::Now, &pty_modes);
        }
        let is_ours = !self.is_suspended && is_in_foreground(&user);
        let should_take = is_ours && !pty_modes.local_modes.contains(LocalModes::EXTPROC);
        if should_take && self.saved_modes.is_none() {
            let mut raw = self.saved_modes.insert(termios::tcgetattr(&user).ok()?).clone();
            self.update_restorer();
            raw.make_raw();
            if self.starts_shared {
                // The pipeline's other programs still print.
                raw.output_modes = pty_modes.output_modes;
            }
            let _ = termios::tcsetattr(&user, OptionalActions::Now, &raw);
        } else if let Some(saved) = self.saved_modes.take_if(|_| !should_take) {
            let _ = termios::tcsetattr(&user, OptionalActions::Now, &saved);
            self.update_restorer();
        }
        // If another program has changed the modes of a shared terminal, the input is for it.
        let reads_lines = || {
            stdin().is_terminal()
                && termios::tcgetattr(&user)
                    .is_ok_and(|modes| modes.local_modes.contains(LINE_MODES))
        };
        (is_ours && self.unsent.is_empty() && (should_take || reads_lines())).then_some(user)
    }

    fn update_restorer(&mut self) {
        if let Some(restorer) = &mut self.restorer {
            // While runpen is suspended, the screen is another program's.
            let escapes =
                if self.is_suspended { String::new() } else { self.screen_modes.reset_sequences() };
            restorer.update(&escapes, self.saved_modes.as_ref());
        }
    }

    /// Whether there are keystrokes to send now. Under `EXTPROC` an end of file counts only if it is
    /// read alone, so each line waits until the one before it has been read.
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

    fn read_keystrokes(&mut self) {
        let (Some(user), Ok(pty_modes)) = (&self.user, termios::tcgetattr(&self.master)) else {
            return;
        };
        let mut buffer = [0; 4096];
        let keystrokes = match read(user, &mut buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return,
            Ok(0) if self.saved_modes.is_none() && user.is_terminal() => {
                &[pty_modes.special_codes[SpecialCodeIndex::VEOF]][..]
            }
            Ok(0) | Err(_) => {
                // The terminal has hung up. SIGHUP reaches the agent by another way.
                self.user = None;
                return;
            }
            Ok(len) => &buffer[..len],
        };
        if let Some(screen) = self.first_screen.take_if(|_| !keystrokes_in(keystrokes).is_empty()) {
            let words = words_in(&screen).into_iter().take(MAX_FIRST_SCREEN_WORDS).collect();
            (self.on_input)(Input::Screen(words));
        }
        // Line editing with no echo is a password prompt, whose keystrokes are not reported.
        if pty_modes.local_modes & LINE_MODES != LocalModes::ICANON {
            (self.on_input)(Input::Keystrokes(keystrokes));
        }
        self.unsent.extend_from_slice(keystrokes);
    }

    /// Passes on what the pty holds now. False once nothing has the slave open.
    pub fn show_output(&mut self) -> bool {
        let mut buffer = [0; 4096];
        // More than a pty can hold, yet bounded, so that an endless writer cannot starve input.
        for _ in 0..32 {
            let bytes = match read(&self.master, &mut buffer) {
                Err(Errno::INTR) => continue,
                Err(Errno::AGAIN) => break,
                Ok(0) | Err(_) => return false,
                Ok(len) => &buffer[..len],
            };
            self.observe_output(bytes);
            self.write_to_user(bytes);
        }
        true
    }

    /// Gives the agent's output to all that follow it: the first screen, the taps and the restorer.
    fn observe_output(&mut self, bytes: &[u8]) {
        if let Some(screen) = &mut self.first_screen
            && screen.len() < MAX_FIRST_SCREEN_LEN
        {
            screen.extend_from_slice(bytes);
        }
        self.taps.retain(|tap| {
            let Some(tap) = tap.upgrade() else { return false };
            let mut collected = tap.lock();
            if collected.len() < MAX_TAP_LEN {
                collected.extend_from_slice(bytes);
            }
            true
        });
        if self.restorer.is_some() && self.screen_modes.follow(bytes) {
            self.update_restorer();
        }
    }

    fn write_to_user(&self, bytes: &[u8]) {
        let Some(user) = &self.user else { return };
        let adds_carriage_returns = (self.starts_shared || self.saved_modes.is_none())
            && termios::tcgetattr(user).is_ok_and(|modes| {
                modes.output_modes.contains(OutputModes::OPOST | OutputModes::ONLCR)
            });
        if adds_carriage_returns {
            write_all(user, &without_carriage_returns(bytes))
        } else {
            write_all(user, bytes)
        }
    }
}

/// Writes to a non-blocking terminal as to a blocking one, and gives up at an error.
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
