//! A command's temporary folder. It is locked while the command lives, so that the next command
//! can tell one that a kill has left behind.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, create_private_dir, remove_tree};

use crate::error::{Error, ErrorKind};

const ALL_FOLDERS: &str = "scratch";
const LOCK: &str = "lock";

/// A locked folder in runpen's state folder. Dropping it removes the folder.
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    pub fn new(state: &Path) -> Result<Self, Error> {
        Self::create(state).map_err(|error| {
            Error::from_cause(ErrorKind::Io, error)
                .hint("set `XDG_STATE_HOME` to a folder of yours")
        })
    }

    fn create(state: &Path) -> io::Result<Self> {
        let all = state.join(ALL_FOLDERS);
        create_private_dir(&all)?;
        let path = all.join(format!("{:016x}", fastrand::u64(..)));
        create_private_dir(&path)?;
        // The lock file gets its name only once it is held, or the folder would look abandoned.
        let lock = Dir::open(&path)?.create("lock.new", 0o600)?;
        lock.lock()?;
        fs_err::rename(path.join("lock.new"), path.join(LOCK))?;
        Ok(Self { path, _lock: lock })
    }

    /// The paths of all scratch folders, in use or abandoned, newest first.
    pub fn all_paths(state: &Path) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(state.join(ALL_FOLDERS)).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        let created = |path: &PathBuf| path.join(LOCK).metadata().and_then(|meta| meta.modified());
        paths.sort_by_cached_key(|path| std::cmp::Reverse(created(path).ok()));
        paths
    }

    /// Takes over each folder whose command was killed.
    pub fn abandoned(state: &Path) -> impl Iterator<Item = Self> {
        Self::all_paths(state).into_iter().filter_map(|path| {
            let lock = File::open(path.join(LOCK)).ok()?;
            lock.try_lock().ok()?;
            Some(Self { path, _lock: lock })
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder's name: 16 hex digits that no other scratch folder has.
    pub fn name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// A subfolder, made if it is missing.
    pub fn folder(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.path.join(name);
        create_private_dir(&folder)?;
        Ok(folder)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove_tree(&self.path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_folder_that_nobody_holds_is_abandoned() {
        let state = tempfile::tempdir().unwrap();
        let live = Scratch::new(state.path()).unwrap();
        let killed = state.path().join("scratch/killed");
        Dir::open(state.path()).unwrap().write("scratch/killed/lock", b"", 0o600).unwrap();

        let found: Vec<_> =
            Scratch::abandoned(state.path()).map(|scratch| scratch.path().to_owned()).collect();

        assert_eq!(found, [killed]);
        assert_eq!(Scratch::all_paths(state.path()), [live.path()]);
    }
}
