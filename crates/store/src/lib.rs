//! Where runs are kept: their logs, and the content that they share.
//!
//! It keeps what it is given and interprets none of it. It knows no agent, no box and no secret:
//! masking happens before anything arrives here.

mod bodies;
mod bundle;
mod event;
mod hash;
mod hold;
mod index;
mod log;
mod objects;
mod parts;
mod run;
mod sweep;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use runpen_files::{Dir, create_private_dir};

pub use bodies::Body;
pub use event::*;
pub use hash::Hash;
pub use objects::Objects;
pub use parts::Part;
pub use run::{RunReader, RunWriter, Status, Summary, is_run_id};
pub use sweep::Upkeep;

const FORMAT_VERSION: &str = "1";
const RUNS: &str = "runs";
const DRAFTS: &str = "drafts";
const VERDICT: &str = "verdict.json";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the store at `{}` has format {found}, and this runpen reads format {FORMAT_VERSION}", root.display())]
    Format { root: PathBuf, found: String },
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct Store {
    root: PathBuf,
    /// Content that this store can refer to without holding it.
    base: Option<Arc<Objects>>,
}

impl Store {
    /// Opens the store at `root`. Nothing is created until a run is.
    pub fn open(root: &Path) -> Result<Self, Error> {
        match fs_err::read_to_string(root.join("format")) {
            Ok(found) if found.trim() != FORMAT_VERSION => {
                return Err(Error::Format {
                    root: root.to_owned(),
                    found: found.trim().to_owned(),
                });
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
        Ok(Self { root: root.to_owned(), base: None })
    }

    /// A throwaway store that holds only what `base` lacks.
    pub fn on_top_of(base: Arc<Objects>, root: &Path) -> Self {
        Self { root: root.to_owned(), base: Some(base) }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn create_run(&self) -> io::Result<RunWriter> {
        self.prepare()?;
        RunWriter::create(self, RUNS)
    }

    /// A run that nobody sees until it is put in place, whole.
    pub fn create_draft(&self) -> io::Result<RunWriter> {
        self.prepare()?;
        RunWriter::create(self, DRAFTS)
    }

    fn prepare(&self) -> io::Result<()> {
        for folder in [RUNS, DRAFTS, "packs", "index"] {
            create_private_dir(&self.root.join(folder))?;
        }
        let root = Dir::open(&self.root)?;
        if root.meta("format").is_err() {
            root.set_mode(0o700)?;
            root.write("format", format!("{FORMAT_VERSION}\n").as_bytes(), 0o600)?;
        }
        Ok(())
    }

    /// For content that belongs to no run, beside that of one which may not have published its own.
    pub fn pack_on_top_of(&self, run: Arc<Objects>) -> Objects {
        Objects::new(&self.root, fastrand::u64(..1 << 40), Some(run))
    }

    /// Keeps what the newest replay of a run came to.
    pub fn keep_verdict(&self, id: &str, verdict: &serde_json::Value) -> io::Result<()> {
        Dir::open(&self.run_folder(id))?.write(VERDICT, verdict.to_string().as_bytes(), 0o600)
    }

    pub fn verdict(&self, id: &str) -> Option<serde_json::Value> {
        serde_json::from_slice(&std::fs::read(self.run_folder(id).join(VERDICT)).ok()?).ok()
    }

    pub fn has_run(&self, id: &str) -> bool {
        is_run_id(id) && self.run_folder(id).exists()
    }

    /// The runs that ever started, whether or not they can be read.
    pub fn run_ids(&self) -> io::Result<Vec<String>> {
        let has_started = |id: &String| self.run_folder(id).join(run::SUMMARY).exists();
        Ok(names_in(&self.root.join(RUNS))?.into_iter().filter(has_started).collect())
    }

    pub fn open_run(&self, id: &str) -> io::Result<RunReader> {
        RunReader::open(self, id)
    }

    /// Every run, newest first.
    pub fn runs(&self) -> io::Result<Vec<(Summary, Status)>> {
        let ids = names_in(&self.root.join(RUNS))?;
        // A folder with no summary belongs to a run whose agent has not started.
        let read = |id: &String| run::read_summary(&self.run_folder(id)).ok();
        let mut runs: Vec<_> = match ids.len() {
            ..500 => ids.iter().filter_map(read).collect(),
            _ => ids.par_iter().filter_map(read).collect(),
        };
        runs.sort_by(|(a, _), (b, _)| (b.started_us, &b.id).cmp(&(a.started_us, &a.id)));
        Ok(runs)
    }

    /// Reads a file that only saves time. It may be missing or stale.
    pub fn read_cache(&self, name: &str) -> Option<Vec<u8>> {
        let mut bytes = std::fs::read(self.root.join("cache").join(name)).ok()?;
        let checksum = bytes.split_off(bytes.len().checked_sub(4)?);
        (checksum == crc32fast::hash(&bytes).to_le_bytes()).then_some(bytes)
    }

    pub fn write_cache(&self, name: &str, mut bytes: Vec<u8>) -> io::Result<()> {
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Dir::open(&self.root)?.write(Path::new("cache").join(name), &bytes, 0o600)
    }

    fn run_folder(&self, id: &str) -> PathBuf {
        self.root.join(RUNS).join(id)
    }
}

/// None if there is no such folder.
fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    match fs_err::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|it| Ok(it?.file_name().to_string_lossy().into_owned())).collect(),
    }
}

fn damaged(what: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the store is damaged: {what}"))
}

/// A panic elsewhere must not stop what is left from being written.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[cfg(test)]
mod tests;
