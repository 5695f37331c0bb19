//! Saves a file that no checkpoint holds, just before the box changes it.
//!
//! A file is saved before its first change in each step. One that is about to lose its name is saved
//! by a hard link, and one that is about to be written by a copy.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use runpen_checkpoint::Node;
use runpen_files::{Dir, Kind, Meta, create_private_dir};
use rustix::fs::{AtFlags, linkat};

use crate::hard_links::folder_and_name;
use crate::saved_list::{Fact, LIST_FILE, Line, Original, Stamp};
use crate::write::Location;

/// The most bytes that one run saves. Half of it is kept for files that the run has not saved before.
pub const SAVE_BUDGET: u64 = 2 << 30;
/// The least that a saved file takes on a disk.
const BLOCK_LEN: u64 = 4096;

/// What is about to happen to a file's content.
#[derive(Clone, Copy, PartialEq)]
pub enum Threat {
    /// It stays as it is, but loses this name.
    Unlinking,
    /// It stays as it is, under another name.
    Moving,
    Overwriting,
    NewMode,
}

pub struct Saver {
    path: PathBuf,
    /// The folder and its list, which are made for the first line.
    open: Option<(Dir, File)>,
    pub budget: u64,
    bytes_saved: u64,
    files_saved: u64,
    known: HashMap<Location, Known>,
    has_lost_a_line: bool,
    /// The index of the run's newest checkpoint.
    pub checkpoint: usize,
    pub step: u32,
}

/// What the list last said of a path.
struct Known {
    step: u32,
    original: Original,
    original_stamp: Option<Stamp>,
    stamp: Option<Stamp>,
    /// Whether `original` is the only one that the list has for the path.
    is_first: bool,
}

