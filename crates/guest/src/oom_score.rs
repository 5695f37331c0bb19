//! The order in which the kernel kills a box's processes at its memory limit: commands first, then
//! the agent and the shims, and the helper last. A process hands its score down to all that it starts.

use rustix::fs::{Mode, OFlags};

pub const AGENT: &[u8] = b"500";
pub const COMMAND: &[u8] = b"1000";

/// Raises this process's score, if it can. It allocates nothing, so it may run before an `exec`.
pub fn raise_to(score: &[u8]) {
    // The helper is not dumpable, which puts the files in `/proc` out of its child's own reach.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::Dumpable);
    let flags = OFlags::WRONLY | OFlags::CLOEXEC;
    if let Ok(file) = rustix::fs::open(c"/proc/self/oom_score_adj", flags, Mode::empty()) {
        let _ = rustix::io::write(file, score);
    }
}
