//! Gives a box its own copy of git's hooks, so that the box cannot change the user's hooks.

use std::io;
use std::path::Path;

use runpen_files::{Dir, copy_tree, create_private_dir};
use runpen_git_trust::FileKind;
use runpen_host::{Reporter, Scratch, quoted};
use runpen_sandbox::{Mount, MountSource};
use runpen_store::Root;

use crate::fingerprints::fingerprints;
use crate::git_baseline::{GitBaseline, git_folder_in};
use crate::path_list::list_paths;

/// The scratch subfolder with the copied hooks of the writable root of this number.
fn hooks_copy_name(root_number: usize) -> String {
    format!("git-{root_number}")
}

/// Copies the hooks of each writable root, and returns the mounts that put the copies over the hooks.
/// Each root comes with the host folder that has its files.
pub fn copy_hooks_for_box<'a>(
    roots: impl Iterator<Item = (&'a Root, &'a Path)>,
    scratch: &Scratch,
) -> io::Result<Vec<Mount>> {
    let mut mounts = Vec::new();
    for (number, (root, host_folder)) in roots.enumerate() {
        let git_folder = git_folder_in(root);
        if let Ok(git) = Dir::open(host_folder).and_then(|dir| dir.dir(git_folder))
            && git.dir("hooks").is_ok()
        {
            let copy = scratch.folder(&hooks_copy_name(number))?;
            copy_tree(&git, &Dir::open(&copy)?, "hooks".as_ref())?;
            let at = root.path.path().join(git_folder).join("hooks");
            mounts.push(Mount::new(at, MountSource::Writable(copy.join("hooks"))));
        }
    }
    Ok(mounts)
}

/// Moves the box's copy of a root's hooks into `held`, if a hook in that copy is new or changed.
pub(crate) fn hold_back_hooks(
    before: &GitBaseline,
    root_number: usize,
    scratch: &Path,
    held: &Path,
    reporter: &dyn Reporter,
) {
    let copy_name = hooks_copy_name(root_number);
    let copy = scratch.join(&copy_name);
    let git_folder = before.folder.path();
    let changed: Vec<_> = fingerprints(&copy, ["hooks".into()])
        .into_iter()
        .filter(|(hook, _)| FileKind::of(hook) != FileKind::Data)
        .filter(|(hook, hash)| {
            !before.fingerprints.contains(&(git_folder.join(hook).into(), *hash))
        })
        .map(|(hook, _)| hook)
        .collect();
    let Some(example) = changed.first() else { return };
    let kept = held.join(copy_name);
    if create_private_dir(held).and_then(|()| std::fs::rename(&copy, &kept)).is_ok() {
        reporter.finding(&format!(
            "held back, since git would run them on your machine: {}; to accept one: `cp -P {} {}`",
            list_paths(changed.iter().map(|hook| git_folder.join(hook))),
            quoted(kept.join(example)),
            quoted(before.root.path().join(git_folder).join(example)),
        ));
    }
}