impl Saver {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            open: None,
            budget: SAVE_BUDGET,
            bytes_saved: 0,
            files_saved: 0,
            known: HashMap::new(),
            has_lost_a_line: false,
            checkpoint: 0,
            step: 0,
        }
    }

    /// Saves the entry at `location`, unless this step has done that and nobody else has changed it since.
    /// `meta` is `None` if nothing is there.
    pub fn save(&mut self, roots: &[Dir], location: &Location, meta: Option<Meta>, threat: Threat) {
        let stamp = meta.map(Stamp::from);
        let earlier = self.known.get(location);
        let is_first = earlier.is_none_or(|known| known.is_first && known.original_stamp == stamp);
        let original = match (earlier, meta) {
            (Some(known), _) if known.step == self.step && known.stamp == stamp => return,
            (Some(known), _) if known.original_stamp == stamp => known.original.clone(),
            (_, None) => Original::Nothing,
            (_, Some(meta)) => {
                let budget = if is_first { self.budget } else { self.budget / 2 };
                let threat =
                    if threat == Threat::Moving && !is_first { Threat::Unlinking } else { threat };
                self.keep(roots, location, meta, threat, budget)
                    .unwrap_or_else(|error| Original::Unsaved(error.to_string()))
            }
        };
        self.note_original(location, original, stamp, is_first);
    }

    /// Notes a path that the newest checkpoint covered as `node`, and that the one after it leaves out.
    pub fn note_left_out(&mut self, location: &Location, node: &Option<Node>) {
        let (original, stamp) = match *node {
            Some(Node::File { size, mtime_ns, .. }) => {
                (Original::InCheckpoint, Some(Stamp::of_lost_file(size, mtime_ns)))
            }
            Some(Node::Symlink { mtime_ns, .. }) => {
                (Original::InCheckpoint, Some(Stamp::of_lost_file(0, mtime_ns)))
            }
            _ => (Original::Nothing, None),
        };
        self.note_original(location, original, stamp, false);
    }

    fn note_original(
        &mut self,
        location: &Location,
        original: Original,
        stamp: Option<Stamp>,
        is_first: bool,
    ) {
        self.add_line(location, Fact::Before(original.clone(), stamp));
        let known = Known { step: self.step, original, original_stamp: stamp, stamp, is_first };
        self.known.insert(location.clone(), known);
    }

    fn keep(
        &mut self,
        roots: &[Dir],
        location: &Location,
        meta: Meta,
        threat: Threat,
        budget: u64,
    ) -> io::Result<Original> {
        let (folder, name) = folder_and_name(roots, location)?;
        if meta.kind == Kind::Symlink {
            return Ok(Original::Symlink(folder.link_target(name)?.into()));
        }
        if meta.kind == Kind::Dir {
            return Ok(Original::Folder { mode: meta.mode });
        }
        let bytes_saved = self.bytes_saved.saturating_add(meta.size.max(BLOCK_LEN));
        let is_affordable = bytes_saved <= budget;
        let gibibytes = self.budget >> 30;
        let number = self.files_saved;
        let saved_name = number.to_string();
        let (saved, _) = self.open()?;
        // A further name for a file that only moves takes no room.
        let may_link = threat == Threat::Moving || threat == Threat::Unlinking && is_affordable;
        let is_linked =
            may_link && linkat(&folder, name, &*saved, &saved_name, AtFlags::empty()).is_ok();
        if !is_linked {
            if !is_affordable {
                return Err(io::Error::other(format!(
                    "a run saves at most {gibibytes} GiB of such files"
                )));
            }
            let (mut file, _) = folder.file(name)?;
            io::copy(&mut file, &mut saved.create(&saved_name, 0o600)?)
                .and_then(|_| saved.set_mtime(&saved_name, meta.mtime_ns))
                .inspect_err(|_| drop(saved.remove_file(&saved_name)))?;
        }
        self.files_saved += 1;
        if is_affordable {
            self.bytes_saved = bytes_saved;
        }
        Ok(Original::File { number, mode: meta.mode })
    }

    pub fn has_saved_in_step(&self, location: &Location) -> bool {
        self.known.get(location).is_some_and(|known| known.step == self.step)
    }

    pub fn knows(&self, location: &Location) -> bool {
        self.known.contains_key(location)
    }

    /// Notes how the box has left the entry at `location`. Returns whether that is new.
    pub fn note_result(&mut self, location: &Location, meta: Option<Meta>) -> bool {
        let Some(known) = self.known.get_mut(location) else { return false };
        let was_folder = matches!(known.original, Original::Folder { .. });
        let stamp = meta.filter(|meta| was_folder || meta.kind != Kind::Dir).map(Stamp::from);
        let has_changed = std::mem::replace(&mut known.stamp, stamp) != stamp;
        self.add_line(location, Fact::After(stamp));
        has_changed
    }

    /// Removes the copies of files that were opened for writing, but never changed.
    pub fn drop_needless_copies(&mut self) {
        let Some((saved, _)) = &self.open else { return };
        for known in self.known.values().filter(|known| known.stamp == known.original_stamp) {
            if let (true, Original::File { number, .. }) = (known.is_first, &known.original) {
                let _ = saved.remove_file(number.to_string());
            }
        }
    }

    /// Whether the list has every line that was added.
    pub fn is_whole(&self) -> bool {
        !self.has_lost_a_line
    }

    /// The line is written at once, since runpen may be killed.
    fn add_line(&mut self, location: &Location, fact: Fact) {
        let path = (&location.path).into();
        let line = Line { root: location.root, path, checkpoint: self.checkpoint, fact };
        let written = self.open().and_then(|(_, list)| {
            // A line break comes first, which ends any line that a full disk has cut short.
            let mut bytes = vec![b'\n'];
            serde_json::to_writer(&mut bytes, &line)?;
            list.write_all(&bytes)
        });
        self.has_lost_a_line |= written.is_err();
    }

    fn open(&mut self) -> io::Result<&mut (Dir, File)> {
        let open = match self.open.take() {
            Some(open) => open,
            None => {
                create_private_dir(&self.path)?;
                let folder = Dir::open(&self.path)?;
                let list =
                    File::options().append(true).create(true).open(self.path.join(LIST_FILE))?;
                (folder, list)
            }
        };
        Ok(self.open.insert(open))
    }
}
