//! The signals that runpen gets on the agent's behalf.

use std::io;

use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

pub const FORWARDED: [Signal; 8] = {
    use Signal::*;
    [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH]
};

/// From now on these signals arrive here, and no longer end or stop runpen.
pub fn listen(signals: &[Signal]) -> io::Result<mpsc::UnboundedReceiver<Signal>> {
    let (sender, receiver) = mpsc::unbounded_channel();
    for &which in signals {
        let (mut arrivals, sender) = (signal(SignalKind::from_raw(which as i32))?, sender.clone());
        tokio::spawn(async move {
            while arrivals.recv().await.is_some() && sender.send(which).is_ok() {}
        });
    }
    Ok(receiver)
}

/// Stops as Ctrl-Z would have, until the user's shell continues us. With `whole_job`, so does the
/// rest of our process group, which a raw terminal did not tell.
#[allow(unsafe_code)]
pub fn stop(whole_job: bool) {
    let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    // SAFETY: the default disposition runs no code of ours.
    let Ok(before) = (unsafe { signal::sigaction(Signal::SIGTSTP, &default) }) else { return };
    // Not SIGSTOP: the kernel drops this one where no shell could ever continue us.
    let _ = signal::kill(if whole_job { Pid::from_raw(0) } else { Pid::this() }, Signal::SIGTSTP);
    // SAFETY: this puts back the very handler that was there.
    let _ = unsafe { signal::sigaction(Signal::SIGTSTP, &before) };
}
