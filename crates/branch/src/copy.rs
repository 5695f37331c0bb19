//! Copies a project that its user may be working in, by reflink where the disk can, or brings an
//! earlier copy up to date.
//!
//! Invariant: the copy shares no hard link with the project, so neither can change the other.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rayon::prelude::*;
use runpen_checkpoint::{Fingerprint, MAX_DEPTH, is_in_git_dir, now_ns};
use runpen_files::{Dir, Kind, Meta, OsText, remove_tree};
use serde::{Deserialize, Serialize};

/// Git writes an object before a ref that names it, and a pack before it removes the loose objects in
/// that. Copied in the opposite order, a repository that is in use still has all that its refs need.
const COPIED_LAST: [&str; 2] = ["objects", "pack"];
/// What a file costs on disk at the least.
const BLOCK_LEN: u64 = 4096;

/// What an entry of the project, and all below it, was like when it was copied.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Listing {
    name: OsText,
    /// `None` if the entry had only just changed, and so may have changed again unseen.
    fingerprint: Option<Fingerprint>,
    /// The room that the entry's files take on disk.
    pub size: u64,
    /// Sorted by name. `None` unless the entry is a folder.
    entries: Option<Vec<Listing>>,
}

#[derive(Default)]
pub(crate) struct Copier {
    pub files_copied: AtomicU64,
    /// The room that those files take on disk.
    pub size_copied: AtomicU64,
    /// The paths that could not be read, relative to their roots.
    pub unreadable: Mutex<Vec<PathBuf>>,
}

/// One folder that is being copied.
struct Folder<'a> {
    from: Dir,
    /// Its place in the copy, with no link on the way below the copy's top.
    to: PathBuf,
    /// Its path in the project. That of a git folder has `.git` in it.
    path: &'a Path,
    /// The folder in the copy, once something in it must be written. Through an overlay that costs.
    opened: Mutex<Option<Arc<Dir>>>,
}

impl Folder<'_> {
    fn open_copy(&self) -> io::Result<Arc<Dir>> {
        let mut opened = self.opened.lock();
        if let Some(folder) = &*opened {
            return Ok(folder.clone());
        }
        let folder = Dir::open(&self.to)?;
        folder.set_mode(0o700)?;
        Ok(opened.insert(folder.into()).clone())
    }

    fn remove_copy_of(&self, name: &OsStr) -> io::Result<()> {
        self.open_copy()?;
        remove_tree(&self.to.join(name))
    }
}

impl Copier {
    /// Makes the folder `to` hold what `from` does. `known` is what it holds so far. The result
    /// describes the copy only if that was empty.
    pub fn copy_root(
        &self,
        from: &Path,
        to: &Path,
        path: &Path,
        known: Option<&Listing>,
    ) -> io::Result<Listing> {
        let from = Dir::open(from)?;
        let meta = Meta::of(&from)?;
        let fingerprint = Fingerprint::if_settled(&meta, now_ns());
        let folder = Folder { from, to: to.into(), path, opened: Mutex::default() };
        Ok(Listing { fingerprint, ..self.copy_folder(&folder, &meta, known)? })
    }

