//! Lets a command that waits for other runpens end in good order on Ctrl-C.

use std::io;
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Notes whether a signal has asked this process to end.
pub struct Interrupts(Arc<AtomicBool>);

impl Interrupts {
    /// From now on, the signals that ask for an end are only noted.
    pub fn catch() -> io::Result<Self> {
        let has_arrived = Arc::new(AtomicBool::new(false));
        for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
            signal_hook::flag::register(signal as i32, has_arrived.clone())?;
        }
        Ok(Self(has_arrived))
    }

    pub fn has_arrived(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Waits for `child`, and passes an interrupt on to it, since the signal may have come to this
    /// process alone.
    pub fn wait_for(&self, mut child: Child) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            if self.has_arrived() {
                // A child that watches its input then ends by force, if the signal is not enough.
                drop(child.stdin.take());
                let _ = kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
