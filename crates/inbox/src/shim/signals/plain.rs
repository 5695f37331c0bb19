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

use crate::exit_of;
use crate::protocol::Exit;

pub struct Relay(SignalDelivery<UnixStream, SignalOnly>);

impl Relay {
    /// Also gives the signal mask that the shell must start with.
    pub fn new(_is_apart: bool) -> io::Result<(Self, SigSet)> {
        let (ours, handlers) = UnixStream::pair()?;
        let watched =
            [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCHLD];
        Ok((
            Self(SignalDelivery::with_pipe(ours, handlers, SignalOnly, watched)?),
            SigSet::thread_get_mask()?,
        ))
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.get_read().as_fd()
    }

    /// Passes on what has arrived, and tells how the shell ended once it has.
    pub fn pass_on(&mut self, shell: Pid, resize: impl Fn()) -> Option<Exit> {
        for signal in
            self.0.pending().filter(|it| *it != SIGCHLD).filter_map(Signal::from_named_raw)
        {
            (signal == Signal::WINCH).then(&resize);
            let _ = process::kill_process(shell, signal);
        }
        process::waitpid(Some(shell), WaitOptions::NOHANG)
            .map_or(Some(Exit::Code(0)), |it| exit_of(it?.1))
    }
}
