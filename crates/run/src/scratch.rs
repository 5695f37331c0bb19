//! A run's temporary folder. Those of runs that were killed go at the next command.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use runpen_files::{Dir, create_private_dir, remove_tree};

const LOCK: &str = "lock";

pub struct Scratch {
    path: PathBuf,
    _lock: File,
    last_acts: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

/// Removes the folders of runs that were killed, each after `settle` has seen it.
pub fn reap(state: &Path, mut settle: impl FnMut(&Path)) {
    for folder in
        std::fs::read_dir(state.join("scratch")).into_iter().flatten().flatten().map(|it| it.path())
    {
        if let Ok(lock) = File::open(folder.join(LOCK))
            && lock.try_lock().is_ok()
        {
            settle(&folder);
            let _ = remove_tree(&folder);
        }
    }
}

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn new(state: &Path) -> io::Result<Self> {
        let all = state.join("scratch");
        create_private_dir(&all)?;
        let path = all.join(format!("{:016x}", fastrand::u64(..)));
        create_private_dir(&path)?;
        // It gets its name only once it is held.
        let lock = Dir::open(&path)?.create("lock.new", 0o600)?;
        lock.lock()?;
        fs_err::rename(path.join("lock.new"), path.join(LOCK))?;
        Ok(Self { path, _lock: lock, last_acts: Mutex::default() })
    }

    /// It is not done if the run is killed.
    pub fn before_removal(&self, act: impl FnOnce() + Send + 'static) {
        crate::lock(&self.last_acts).push(Box::new(act));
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
        crate::lock(&self.last_acts).drain(..).for_each(|act| act());
        let _ = remove_tree(&self.path);
    }
}
