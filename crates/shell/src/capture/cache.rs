//! The file in which a captured state is kept until something that it came from changes.
//!
//! A file holds the length of its head, the head, and then the definitions. The head is a
//! [`Captured`] without definitions, which is all that most commands need.
//!
//! Invariant: a state is one file, replaced atomically, so no reader sees half of one.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use runpen_files::{create_private_dir, replace_file};
use serde::{Deserialize, Serialize};

use super::process::capture_script;
use super::source::RcSource;
use super::watch::Watch;
use crate::reach::NameSummary;
use crate::state::State;

/// Raise this when the layout of [`Captured`] changes, or what goes into it.
const FORMAT: u8 = 3;
const MAX_HEAD_LEN: u32 = 16 << 20;

/// The state of the user's shell, with what tells whether it is still current.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Captured {
    pub(super) watches: Vec<Watch>,
    /// Set if the capture failed: when to try again, in seconds since the Unix epoch.
    pub(super) retry_at: Option<u64>,
    /// A message that says why the state may lack something, and how to fix that.
    pub problem: Option<String>,
    /// A number that tells this capture from any other.
    pub serial: u128,
    pub(super) names: NameSummary,
    pub state: State,
}

impl Captured {
    /// The files that the shell was seen to read or run.
    pub fn files_read(&self) -> impl Iterator<Item = &Path> {
        self.watches.iter().filter(|watch| watch.is_existing_file()).map(Watch::path)
    }

    /// Whether the rc should be read again.
    pub fn is_stale(&self) -> bool {
        self.retry_at.is_some_and(|time| since_epoch().as_secs() >= time)
            || self.watches.iter().any(Watch::has_changed)
    }
}

pub fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub struct CacheFile {
    path: PathBuf,
}

impl CacheFile {
    /// The file of the state that every run can use.
    pub fn shared(source: &RcSource) -> Self {
        Self::new(source, &[])
    }

    /// The file of the state for runs that hide the same folders as `source`.
    pub fn for_hidden_folders(source: &RcSource) -> Self {
        Self::new(source, &source.hidden)
    }

    fn new(source: &RcSource, hidden: &[PathBuf]) -> Self {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&[FORMAT, source.on_terminal.into()]);
        hasher.update(capture_script(source.family).as_bytes());
        for path in source.rc_files().iter().chain([&source.shell]).chain(hidden) {
            hasher.update(path.as_os_str().as_encoded_bytes()).update(&[0]);
        }
        let name = format!("{}-{}", source.family.name(), &hasher.finalize().to_hex()[..16]);
        Self { path: source.cache_folder.join(name) }
    }

    /// Waits until no other process is capturing `source`. Dropping the result releases the lock.
    pub fn lock(source: &RcSource) -> io::Result<File> {
        create_private_dir(&source.cache_folder)?;
        let file = File::create(Self::shared(source).path.with_extension("lock"))?;
        file.lock()?;
        Ok(file)
    }

    pub fn read(&self) -> Option<Captured> {
        let mut file = File::open(&self.path).ok()?;
        let mut captured = read_head(&mut file)?;
        let mut definitions = Vec::new();
        file.read_to_end(&mut definitions).ok()?;
        captured.state.definitions = postcard::from_bytes(&definitions).ok()?;
        Some(captured)
    }

    pub fn read_without_definitions(&self) -> Option<Captured> {
        read_head(&mut File::open(&self.path).ok()?)
    }

    /// `captured` is changed only while its head is encoded.
    pub fn write(&self, captured: &mut Captured) -> io::Result<()> {
        let definitions = std::mem::take(&mut captured.state.definitions);
        let head = postcard::to_stdvec(captured);
        captured.state.definitions = definitions;
        let head = head.map_err(io::Error::other)?;
        let body = postcard::to_stdvec(&captured.state.definitions).map_err(io::Error::other)?;
        let head_len = (head.len() as u32).to_le_bytes();
        replace_file(&self.path, &[&head_len[..], &head, &body].concat())
    }
}

fn read_head(file: &mut File) -> Option<Captured> {
    let mut len = [0; 4];
    file.read_exact(&mut len).ok()?;
    let len = u32::from_le_bytes(len);
    if len >= MAX_HEAD_LEN {
        return None;
    }
    let mut head = vec![0; len as usize];
    file.read_exact(&mut head).ok()?;
    postcard::from_bytes(&head).ok()
}
