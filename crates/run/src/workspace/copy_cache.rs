//! The private copy of a large root, kept after its replay or fork to make the next one from.
//!
//! It only saves time, so nothing here fails. Whoever takes it moves it, and so has it alone.

use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{create_private_dir, remove_tree};
use runpen_sandbox::short_hash;

const FOLDER: &str = "copies";
const MAX_KEPT: usize = 4;

pub struct CachedCopy(PathBuf);

impl CachedCopy {
    pub fn of(state: &Path, root: &Path) -> Self {
        Self(state.join(FOLDER).join(short_hash(root.as_os_str().as_encoded_bytes())))
    }

    pub fn take(&self, to: PathBuf) -> Option<PathBuf> {
        std::fs::rename(&self.0, &to).ok().map(|()| to)
    }

    pub fn leave(&self, copy: &Path) {
        let Some(all) = self.0.parent().filter(|it| create_private_dir(it).is_ok()) else { return };
        let _ = std::fs::rename(copy, &self.0);
        let kept = std::fs::read_dir(all).into_iter().flatten().flatten();
        let mut kept = Vec::from_iter(
            kept.map(|it| (it.metadata().and_then(|it| it.modified()).ok(), it.path())),
        );
        kept.sort();
        kept.iter().rev().skip(MAX_KEPT).for_each(|(_, old)| drop(remove(old)));
    }
}

/// A copy in use, which moves into the cache when this is dropped.
pub struct CopyToCache {
    pub place: CachedCopy,
    pub folder: PathBuf,
}

impl Drop for CopyToCache {
    fn drop(&mut self) {
        self.place.leave(&self.folder);
    }
}

pub fn clear_copy_cache(state: &Path) -> io::Result<()> {
    let all = std::fs::read_dir(state.join(FOLDER)).into_iter().flatten().flatten();
    Vec::from_iter(all).iter().try_for_each(|it| remove(&it.path()))
}

/// Under another name, so that nobody takes a copy that is half gone.
fn remove(copy: &Path) -> io::Result<()> {
    let aside = copy.with_file_name(format!("gone-{:016x}", fastrand::u64(..)));
    match fs_err::rename(copy, &aside) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        renamed => renamed.and_then(|()| remove_tree(&aside)),
    }
}
