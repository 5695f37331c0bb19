//! A run's temporary folder. Those of runs that were killed go when the next one starts.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, create_private_dir, remove_tree};

const LOCK: &str = "lock";

pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    pub fn new(state: &Path) -> io::Result<Self> {
        let all = state.join("scratch");
        create_private_dir(&all)?;
        for entry in fs_err::read_dir(&all)?.flatten() {
            if let Ok(lock) = File::open(entry.path().join(LOCK))
                && lock.try_lock().is_ok()
            {
                let _ = remove_tree(&entry.path());
            }
        }
        let path = all.join(format!("{:016x}", fastrand::u64(..)));
        create_private_dir(&path)?;
        // It gets its name only once it is held.
        let lock = Dir::open(&path)?.create("lock.new", 0o600)?;
        lock.lock()?;
        fs_err::rename(path.join("lock.new"), path.join(LOCK))?;
        Ok(Self { path, _lock: lock })
    }

    /// No other run's has this name.
    pub fn name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// A folder in it, made if it is missing.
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
