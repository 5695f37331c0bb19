//! How a live run lets a sweep go on beside it.
//!
//! Others hold the content lock for as long as they use the store. A run may last for days, so it
//! holds that lock only until it is listed. From then on it *pins* each piece that it finds stored
//! already, by adding the hash to a file. A sweep keeps all that is pinned, and the run's own pack.
//!
//! Invariant: a piece is looked up and pinned in one step, during which no sweep changes the index.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::content_lock;
use crate::hash::Hash;
use crate::index::Index;
use crate::layout::{PINS, SWEEPS, format_id, numbers_in};

/// How often, and at what interval, a sweep tries for the index. A run that is stopped may hold it.
const LOCK_TRIES: (u32, Duration) = (2000, Duration::from_millis(1));

/// The pins of the run that this process writes.
pub struct Pins {
    store: PathBuf,
    path: PathBuf,
    pinned: HashSet<Hash>,
    guard: Guard,
}

/// What keeps a sweep from taking the run's content.
enum Guard {
    ContentLock { _lock: Option<Arc<File>> },
    PinFile { file: File, sweeps: File, sweeps_seen: u64 },
}

impl Pins {
    /// Waits for any sweep, and keeps the next one from starting.
    pub fn new(store: &Path, pack: u64) -> Self {
        Self {
            store: store.into(),
            path: store.join(PINS).join(format_id(pack)),
            pinned: HashSet::new(),
            guard: Guard::ContentLock { _lock: content_lock::shared_apart(store) },
        }
    }

    /// Gives up the content lock. The run must be listed, so that a sweep finds its events.
    pub fn admit_sweeps(&mut self) -> io::Result<()> {
        let sweeps = open_sweeps(&self.store)?;
        let sweeps_seen = sweeps.metadata()?.len();
        let file = File::create(&self.path)?;
        file.lock()?;
        file.write_all_at(Vec::from_iter(self.pinned.iter().map(|hash| hash.0)).as_flattened(), 0)?;
        self.guard = Guard::PinFile { file, sweeps, sweeps_seen };
        Ok(())
    }

    /// Goes back to the content lock, once the run's events name all that it needs.
    pub fn release(&mut self, index: &Index) {
        self.guard = Guard::ContentLock { _lock: content_lock::shared(&self.store) };
        index.forget();
        let _ = std::fs::remove_file(&self.path);
    }

    /// Returns whether the index has this piece, which then stays for as long as the run lives.
    pub fn pin(&mut self, hash: Hash, index: &Index) -> io::Result<bool> {
        if self.pinned.contains(&hash) {
            return Ok(true);
        }
        if let Guard::PinFile { file, sweeps, sweeps_seen } = &mut self.guard {
            let _between_sweeps = SharedLock::take(sweeps)?;
            let sweep_count = sweeps.metadata()?.len();
            if std::mem::replace(sweeps_seen, sweep_count) != sweep_count {
                index.forget();
            }
            if index.find(hash).is_none() {
                return Ok(false);
            }
            file.write_all_at(&hash.0, (self.pinned.len() * hash.0.len()) as u64)?;
        }
        self.pinned.insert(hash);
        Ok(true)
    }

    /// Does `work` while no sweep changes the index.
    pub fn between_sweeps(&self, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let Guard::PinFile { sweeps, .. } = &self.guard else { return work() };
        let _between_sweeps = SharedLock::take(sweeps)?;
        work()
    }
}

struct SharedLock<'a>(&'a File);

impl<'a> SharedLock<'a> {
    fn take(file: &'a File) -> io::Result<Self> {
        loop {
            match file.lock_shared() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                locked => return locked.map(|()| Self(file)),
            }
        }
    }
}

impl Drop for SharedLock<'_> {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn open_sweeps(store: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(store.join(SWEEPS))
}

/// A run that was live when a sweep began.
pub struct LiveRun {
    pub pack: u64,
    /// It stays readable if the run ends meanwhile.
    pin_file: File,
}

impl LiveRun {
    /// Finds the live runs, and removes the pins of killed ones. The caller must hold the content lock
    /// alone, so that no run starts.
    pub fn all(store: &Path) -> io::Result<Vec<Self>> {
        let mut live = Vec::new();
        for pack in numbers_in(&store.join(PINS))? {
            let path = store.join(PINS).join(format_id(pack));
            let pin_file = match File::open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            if pin_file.try_lock_shared().is_ok() {
                let _ = std::fs::remove_file(path);
            } else {
                live.push(Self { pack, pin_file });
            }
        }
        Ok(live)
    }

    /// The run's pins. Call it once, after [`hold_off_live_runs`].
    pub fn pinned(&self) -> io::Result<Vec<Hash>> {
        let mut bytes = Vec::new();
        (&self.pin_file).read_to_end(&mut bytes)?;
        Ok(bytes.as_chunks().0.iter().copied().map(Hash).collect())
    }
}

/// Makes live runs wait until the result is dropped, and then read the index afresh. `None` if one of
/// them does not let go.
pub fn hold_off_live_runs(store: &Path) -> io::Result<Option<File>> {
    let sweeps = open_sweeps(store)?;
    let (tries, interval) = LOCK_TRIES;
    for _ in 0..tries {
        if sweeps.try_lock().is_ok() {
            // The count is the file's length, which can grow even on a full disk.
            sweeps.set_len(sweeps.metadata()?.len() + 1)?;
            return Ok(Some(sweeps));
        }
        std::thread::sleep(interval);
    }
    Ok(None)
}
