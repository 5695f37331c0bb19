//! The store's folder. Its methods for runs are in `run`, and others in `sweep` and `bundle`.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runpen_files::{Dir, create_private_dir};

use crate::error::Error;
use crate::layout::{
    CACHE, DRAFTS, FORMAT, FORMAT_VERSION, INDEX, OLDER_FORMATS, PACKS, PINS, RUNS, SUMMARY,
    TRUSTED, VERDICT, is_run_id, names_in, random_number, write_format,
};
use crate::objects::Objects;

/// A folder of recorded runs.
#[derive(Clone)]
pub struct Store {
    pub(crate) root: PathBuf,
    /// Content that this store can refer to without holding it.
    base: Option<Arc<Objects>>,
}

impl Store {
    /// Opens the store at `root`. Nothing is created until a run is.
    pub fn open(root: &Path) -> Result<Self, Error> {
        match fs_err::read_to_string(root.join(FORMAT)) {
            Ok(found)
                if found.trim() != FORMAT_VERSION && !OLDER_FORMATS.contains(&found.trim()) =>
            {
                Err(Error::Format { root: root.to_owned(), found: found.trim().to_owned() })
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(Self { root: root.to_owned(), base: None }),
        }
    }

    /// A throwaway store that holds only what `base` lacks.
    pub fn on_top_of(base: Arc<Objects>, root: &Path) -> Self {
        Self { root: root.to_owned(), base: Some(base) }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Creates the store's folders and its `format` file, where they are missing.
    pub fn create_layout(&self) -> io::Result<()> {
        for folder in [RUNS, DRAFTS, PACKS, INDEX, PINS] {
            create_private_dir(&self.root.join(folder))?;
        }
        let root = Dir::open(&self.root)?;
        if root.meta(FORMAT).is_err() {
            root.set_mode(0o700)?;
            write_format(&self.root)?;
        }
        Ok(())
    }

    /// The store's content, as the run with this number sees it.
    pub(crate) fn objects_of_run(&self, number: u64) -> Objects {
        Objects::new(&self.root, number, self.base.clone())
    }

    /// A new pack, for content that belongs to no run. It also reads the content of `run`, which
    /// that run may not have published.
    pub fn pack_on_top_of(&self, run: Arc<Objects>) -> Objects {
        Objects::new(&self.root, random_number(), Some(run))
    }

    /// Stores the verdict of a run's newest replay.
    pub fn keep_verdict(&self, id: &str, verdict: &serde_json::Value) -> io::Result<()> {
        Dir::open(&self.run_folder(id))?.write(VERDICT, verdict.to_string().as_bytes(), 0o600)
    }

    /// The verdict of a run's newest replay, if it has had one.
    pub fn verdict(&self, id: &str) -> Option<serde_json::Value> {
        serde_json::from_slice(&std::fs::read(self.run_folder(id).join(VERDICT)).ok()?).ok()
    }

    /// Lets an imported run borrow the dependency folders of the project that it is listed under.
    pub fn mark_trusted(&self, id: &str) -> io::Result<()> {
        Dir::open(&self.run_folder(id))?.write(TRUSTED, b"", 0o600)
    }

    pub fn is_trusted(&self, id: &str) -> bool {
        self.run_folder(id).join(TRUSTED).exists()
    }

    /// While the result lasts, no other import can take an id that is free now.
    pub fn lock_ids(&self) -> io::Result<std::fs::File> {
        runpen_files::lock_folder(&self.root.join(RUNS))
    }

    pub fn has_run(&self, id: &str) -> bool {
        is_run_id(id) && self.run_folder(id).exists()
    }

    /// The runs that ever started, whether or not they can be read.
    pub fn run_ids(&self) -> io::Result<Vec<String>> {
        let has_started = |id: &String| self.run_folder(id).join(SUMMARY).exists();
        Ok(names_in(&self.root.join(RUNS))?.into_iter().filter(has_started).collect())
    }

    /// Reads a file that only saves time. The file may be missing or stale.
    pub fn read_cache(&self, name: &str) -> Option<Vec<u8>> {
        let mut bytes = std::fs::read(self.root.join(CACHE).join(name)).ok()?;
        let checksum = bytes.split_off(bytes.len().checked_sub(4)?);
        (checksum == crc32fast::hash(&bytes).to_le_bytes()).then_some(bytes)
    }

    pub fn write_cache(&self, name: &str, mut bytes: Vec<u8>) -> io::Result<()> {
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Dir::open(&self.root)?.write(Path::new(CACHE).join(name), &bytes, 0o600)
    }

    pub(crate) fn run_folder(&self, id: &str) -> PathBuf {
        self.root.join(RUNS).join(id)
    }
}
