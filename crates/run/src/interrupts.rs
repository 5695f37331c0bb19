//! Lets a command that waits for other runpens end in good order on Ctrl-C.

use std::io;
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::signals;

pub struct Interrupts(Arc<AtomicBool>);

impl Interrupts {
    /// From now on, the signals that ask for an end are only noted.
    pub fn catch() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut signals = runtime.block_on(async {
            signals::listen(&[Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP])
        })?;
        let has_come = Arc::new(AtomicBool::new(false));
        let noted = has_come.clone();
        std::thread::Builder::new().spawn(move || {
            noted.store(runtime.block_on(signals.recv()).is_some(), Ordering::Relaxed)
        })?;
        Ok(Self(has_come))
    }

    pub fn has_come(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Passes an interrupt on, since it may have come to this process alone.
    pub fn wait_for(&self, mut child: Child) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            } else if self.has_come() {
                let _ = kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
