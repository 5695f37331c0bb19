//! A command's temporary folder. It is locked while the command lives, so that the next command
//! can tell one that a kill has left behind.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use runpen_files::{Dir, create_private_dir, remove_tree};

use crate::error::{Error, ErrorKind};

const ALL_FOLDERS: &str = "scratch";
const LOCK: &str = "lock";
/// The subfolder with a link to each cgroup that must be removed too.
const CGROUPS: &str = "cgroups";
/// How often, and at what interval, to try a cgroup whose last processes are still dying.
const CGROUP_TRIES: (u32, Duration) = (100, Duration::from_millis(10));

/// A locked folder in runpen's state folder. Dropping it removes the folder.
pub struct Scratch {
    path: PathBuf,
    _lock: File,
    /// The locks of [`Scratch::share_lock_on`] and [`Scratch::try_lock_on`].
    other_locks: Mutex<Vec<File>>,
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
        // While this is held, nobody takes a folder that has no lock file yet for a leftover.
        let creating = File::open(&all)?;
        creating.lock_shared()?;
        let path = all.join(format!("{:016x}", fastrand::u64(..)));
        create_private_dir(&path)?;
        // The lock file gets its name only once it is held, or the folder would look abandoned.
        let lock = Dir::open(&path)?.create("lock.new", 0o600)?;
        lock.lock()?;
        fs_err::rename(path.join("lock.new"), path.join(LOCK))?;
        Ok(Self { path, _lock: lock, other_locks: Mutex::default() })
    }

    /// The paths of all scratch folders, in use or abandoned, newest first.
    pub fn all_paths(state: &Path) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(state.join(ALL_FOLDERS)).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        let created = |path: &PathBuf| path.join(LOCK).metadata().and_then(|meta| meta.modified());
        paths.sort_by_cached_key(|path| std::cmp::Reverse(created(path).ok()));
        paths
    }

    /// Takes over each folder whose command was killed. One that a kill has left half made or half
    /// removed is removed on the way.
    pub fn abandoned(state: &Path) -> impl Iterator<Item = Self> {
        Self::all_paths(state).into_iter().filter_map(|path| {
            let Ok(lock) = File::open(path.join(LOCK)) else {
                remove_if_lockless(&path);
                return None;
            };
            lock.try_lock().ok()?;
            Some(Self { path, _lock: lock, other_locks: Mutex::default() })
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

    /// Marks `folder` as in use for as long as this command lives.
    pub fn share_lock_on(&self, folder: &Path) -> io::Result<()> {
        let lock = File::from(fs_err::File::open(folder)?);
        lock.lock_shared()?;
        self.other_locks.lock().push(lock);
        Ok(())
    }

    /// Takes the lock `file` for as long as this command lives. False if another command has it.
    pub fn try_lock_on(&self, file: &Path) -> io::Result<bool> {
        let lock = File::from(fs_err::File::create(file)?);
        match lock.try_lock() {
            Ok(()) => self.other_locks.lock().push(lock),
            Err(std::fs::TryLockError::WouldBlock) => return Ok(false),
            Err(std::fs::TryLockError::Error(error)) => return Err(error),
        }
        Ok(true)
    }

    /// Has a cgroup removed with this folder, also after a kill. Call it before making the cgroup.
    pub fn also_remove_cgroup(&self, cgroup: &Path) -> io::Result<()> {
        let links = self.folder(CGROUPS)?;
        std::os::unix::fs::symlink(cgroup, links.join(links.read_dir()?.count().to_string()))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten();
        for link in entries(&self.path.join(CGROUPS)) {
            let _ = link.path().read_link().and_then(|cgroup| remove_cgroup(&cgroup));
        }
        // The lock goes last, so that after a kill the next command removes what is left.
        for entry in entries(&self.path).filter(|entry| entry.file_name() != LOCK) {
            let _ = remove_tree(&entry.path());
        }
        let _ = remove_tree(&self.path);
    }
}

/// Removes a scratch folder that has no lock file, unless a command may be making it just now.
fn remove_if_lockless(folder: &Path) {
    let is_leftover = || {
        let all = File::open(folder.parent()?).ok()?;
        all.try_lock().ok()?;
        Some(!folder.join(LOCK).try_exists().ok()?)
    };
    if is_leftover() == Some(true) {
        let _ = remove_tree(folder);
    }
}

/// Removes a cgroup and those in it. A cgroup's files go with it, and cannot be removed by themselves.
fn remove_cgroup(cgroup: &Path) -> io::Result<()> {
    for entry in cgroup.read_dir()?.flatten() {
        if entry.file_type()?.is_dir() {
            remove_cgroup(&entry.path())?;
        }
    }
    let (tries, interval) = CGROUP_TRIES;
    for _ in 1..tries {
        match std::fs::remove_dir(cgroup) {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                std::thread::sleep(interval)
            }
            result => return result,
        }
    }
    std::fs::remove_dir(cgroup)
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

    #[test]
    fn a_folder_with_no_lock_is_removed_unless_one_is_being_made() {
        let state = tempfile::tempdir().unwrap();
        Dir::open(state.path()).unwrap().write("scratch/half/home/file", b"", 0o600).unwrap();
        let creating = File::open(state.path().join(ALL_FOLDERS)).unwrap();
        creating.lock_shared().unwrap();
        assert_eq!(Scratch::abandoned(state.path()).count(), 0);
        assert_eq!(Scratch::all_paths(state.path()).len(), 1);

        drop(creating);
        assert_eq!(Scratch::abandoned(state.path()).count(), 0);
        assert!(Scratch::all_paths(state.path()).is_empty());
    }
}
