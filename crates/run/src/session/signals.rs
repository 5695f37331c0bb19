//! The signals that runpen gets on the agent's behalf.

use std::io;

use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

/// The signals that are passed on to an agent whose user is there.
pub const FORWARDED: [Signal; 8] = {
    use Signal::*;
    [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH]
};

/// The signals that end an unattended run, or `attach`.
pub const TERMINATING: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

/// From now on `signals` arrive at the receiver, and no longer end or stop runpen.
pub fn listen(signals: &[Signal]) -> io::Result<mpsc::UnboundedReceiver<Signal>> {
    let (sender, receiver) = mpsc::unbounded_channel();
    for &caught in signals {
        let mut arrivals = signal(SignalKind::from_raw(caught as i32))?;
        let sender = sender.clone();
        tokio::spawn(async move {
            while arrivals.recv().await.is_some() && sender.send(caught).is_ok() {}
        });
    }
    Ok(receiver)
}

/// Lets the [`TERMINATING`] signals end runpen during `work`, though [`listen`] has been called.
#[allow(unsafe_code)]
pub fn interruptible(work: impl FnOnce()) {
    let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    // SAFETY: the default disposition runs no code of ours.
    let handlers =
        TERMINATING.map(|caught| (caught, unsafe { signal::sigaction(caught, &default) }));
    work();
    for (caught, handler) in handlers {
        // SAFETY: this puts back the very handler that was there.
        let _ = handler.and_then(|handler| unsafe { signal::sigaction(caught, &handler) });
    }
}

/// Which processes [`suspend`] stops.
#[derive(Clone, Copy)]
pub enum SuspendScope {
    /// Only runpen.
    Process,
    /// The whole of runpen's process group, to which a raw terminal sent no signal.
    Job,
}

/// Stops as Ctrl-Z would have, until the user's shell continues runpen.
#[allow(unsafe_code)]
pub fn suspend(scope: SuspendScope) {
    let target = match scope {
        SuspendScope::Process => Pid::this(),
        SuspendScope::Job => Pid::from_raw(0),
    };
    let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    // SAFETY: the default disposition runs no code of ours.
    let Ok(before) = (unsafe { signal::sigaction(Signal::SIGTSTP, &default) }) else { return };
    // Unlike SIGSTOP, the kernel drops SIGTSTP where no shell could ever continue runpen.
    let _ = signal::kill(target, Signal::SIGTSTP);
    // SAFETY: this puts back the very handler that was there.
    let _ = unsafe { signal::sigaction(Signal::SIGTSTP, &before) };
}
