//! A file or folder that a captured state depends on, and whether it has changed.
//!
//! These types are part of the cache file, so the order of their fields and variants is fixed.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use runpen_files::OsText;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub path: OsText,
    baseline: Baseline,
}

/// What was at the path when the watch was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Baseline {
    /// `None` if there was no such file.
    File(Option<Fingerprint>),
    /// The names in a folder that end with `suffix`, sorted.
    Listing { suffix: OsText, names: Vec<OsText> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Fingerprint {
    inode: u64,
    size: u64,
    /// Seconds and nanoseconds.
    mtime: [i64; 2],
    ctime: [i64; 2],
}

impl Watch {
    /// Watches a file, which need not exist.
    pub fn file(path: &Path) -> Self {
        Self { path: path.into(), baseline: Baseline::File(fingerprint(path)) }
    }

    /// Watches which names in `folder` end with `suffix`.
    pub fn listing(folder: &Path, suffix: &str) -> Self {
        let suffix = OsText::from(suffix);
        let names = list(folder, &suffix);
        Self { path: folder.into(), baseline: Baseline::Listing { suffix, names } }
    }

    pub fn path(&self) -> &Path {
        self.path.path()
    }

    /// Whether this watches a file that existed when the watch was made.
    pub fn is_existing_file(&self) -> bool {
        matches!(self.baseline, Baseline::File(Some(_)))
    }

    pub fn has_changed(&self) -> bool {
        match &self.baseline {
            Baseline::File(before) => fingerprint(self.path()) != *before,
            Baseline::Listing { suffix, names } => list(self.path(), suffix) != *names,
        }
    }
}

fn fingerprint(path: &Path) -> Option<Fingerprint> {
    let meta = path.metadata().ok()?;
    Some(Fingerprint {
        inode: meta.ino(),
        size: meta.size(),
        mtime: [meta.mtime(), meta.mtime_nsec()],
        ctime: [meta.ctime(), meta.ctime_nsec()],
    })
}

/// The names that the pattern `*SUFFIX` matches in `folder`, sorted.
fn list(folder: &Path, suffix: &OsText) -> Vec<OsText> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let is_match = |name: &[u8]| name.ends_with(suffix.bytes()) && !name.starts_with(b".");
    let mut names: Vec<_> = entries
        .map(|entry| entry.file_name())
        .filter(|name| is_match(name.as_bytes()))
        .map(OsText)
        .collect();
    names.sort();
    names
}
