//! Passes signals on to the real shell, exactly once.
//!
//! The shell shares our process group, so a signal to the group reaches it by itself, while one
//! to our process must be passed on. Nothing in a signal says which it was. So a command
//! gets a *witness*: an idle process in the group, on which only group signals pile up.
//! A shell with a terminal of its own is in another group, so group signals are passed on to that.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::process::{self, Pid, WaitOptions};

use crate::exit::exit_of;
use crate::protocol::Exit;
use crate::run_folder::WITNESS;

/// `si_code` of a signal that a terminal sent, which it does to the whole group.
const FROM_KERNEL: i32 = 0x80;

fn watched() -> SigSet {
    use Signal::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCHLD]
        .into_iter()
        .collect()
}

/// The witness's whole life: it lets signals pile up until its standard input ends.
pub fn run_witness() -> Exit {
    let _ = watched().thread_block();
    let _ = io::stdin().read(&mut [0]);
    Exit::Code(0)
}

struct Witness(Child);

impl Witness {
    fn start() -> Option<Self> {
        let mut command = Command::new("/proc/self/exe");
        command.arg0(WITNESS).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.current_dir("/").spawn().ok().map(Self)
    }

    /// Whether `signal` is pending on the witness, and so was sent to the whole group.
    fn saw(&self, signal: u32) -> bool {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap_or_default();
        let pending = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"));
        pending
            .and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
            .is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct SignalForwarder {
    signals: SignalFd,
    witness: Option<Witness>,
    has_own_terminal: bool,
}

impl SignalForwarder {
    /// Also returns the signal mask that the shell must start with. Signals are blocked, not
    /// handled, so the ones that the agent ignores stay ignored in the shell.
    pub fn new(has_own_terminal: bool) -> io::Result<(Self, SigSet)> {
        let mask = watched().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let signals =
            SignalFd::with_flags(&watched(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok((Self { signals, witness: None, has_own_terminal }, mask))
    }

    /// Call this once the shell is in the group. The witness starts up beside the shell, and so costs
    /// no time. A group signal before then is sent again, to a shell too young to have a trap.
    pub fn start_witness(&mut self) {
        self.witness = Witness::start();
    }

    /// Readable when a signal has arrived.
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }

    /// Passes on the signals that have arrived. Returns how the shell ended, once it has.
    pub fn forward(&mut self, shell: Pid, resize: impl Fn()) -> Option<Exit> {
        let mut witness_is_spent = false;
        while let Ok(Some(signal)) = self.signals.read_signal() {
            if signal.ssi_signo == Signal::SIGCHLD as u32 {
                continue;
            }
            if signal.ssi_signo == Signal::SIGWINCH as u32 {
                resize();
            }
            let was_to_group =
                self.witness.as_ref().is_some_and(|witness| witness.saw(signal.ssi_signo));
            // A signal stays pending on the witness, which cannot show the same one again.
            witness_is_spent |= was_to_group;
            let is_from_shell = signal.ssi_pid as i32 == shell.as_raw_nonzero().get();
            // A substitute terminal repeats by itself the signals of the real one.
            if is_from_shell || signal.ssi_code == FROM_KERNEL {
                continue;
            }
            let Some(signal) = process::Signal::from_named_raw(signal.ssi_signo as i32) else {
                continue;
            };
            if !was_to_group {
                let _ = process::kill_process(shell, signal);
            } else if self.has_own_terminal {
                let _ = process::kill_process_group(shell, signal);
            }
        }
        match process::waitpid(Some(shell), WaitOptions::NOHANG) {
            Ok(Some((_, status))) => return exit_of(status),
            Ok(None) => {}
            // The agent ignores SIGCHLD, so the kernel keeps no status, for the agent or for us.
            Err(_) => return Some(Exit::Code(0)),
        }
        if witness_is_spent {
            self.start_witness();
        }
        None
    }
}
