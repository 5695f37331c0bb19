//! Gives a box its own copy of git's hooks, so that it cannot change the user's.

use std::io;
use std::path::Path;

use runpen_files::{Dir, copy_tree};
use runpen_host::Scratch;
use runpen_sandbox::{Mount, MountSource};
use runpen_store::Root;

use crate::git_baseline::git_folder_in;

/// The scratch subfolder with the hooks of the writable root of this number.
pub fn hooks_copy_name(root_number: usize) -> String {
    format!("git-{root_number}")
}

/// Copies the hooks of each writable root, and returns the mounts that put the copies over them.
/// Each root comes with the host folder that has its files.
pub fn private_hooks<'a>(
    roots: impl Iterator<Item = (&'a Root, &'a Path)>,
    scratch: &Scratch,
) -> io::Result<Vec<Mount>> {
    let mut mounts = Vec::new();
    for (number, (root, files)) in roots.enumerate() {
        let folder = git_folder_in(root);
        if let Ok(git) = Dir::open(files).and_then(|files| files.dir(folder))
            && git.dir("hooks").is_ok()
        {
            let copy = scratch.folder(&hooks_copy_name(number))?;
            copy_tree(&git, &Dir::open(&copy)?, "hooks".as_ref())?;
            let at = root.path.path().join(folder).join("hooks");
            mounts.push(Mount::new(at, MountSource::Writable(copy.join("hooks"))));
        }
    }
    Ok(mounts)
}
