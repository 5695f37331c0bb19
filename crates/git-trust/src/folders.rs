//! Recognises git folders by their content, and judges the `.git` files that lead to them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::place::resolve_without_links;

/// A longer `.git` file is not harmless, and need not be read.
pub const MAX_DOT_GIT_LEN: u64 = 4096;

/// Whether this is the name `.git`, in any letter case, as some disks take it.
pub fn is_dot_git(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

/// Whether git could take the folder at `path` for a git folder. `has` tells whether the folder has an
/// entry of some name.
pub fn is_git_folder(path: &Path, has: impl Fn(&str) -> bool) -> bool {
    if path.file_name().is_some_and(is_dot_git) {
        return true;
    }
    let has_store = || has("objects") && has("refs");
    if has("HEAD") {
        has("commondir") || has_store()
    } else {
        // The folder that worktrees share needs no HEAD of its own.
        has("worktrees") && has_store()
    }
}

/// Whether `path`, which is relative to a git folder, is where git keeps further git folders.
pub fn holds_git_folders(path: &Path) -> bool {
    path.starts_with("modules") || path.starts_with("worktrees")
}

/// The git folder to which the file at `path` belongs: a submodule's is inside another. `is_git_folder`
/// is asked about folders above `path`.
pub fn innermost_git_folder(
    path: &Path,
    mut is_git_folder: impl FnMut(&Path) -> bool,
) -> Option<&Path> {
    let folders: Vec<_> = path.ancestors().skip(1).collect();
    let mut innermost: Option<&Path> = None;
    for folder in folders.into_iter().rev() {
        let may_be_one = folder.file_name().is_some_and(is_dot_git)
            || innermost
                .is_none_or(|outer| folder.strip_prefix(outer).is_ok_and(holds_git_folders));
        if may_be_one && is_git_folder(folder) {
            innermost = Some(folder);
        }
    }
    innermost
}

/// The path in a `.git` file, as it is written there.
pub fn path_in_dot_git(content: &[u8]) -> Option<&Path> {
    let mut path = content.strip_prefix(b"gitdir: ")?;
    while let [rest @ .., b'\n' | b'\r'] = path {
        path = rest;
    }
    (!path.contains(&0)).then(|| Path::new(OsStr::from_bytes(path)))
}

/// The git folder that the `.git` file at `dot_git` leads to, if that is harmless. It is if the git
/// folder lies in one of the `roots`, where the git folder's own files are judged in turn.
pub fn harmless_dot_git_target(dot_git: &Path, content: &[u8], roots: &[&Path]) -> Option<PathBuf> {
    let target = resolve_without_links(dot_git.parent()?, path_in_dot_git(content)?)?;
    let root = roots.iter().find(|root| target.starts_with(root))?;
    let is_on_disk = |folder: &Path| {
        folder.starts_with(root)
            && is_git_folder(folder, |name| folder.join(name).symlink_metadata().is_ok())
    };
    // Anywhere else in a git folder, the target's files might pass as that folder's data.
    let is_in_usual_place = innermost_git_folder(&target, is_on_disk)
        .is_none_or(|outer| target.strip_prefix(outer).is_ok_and(holds_git_folders));
    is_in_usual_place.then_some(target)
}
