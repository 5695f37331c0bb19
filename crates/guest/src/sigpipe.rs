//! Whether this process was started with `SIGPIPE` ignored, as by Python's `os.system`. Rust's
//! runtime ignores that signal, and gives every child the default.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{SigHandler, Signal, signal};

static WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Call it before Rust's runtime starts.
pub(crate) fn remember() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap_or_default();
    let ignored = u64::from_str_radix(mask.trim(), 16).unwrap_or(0);
    let bit = 1 << (Signal::SIGPIPE as i32 - 1);
    WAS_IGNORED.store(ignored & bit != 0, Ordering::Relaxed);
}

/// Has `command` ignore the signal, if [`remember`] found it ignored.
pub(crate) fn pass_on(command: &mut Command) {
    if WAS_IGNORED.load(Ordering::Relaxed) {
        #[allow(unsafe_code)]
        // SAFETY: the closure makes one system call, and an ignored signal runs no code of ours.
        unsafe {
            command.pre_exec(|| Ok(signal(Signal::SIGPIPE, SigHandler::SigIgn).map(drop)?));
        }
    }
}
