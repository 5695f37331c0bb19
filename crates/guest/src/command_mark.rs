//! The mark by which the host tells which command a process belongs to.
//!
//! The mark is a huge value of the limit on file locks, which Linux does not enforce. Every process
//! inherits its limits, also one that clears its variables or outlives its parent.

const FIRST_MARK: u64 = 1 << 62;

/// Marks this process, and all that it starts, as a part of the command with this number.
#[cfg(target_os = "linux")]
pub(crate) fn set(command: u32) {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let current = Some(FIRST_MARK + u64::from(command));
    let _ = setrlimit(Resource::Locks, Rlimit { current, ..getrlimit(Resource::Locks) });
}

/// Whether this process is a part of a command that has been marked.
pub(crate) fn is_set() -> bool {
    #[cfg(target_os = "linux")]
    return rustix::process::getrlimit(rustix::process::Resource::Locks)
        .current
        .is_some_and(|limit| command_of(limit).is_some());
    #[cfg(not(target_os = "linux"))]
    false
}

/// The number of the command whose processes have this limit on file locks.
pub fn command_of(limit: u64) -> Option<u32> {
    limit.checked_sub(FIRST_MARK)?.try_into().ok()
}
