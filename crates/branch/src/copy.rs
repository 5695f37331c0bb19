//! Copies a project that its user may be working in, by reflink where the disk can.
//!
//! Invariant: the copy shares no hard link with the project, so neither can change the other.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rayon::prelude::*;
use runpen_checkpoint::{MAX_DEPTH, is_in_git_dir};
use runpen_files::{Dir, Kind};

/// Git writes an object before a ref that names it, and a pack before it removes the loose objects in
/// that. Copied in the opposite order, a repository that is in use still has all that its refs need.
const COPIED_LAST: [&str; 2] = ["objects", "pack"];

#[derive(Default)]
pub(crate) struct Copier {
    pub files_copied: AtomicU64,
    /// The paths that could not be read, relative to their roots.
    pub unreadable: Mutex<Vec<PathBuf>>,
}

impl Copier {
    /// Fills `to` with what `from` holds. A git folder's `path` has `.git` in it.
    pub fn copy_entries(&self, from: &Dir, to: &Dir, path: &Path) -> io::Result<()> {
        let is_git = is_in_git_dir(path);
        let Some(mut names) = self.read(path, from.names())? else { return Ok(()) };
        // The git that holds a lock will never release the copy's.
        names.retain(|name| !(is_git && name.as_encoded_bytes().ends_with(b".lock")));
        let (last, first): (Vec<_>, Vec<_>) =
            names.iter().partition(|name| is_git && COPIED_LAST.iter().any(|last| name == last));
        for names in [first, last] {
            names
                .into_par_iter()
                .try_for_each(|name| self.copy(from, to, name, &path.join(name)))?;
        }
        Ok(())
    }

    fn copy(&self, from: &Dir, to: &Dir, name: &OsStr, path: &Path) -> io::Result<()> {
        let Some(meta) = self.read(path, from.meta(name))? else { return Ok(()) };
        match meta.kind {
            Kind::Special => return Ok(()),
            Kind::Symlink => {
                let Some(target) = self.read(path, from.link_target(name))? else { return Ok(()) };
                to.symlink(name, &target)?;
            }
            Kind::File => {
                let Some((mut file, _)) = self.read(path, from.file(name))? else { return Ok(()) };
                io::copy(&mut file, &mut to.create(name, meta.mode)?)?;
                self.files_copied.fetch_add(1, Ordering::Relaxed);
            }
            Kind::Dir if path.iter().count() > MAX_DEPTH => {
                self.unreadable.lock().push(path.into());
                return Ok(());
            }
            Kind::Dir => {
                let Some(folder) = self.read(path, from.dir(name))? else { return Ok(()) };
                let copy = to.make_dir(name)?;
                self.copy_entries(&folder, &copy, path)?;
                copy.set_mode(meta.mode)?;
            }
        }
        // Build tools go by these times.
        to.set_mtime(name, meta.mtime_ns)
    }

    /// `None` for what has just been removed, or may not be read.
    fn read<T>(&self, path: &Path, outcome: io::Result<T>) -> io::Result<Option<T>> {
        match outcome {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.unreadable.lock().push(path.into());
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}
