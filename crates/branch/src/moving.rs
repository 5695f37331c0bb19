//! Lets a box rename a folder of a base, which an overlay would refuse.
//!
//! The folder is moved aside file by file, which makes it the branch's own, and then renamed back. That
//! can take seconds, so it is written down first, and whoever next mounts the branch finishes it.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::Path;

use runpen_files::{Dir, OsText, move_entry};

use crate::branch::Branch;

/// Has the index of the root and the path of the folder that is being moved.
const NOTE_FILE: &str = "moving.json";
const LOCK_FILE: &str = "moving.lock";
/// The folder's name meanwhile.
const ASIDE: &str = ".runpen-moving";

impl Branch {
    /// Does nothing unless the base has a folder at `path` in the root with this index.
    pub fn make_movable(&self, root: usize, path: &Path) -> io::Result<()> {
        let Some(in_base) = self.copies_in_base().into_iter().nth(root) else { return Ok(()) };
        if Dir::open(&in_base)?.dir(path).is_err() {
            return Ok(());
        }
        let lock = File::create(self.folder.join(LOCK_FILE))?;
        lock.lock()?;
        let (parent, name) = self.parent_of(root, path)?;
        let note = serde_json::to_vec(&(root, OsText::from(path)))?;
        Dir::open(&self.folder)?.write(NOTE_FILE, &note, 0o600)?;
        let moved = move_entry(&parent, name, &parent, ASIDE.as_ref());
        self.move_back(root, path).and(moved)
    }

    /// Puts a folder together again that a kill has left in two parts.
    pub(crate) fn finish_move(&self) -> io::Result<()> {
        let Ok(lock) = File::open(self.folder.join(LOCK_FILE)) else { return Ok(()) };
        if lock.try_lock().is_err() {
            return Ok(());
        }
        let Ok(note) = std::fs::read(self.folder.join(NOTE_FILE)) else { return Ok(()) };
        let (root, path): (usize, OsText) = serde_json::from_slice(&note)?;
        self.move_back(root, path.path())
    }

    fn move_back(&self, root: usize, path: &Path) -> io::Result<()> {
        if let Ok((parent, name)) = self.parent_of(root, path)
            && parent.meta(ASIDE).is_ok()
        {
            move_entry(&parent, ASIDE.as_ref(), &parent, name)?;
        }
        fs_err::remove_file(self.folder.join(NOTE_FILE))
    }

    fn parent_of<'a>(&self, root: usize, path: &'a Path) -> io::Result<(Dir, &'a OsStr)> {
        let copy = self.copies().into_iter().nth(root).ok_or(io::ErrorKind::NotFound)?;
        let (parent, name) =
            path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        Ok((Dir::open(&copy)?.dir(parent)?, name))
    }
}