    fn copy_folder(
        &self,
        folder: &Folder<'_>,
        meta: &Meta,
        known: Option<&Listing>,
    ) -> io::Result<Listing> {
        let is_git = is_in_git_dir(folder.path);
        let known_entries = known.and_then(|known| known.entries.as_deref()).unwrap_or_default();
        let mut names = self.read(folder.path, folder.from.names())?.unwrap_or_default();
        // The git that holds a lock will never release the copy's.
        names.retain(|name| !(is_git && name.as_encoded_bytes().ends_with(b".lock")));
        for entry in
            known_entries.iter().filter(|entry| names.binary_search(&entry.name.0).is_err())
        {
            folder.remove_copy_of(&entry.name.0)?;
        }

        let copy = |name: &OsString| {
            let index = known_entries.binary_search_by(|entry| entry.name.0.cmp(name));
            self.copy(folder, name, index.ok().map(|index| &known_entries[index])).transpose()
        };
        let (last, first): (Vec<_>, Vec<_>) =
            names.iter().partition(|name| is_git && COPIED_LAST.iter().any(|last| name == last));
        let mut entries = Vec::new();
        for names in [first, last] {
            entries.extend(names.into_par_iter().filter_map(copy).collect::<io::Result<Vec<_>>>()?);
        }
        entries.sort_unstable_by(|a, b| a.name.0.cmp(&b.name.0));

        if folder.opened.lock().is_some() || !is_unchanged(known, meta) {
            let copy = folder.open_copy()?;
            copy.set_mode(meta.mode)?;
            copy.set_own_mtime(meta.mtime_ns)?;
        }
        let size = BLOCK_LEN + entries.iter().map(|entry| entry.size).sum::<u64>();
        Ok(Listing { size, entries: Some(entries), ..Listing::default() })
    }

    /// `None` if nothing new is in the copy under this name.
    fn copy(
        &self,
        folder: &Folder<'_>,
        name: &OsStr,
        mut known: Option<&Listing>,
    ) -> io::Result<Option<Listing>> {
        let now_ns = now_ns();
        let meta = folder.from.meta(name);
        if meta.as_ref().is_ok_and(|meta| meta.kind != Kind::Dir && is_unchanged(known, meta)) {
            return Ok(None);
        }
        let path = &folder.path.join(name);
        let meta = self.read(path, meta)?;
        let subfolder = match meta {
            Some(Meta { kind: Kind::Dir, .. }) if path.iter().count() > MAX_DEPTH => {
                self.unreadable.lock().push(path.into());
                None
            }
            Some(Meta { kind: Kind::Dir, .. }) => self.read(path, folder.from.dir(name))?,
            _ => None,
        };
        if known.take_if(|known| known.entries.is_none() || subfolder.is_none()).is_some() {
            folder.remove_copy_of(name)?;
        }
        let Some(meta) = meta else { return Ok(None) };
        let listing = match subfolder {
            Some(from) => {
                if known.is_none() {
                    folder.open_copy()?.make_dir(name)?;
                }
                let subfolder =
                    Folder { from, to: folder.to.join(name), path, opened: Mutex::default() };
                Some(self.copy_folder(&subfolder, &meta, known)?)
            }
            None => self.copy_file(folder, name, path, &meta)?,
        };
        let fingerprint = Fingerprint::if_settled(&meta, now_ns);
        Ok(listing.map(|listing| Listing { name: OsText(name.into()), fingerprint, ..listing }))
    }

    /// Copies a file or a link. Sockets, FIFOs and devices are left out.
    fn copy_file(
        &self,
        folder: &Folder<'_>,
        name: &OsStr,
        path: &Path,
        meta: &Meta,
    ) -> io::Result<Option<Listing>> {
        match meta.kind {
            Kind::Symlink => {
                let Some(target) = self.read(path, folder.from.link_target(name))? else {
                    return Ok(None);
                };
                folder.open_copy()?.symlink(name, &target)?;
            }
            Kind::File => {
                let Some((mut file, _)) = self.read(path, folder.from.file(name))? else {
                    return Ok(None);
                };
                io::copy(&mut file, &mut folder.open_copy()?.create(name, meta.mode)?)?;
            }
            Kind::Dir | Kind::Special => return Ok(None),
        }
        // Build tools go by these times.
        folder.open_copy()?.set_mtime(name, meta.mtime_ns)?;
        let size = meta.size.max(BLOCK_LEN);
        self.files_copied.fetch_add(1, Ordering::Relaxed);
        self.size_copied.fetch_add(size, Ordering::Relaxed);
        Ok(Some(Listing { size, ..Listing::default() }))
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

fn is_unchanged(known: Option<&Listing>, meta: &Meta) -> bool {
    known.is_some_and(|known| known.fingerprint == Some(Fingerprint::of(meta)))
}
