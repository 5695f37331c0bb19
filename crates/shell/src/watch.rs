//! What a captured state depends on, and whether that has changed.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use runpen_files::OsText;
use serde::{Deserialize, Serialize};

/// Inode, size, and the times of the last write and the last change.
type Stamp = (u64, u64, [i64; 4]);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub path: OsText,
    seen: Seen,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Seen {
    /// `None` while there is no such file.
    File(Option<Stamp>),
    /// A folder's names that end so.
    Names(OsText, Vec<OsText>),
}

fn stamp(path: &Path) -> Option<Stamp> {
    let meta = path.metadata().ok()?;
    Some((
        meta.ino(),
        meta.size(),
        [meta.mtime(), meta.mtime_nsec(), meta.ctime(), meta.ctime_nsec()],
    ))
}

fn names(folder: &Path, ending: &OsText) -> Vec<OsText> {
    let all =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let is_match = |name: &[u8]| name.ends_with(ending.bytes()) && !name.starts_with(b".");
    let mut names: Vec<_> = all.filter(|name| is_match(name.as_bytes())).map(OsText).collect();
    names.sort();
    names
}

impl Watch {
    pub fn file(path: &Path) -> Self {
        Self { path: path.into(), seen: Seen::File(stamp(path)) }
    }

    pub fn names(folder: &Path, ending: &str) -> Self {
        Self {
            path: folder.into(),
            seen: Seen::Names(ending.into(), names(folder, &ending.into())),
        }
    }

    /// Whether it is a file that the shell read.
    pub fn was_read(&self) -> bool {
        matches!(self.seen, Seen::File(Some(_)))
    }

    pub fn has_changed(&self) -> bool {
        match &self.seen {
            Seen::File(before) => stamp(self.path.path()) != *before,
            Seen::Names(ending, before) => names(self.path.path(), ending) != *before,
        }
    }
}
