//! The mounts that make a launch's protected paths read-only, and hold their folders in place.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use runpen_files::{Dir, Kind, OsText};
use runpen_sandbox::{Mount, MountSource};

use crate::launch::definition::Folders;

/// `root_files` is where the host has the files of each writable root, and `others` are the box's
/// other mounts. Only what exists is mounted on, so no mount point is left in the project.
pub fn protecting_mounts(
    folders: &Folders,
    root_files: &[PathBuf],
    others: &[Mount],
) -> Vec<Mount> {
    let roots: Vec<_> = folders.writable_paths().into_iter().zip(root_files).collect();
    let read_only: BTreeSet<_> = folders.protected.read_only.iter().map(OsText::path).collect();
    let pinned = folders.protected.pinned.iter().map(OsText::path);
    let with_parents: BTreeSet<_> =
        read_only.iter().copied().chain(pinned).flat_map(Path::ancestors).collect();

    let mut mounts = Vec::new();
    for path in with_parents {
        let around = roots.iter().filter(|(root, _)| path.starts_with(root));
        let Some((root, files)) = around.max_by_key(|(root, _)| root.as_os_str().len()) else {
            continue;
        };
        let is_hidden_by = |other: &Mount| {
            path.starts_with(&other.at) && other.at.starts_with(root) && other.at != *root
        };
        let is_in_read_only = path.ancestors().skip(1).any(|above| read_only.contains(above));
        if is_in_read_only || others.iter().any(is_hidden_by) {
            continue;
        }
        let Some(source) = path.strip_prefix(root).ok().and_then(|rest| source_in(files, rest))
        else {
            continue;
        };
        mounts.push(if read_only.contains(path) {
            Mount::new(path, MountSource::ReadOnly(source))
        } else {
            Mount::new(path, MountSource::Writable(source))
        });
    }
    mounts
}

/// The host's path of an entry below `files`, unless it is missing or a link is on the way. A copy
/// of an earlier checkpoint may have anything there.
fn source_in(files: &Path, relative: &Path) -> Option<PathBuf> {
    relative.file_name()?;
    if !relative.components().all(|part| matches!(part, Component::Normal(_))) {
        return None;
    }
    let kind = Dir::open(files).ok()?.meta(relative).ok()?.kind;
    matches!(kind, Kind::File | Kind::Dir).then(|| files.join(relative))
}
