//! The list of what a run did to files that no checkpoint holds, beside the files that were saved.
//!
//! [`Line`] is a stored format: add to it, never rename. The folder is private and no part of the
//! store, since it has the files as they were, with nothing masked.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;

use runpen_files::{Kind, Meta, OsText};
use serde::{Deserialize, Serialize};

use crate::write::Location;

pub(crate) const LIST_FILE: &str = "list";

/// Tells, without reading a file, whether it has changed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    size: u64,
    mtime_ns: i64,
    mode: u32,
}

impl Stamp {
    /// The stamp of a file of which only a checkpoint is left.
    pub(crate) fn of_lost_file(size: u64, mtime_ns: i64) -> Self {
        Self { inode: 0, size, mtime_ns, mode: 0 }
    }

    pub fn mtime_ns(self) -> i64 {
        self.mtime_ns
    }

    /// Whether `meta` is of a saved copy of this file that nothing has written since.
    pub fn is_of_unchanged_copy(self, meta: Meta) -> bool {
        (self.size, self.mtime_ns) == (meta.size, meta.mtime_ns)
    }

    /// Whether `meta` is of this file, or of a copy that an undo or a redo has put in its place.
    pub fn matches(self, meta: Meta) -> bool {
        self == Self { inode: self.inode, ..meta.into() }
    }
}

impl From<Meta> for Stamp {
    fn from(Meta { kind, inode, size, mtime_ns, mode, .. }: Meta) -> Self {
        match kind {
            // A folder's size and time change with what it holds.
            Kind::Dir => Self { inode: 0, size: 0, mtime_ns: 0, mode },
            _ => Self { inode, size, mtime_ns, mode },
        }
    }
}

/// What was at a path before the box changed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Original {
    Nothing,
    /// The content is in the file that has this number for its name.
    File {
        number: u64,
        mode: u32,
    },
    Symlink(OsText),
    /// A folder whose mode the box set.
    Folder {
        mode: u32,
    },
    /// The newest checkpoint has it. It has grown too large for the next, or is left out otherwise.
    InCheckpoint,
    /// A file that could not be saved, for this reason.
    Unsaved(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Line {
    pub root: usize,
    pub path: OsText,
    /// The index of the run's newest checkpoint at the time.
    pub checkpoint: usize,
    pub fact: Fact,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fact {
    /// The box is about to change the path for the first time in this step.
    Before(Original, Option<Stamp>),
    /// How the box has left the path.
    After(Option<Stamp>),
}

/// What a run did to one path.
#[derive(Debug)]
pub struct SavedChange {
    pub original: Original,
    pub original_stamp: Option<Stamp>,
    /// The index of the last checkpoint before the box changed the original.
    pub checkpoint: usize,
    /// How the box left the path. The outer `None` means that the run was killed before it could tell.
    pub left_as: Option<Option<Stamp>>,
    /// Somebody else made a change between two of the box's.
    pub has_interleaved_change: bool,
}

/// The list of one run.
pub struct SavedList {
    pub folder: PathBuf,
}

/// What the lines so far say of one path.
#[derive(Default)]
struct Progress {
    change: Option<SavedChange>,
    left_as: Option<Option<Stamp>>,
}

impl SavedList {
    /// Each path that the box changed after the checkpoint at this index. There are none if the run
    /// saved nothing, or its files have been removed.
    pub fn changes_since(&self, checkpoint: usize) -> io::Result<BTreeMap<Location, SavedChange>> {
        let list = match File::open(self.folder.join(LIST_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
            list => list?,
        };
        let mut paths: BTreeMap<_, Progress> = BTreeMap::new();
        for line in BufReader::new(list).split(b'\n') {
            // A kill may have cut a line short.
            let Ok(line) = serde_json::from_slice::<Line>(&line?) else { continue };
            let location = Location { root: line.root, path: line.path.path().into() };
            let is_wanted = line.checkpoint >= checkpoint;
            paths.entry(location).or_default().advance(line, is_wanted);
        }
        let changed = paths.into_iter().filter_map(|(location, Progress { change, left_as })| {
            let change = change.filter(|change| left_as != Some(change.original_stamp))?;
            Some((location, SavedChange { left_as, ..change }))
        });
        Ok(changed.collect())
    }

    pub fn exists(&self) -> bool {
        self.folder.join(LIST_FILE).exists()
    }
}

impl Progress {
    /// `is_wanted` says whether the line is from the part of the run that is asked about.
    fn advance(&mut self, line: Line, is_wanted: bool) {
        let earlier = self.left_as.take();
        let (original, original_stamp) = match line.fact {
            Fact::Before(original, stamp) => {
                if let Some(change) = &mut self.change {
                    let is_others = |left| left != stamp && original != Original::InCheckpoint;
                    change.has_interleaved_change |= earlier.is_some_and(is_others);
                }
                (original, stamp)
            }
            Fact::After(stamp) => {
                self.left_as = Some(stamp);
                let Some(earlier) = earlier.filter(|earlier| *earlier != stamp) else { return };
                let reason = "a program of the run had it open since an earlier step";
                (Original::Unsaved(reason.into()), earlier)
            }
        };
        // A file that was only opened, and that somebody else then changed, starts anew.
        let was_untouched = |change: &SavedChange| earlier == Some(change.original_stamp);
        let starts_anew = self.left_as.is_none() && self.change.as_ref().is_some_and(was_untouched);
        if is_wanted && (self.change.is_none() || starts_anew) {
            self.change = Some(SavedChange {
                original,
                original_stamp,
                checkpoint: line.checkpoint,
                left_as: None,
                has_interleaved_change: false,
            });
        }
    }
}
