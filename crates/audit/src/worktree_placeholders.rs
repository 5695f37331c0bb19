//! Shows git in a box that the user's other worktrees exist, though they are not in the box.
//!
//! Git takes a worktree whose `.git` file is missing for gone. `git worktree prune` would delete its
//! record, and `git gc` then the commits and staged files that only the record holds.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, normalise};
use runpen_git_trust::{MAX_DOT_GIT_LEN, path_in_dot_git};
use runpen_host::Scratch;
use runpen_sandbox::{Mount, MountSource};
use runpen_store::Root;

use crate::git_baseline::git_folder_in;
use crate::walk::entries_of;

const PLACEHOLDER_FILE: &str = "worktree-placeholder";
const PLACEHOLDER_TEXT: &str =
    "This worktree is not in the sandbox. The user can add it with `runpen --add-dir`.\n";

/// The mounts that put a file at the `.git` of each worktree that the box's `other_mounts` lack. Each
/// root comes with the host folder that has its files.
pub fn worktree_placeholders<'a>(
    roots: impl Iterator<Item = (&'a Root, &'a Path)>,
    other_mounts: &[Mount],
    scratch: &Scratch,
) -> io::Result<Vec<Mount>> {
    let placeholder = MountSource::ReadOnly(scratch.path().join(PLACEHOLDER_FILE));
    let mut mounts = Vec::new();
    for (root, host_folder) in roots {
        let Ok(dir) = Dir::open(host_folder) else { continue };
        for record in entries_of(&dir, &git_folder_in(root).join("worktrees")) {
            if let Some(dot_git) = confirmed_dot_git(&dir, root, &record)
                && is_free(&dot_git, other_mounts, scratch)
            {
                mounts.push(Mount::new(dot_git, placeholder.clone()));
            }
        }
    }
    if !mounts.is_empty() {
        Dir::open(scratch.path())?.write(PLACEHOLDER_FILE, PLACEHOLDER_TEXT.as_bytes(), 0o644)?;
    }
    Ok(mounts)
}

/// The `.git` file that a record names, if that file names the record in turn. A box can write the
/// record, but not a file outside the box.
fn confirmed_dot_git(dir: &Dir, root: &Root, record: &Path) -> Option<PathBuf> {
    let gitdir = dir.read(record.join("gitdir"), MAX_DOT_GIT_LEN).ok()?;
    let record = root.path.path().join(record);
    let dot_git = normalise(&record.join(OsStr::from_bytes(gitdir.trim_ascii())));
    let worktree = dot_git.parent().filter(|_| dot_git.ends_with(".git"))?;
    let content = Dir::open(worktree).ok()?.read(".git", MAX_DOT_GIT_LEN).ok()?;
    (normalise(&worktree.join(path_in_dot_git(&content)?)) == record).then_some(dot_git)
}

/// Whether a mount at `dot_git` hides nothing, and its mount point is gone with the box.
fn is_free(dot_git: &Path, mounts: &[Mount], scratch: &Scratch) -> bool {
    let above = mounts.iter().filter(|mount| dot_git.starts_with(&mount.at));
    let is_temporary =
        match above.max_by_key(|mount| mount.at.iter().count()).map(|mount| &mount.source) {
            None | Some(MountSource::Scratch) => true,
            Some(MountSource::Writable(folder)) => folder.parent() == Some(scratch.path()),
            Some(_) => false,
        };
    is_temporary && !mounts.iter().any(|mount| mount.at.starts_with(dot_git))
}
