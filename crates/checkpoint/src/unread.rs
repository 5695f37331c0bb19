//! The files that a survey leaves to be read later.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::rules::Decision;

/// Reading so many files, or so many bytes, takes about a tenth of a second.
const MANY_FILES: u64 = 2000;
const MANY_BYTES: u64 = 50 << 20;

/// How much a [survey](crate::Scanner::survey) has left unread.
#[derive(Default)]
pub struct Unread {
    files: AtomicU64,
    bytes: AtomicU64,
}

impl Unread {
    pub(crate) fn add_file(&self, size: u64) {
        self.files.fetch_add(1, Ordering::Relaxed);
        self.bytes.fetch_add(size, Ordering::Relaxed);
    }

    /// Whether the user would notice the time that it takes to read it.
    pub fn is_much(&self) -> bool {
        self.files.load(Ordering::Relaxed) >= MANY_FILES
            || self.bytes.load(Ordering::Relaxed) >= MANY_BYTES
    }
}

/// Whether a survey may leave a file for later. `decision` is the one for the file's `folder`.
pub fn may_wait(folder: &Path, decision: Decision, name: &OsStr) -> bool {
    match decision {
        // The audit and undo take git's settings and hooks in checkpoint 0 for the user's own.
        Decision::CoverAll => name == "index" || folder.iter().any(|part| part == "objects"),
        // The user is to hear of a key in `.env` before the agent starts.
        _ => !name.as_encoded_bytes().starts_with(b"."),
    }
}
