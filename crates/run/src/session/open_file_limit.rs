//! The host's limit on open files, while a box runs.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The most that macOS gives.
pub const MAX_OPEN_FILES: u64 = 10_240;

/// Keeps runpen's own limit raised until it is dropped, so that a box's connections do not use up
/// the descriptors that checkpoints need. The helper is spawned first, so the agent keeps the
/// user's limit.
pub struct RaisedFileLimit {
    original: Rlimit,
}

impl RaisedFileLimit {
    pub fn raise() -> Self {
        let original = getrlimit(Resource::Nofile);
        let wanted = original.maximum.map_or(MAX_OPEN_FILES, |hard| hard.min(MAX_OPEN_FILES));
        let current = original.current.map(|soft| soft.max(wanted));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..original });
        Self { original }
    }
}

impl Drop for RaisedFileLimit {
    fn drop(&mut self) {
        let _ = setrlimit(Resource::Nofile, self.original);
    }
}
