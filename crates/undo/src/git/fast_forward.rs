//! Moves a git branch and the index as git would: under its locks, and only from where they were seen.

use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::is_same;
use runpen_files::Dir;

use super::refs::Refs;
use crate::journal::{Entry, FastForward};
use crate::working_copy::WorkingCopy;

const MAX_REFS_LEN: u64 = 1 << 30;

/// Git's lock files, which are removed when this is dropped.
pub(crate) struct GitLocks {
    git_folder: Dir,
    taken: Vec<PathBuf>,
}

impl Drop for GitLocks {
    fn drop(&mut self) {
        for lock in &self.taken {
            let _ = self.git_folder.remove_file(lock);
        }
    }
}

impl FastForward {
    pub fn writes(&self, entry: &Entry) -> bool {
        let full_path = entry.full_path();
        [&self.index, &self.git_branch]
            .iter()
            .any(|path| self.git_folder.path().join(path.path()) == full_path)
    }

    /// `None` if git is at work, or has changed one of `entries` since they were planned.
    pub fn lock_if_unchanged(
        &self,
        entries: &[Entry],
        working_copy: &WorkingCopy,
    ) -> io::Result<Option<GitLocks>> {
        let mut locks =
            GitLocks { git_folder: Dir::open(self.git_folder.path())?, taken: Vec::new() };
        for path in [&self.index, &self.git_branch] {
            let lock = path.path().with_added_extension("lock");
            if locks.git_folder.create(&lock, 0o644).is_err() {
                return Ok(None);
            }
            locks.taken.push(lock);
        }
        let mut is_written = true;
        for entry in entries {
            let current = working_copy.node_at(entry.root.path(), entry.path.path())?;
            is_written &= is_same(&current, &entry.to);
            if !is_same(&current, &entry.from) && !is_same(&current, &entry.to) {
                return Ok(None);
            }
        }
        // A ref that has no file of its own may have been moved, and packed again.
        let read = |name: &Path| Ok(locks.git_folder.read(name, MAX_REFS_LEN).ok());
        let commit = Refs::open(read)?.value_of(self.git_branch.path())?;
        Ok((is_written || commit.as_deref() == Some(self.from.as_bytes())).then_some(locks))
    }
}
