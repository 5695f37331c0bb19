//! One step of a walk through a folder that a box could write.

use std::path::{Path, PathBuf};

use runpen_files::Dir;

/// The entries of `folder`, in order. All paths are relative to `top`. A folder that cannot be read,
/// or that lies behind a link, has no entries.
pub fn entries_of(top: &Dir, folder: &Path) -> Vec<PathBuf> {
    let names = top.dir(folder).and_then(|dir| dir.names()).unwrap_or_default();
    names.iter().map(|name| folder.join(name)).collect()
}
