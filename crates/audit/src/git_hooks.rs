//! Gives a box its own copy of git's hooks, so that the box cannot change the user's hooks.

use std::io;
use std::path::Path;

use runpen_files::{Dir, copy_tree};
use runpen_host::Scratch;
use runpen_sandbox::{Mount, MountSource};
use runpen_store::Root;

use crate::git_baseline::git_folder_in;

/// The scratch subfolder with the copied hooks of the writable root of this number.
pub fn hooks_copy_name(root_number: usize) -> String {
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
