//! The private copy of a large root, kept after its replay or fork to make the next one from.
//!
//! The cache only saves time, so using it never fails. A run takes a copy by moving it, and so has
//! that copy alone.

use std::fs::DirEntry;
use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{create_private_dir, remove_tree};
use runpen_host::state_layout::COPIES;
use runpen_sandbox::short_hash;

const MAX_KEPT: usize = 4;

/// The place in the cache for the copy of one root.
pub struct CacheSlot(PathBuf);

impl CacheSlot {
    pub fn of(state: &Path, root: &Path) -> Self {
        Self(state.join(COPIES).join(short_hash(root.as_os_str().as_encoded_bytes())))
    }

    /// Moves the cached copy to `to`, and returns that path if there was a copy.
    pub fn take(&self, to: PathBuf) -> Option<PathBuf> {
        std::fs::rename(&self.0, &to).ok()?;
        Some(to)
    }

    /// Moves `copy` into the cache, unless another run has filled the slot meanwhile.
    fn put(&self, copy: &Path) {
        let Some(cache) = self.0.parent() else { return };
        if create_private_dir(cache).is_ok() {
            let _ = std::fs::rename(copy, &self.0);
            evict_oldest(cache);
        }
    }
}

/// A copy in use, which moves into the cache when this is dropped.
pub struct CopyToCache {
    pub slot: CacheSlot,
    pub folder: PathBuf,
}

impl Drop for CopyToCache {
    fn drop(&mut self) {
        self.slot.put(&self.folder);
    }
}

/// Removes every cached copy from runpen's `state` folder.
pub fn clear_copy_cache(state: &Path) -> io::Result<()> {
    for entry in entries(&state.join(COPIES)) {
        remove(&entry.path())?;
    }
    Ok(())
}

/// Removes all but the newest [`MAX_KEPT`] copies.
fn evict_oldest(cache: &Path) {
    let modified = |entry: &DirEntry| entry.metadata().and_then(|meta| meta.modified()).ok();
    let mut copies = entries(cache);
    copies.sort_by_cached_key(|entry| (modified(entry), entry.path()));
    for entry in copies.iter().rev().skip(MAX_KEPT) {
        let _ = remove(&entry.path());
    }
}

fn entries(cache: &Path) -> Vec<DirEntry> {
    std::fs::read_dir(cache).into_iter().flatten().flatten().collect()
}

/// Renames a copy before it removes it, so that nobody takes a copy that is half gone.
fn remove(copy: &Path) -> io::Result<()> {
    let aside = copy.with_file_name(format!("gone-{:016x}", fastrand::u64(..)));
    match fs_err::rename(copy, &aside) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        renamed => renamed.and_then(|()| remove_tree(&aside)),
    }
}
