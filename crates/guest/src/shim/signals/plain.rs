//! Passes signals on to the real shell, where nothing says who sent one. A signal to the whole
//! group therefore reaches the shell twice.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use nix::sys::signal::SigSet;
use rustix::process::{self, Pid, Signal, WaitOptions};
use signal_hook::consts::{
    SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH,
};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

use crate::exit::exit_of;
use crate::protocol::Exit;

pub struct SignalForwarder(SignalDelivery<UnixStream, SignalOnly>);

impl SignalForwarder {
    /// Also returns the signal mask that the shell must start with.
    pub fn new(_has_own_terminal: bool) -> io::Result<(Self, SigSet)> {
        let (reader, writer) = UnixStream::pair()?;
        let watched =
            [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCHLD];
        let delivery = SignalDelivery::with_pipe(reader, writer, SignalOnly, watched)?;
        Ok((Self(delivery), SigSet::thread_get_mask()?))
    }

    /// Readable when a signal has arrived.
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.get_read().as_fd()
    }

    /// Passes on the signals that have arrived. Returns how the shell ended, once it has.
    pub fn forward(&mut self, shell: Pid, resize: impl Fn()) -> Option<Exit> {
        let numbers = self.0.pending().filter(|number| *number != SIGCHLD);
        for signal in numbers.filter_map(Signal::from_named_raw) {
            if signal == Signal::WINCH {
                resize();
            }
            let _ = process::kill_process(shell, signal);
        }
        match process::waitpid(Some(shell), WaitOptions::NOHANG) {
            Ok(Some((_, status))) => exit_of(status),
            Ok(None) => None,
            // The agent ignores SIGCHLD, so the kernel keeps no status.
            Err(_) => Some(Exit::Code(0)),
        }
    }
}
