//! The host's limit on open files, while a box runs.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The most that macOS gives.
pub const OPEN_FILES: u64 = 10_240;

/// A box's connections must not use up the descriptors that checkpoints need. The agent is started
/// first, and keeps the user's limit.
pub struct MoreOpenFiles(Rlimit);

impl MoreOpenFiles {
    pub fn allow() -> Self {
        let limit = getrlimit(Resource::Nofile);
        let current =
            limit.current.map(|it| it.max(OPEN_FILES.min(limit.maximum.unwrap_or(OPEN_FILES))));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
        Self(limit)
    }
}

impl Drop for MoreOpenFiles {
    fn drop(&mut self) {
        let _ = setrlimit(Resource::Nofile, self.0);
    }
}
