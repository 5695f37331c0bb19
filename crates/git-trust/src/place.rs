//! Where a git folder is, for the few settings and files whose meaning depends on that.

use std::path::{Path, PathBuf};

use runpen_files::{normalise, real_path};

/// A git folder, and the folders around it that the box could write. All paths are absolute.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub git_folder: &'a Path,
    /// The project and the added folders.
    pub work_trees: &'a [&'a Path],
}

impl Place<'_> {
    /// For a git folder that may be anywhere. No path is harmless there.
    pub fn unknown() -> Self {
        Self { git_folder: Path::new("/"), work_trees: &[] }
    }
}

/// Where `written` leads from `folder`. `None` if a link is on the way, since a link can change.
pub(crate) fn resolve_without_links(folder: &Path, written: &Path) -> Option<PathBuf> {
    let joined = folder.join(written);
    let has_link = joined.ancestors().any(|above| normalise(above).is_symlink());
    let target = normalise(&joined);
    (!has_link && real_path(&target) == target).then_some(target)
}
