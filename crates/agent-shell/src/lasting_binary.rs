//! Gives a run with no box its own name for runpen's binary, so that its shims still start after the
//! installed binary has been removed. A box has a mount for that.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use runpen_files::{create_private_dir, is_program};
use runpen_guest::RunFolder;
use runpen_host::Machine;

/// Turns the helper in `folder` from a symlink into a hard link. Where that cannot be done, or the
/// folder's filesystem runs no programs, the symlink stays.
pub fn keep_binary_for(machine: &Machine, folder: &RunFolder) {
    let draft = folder.helper().with_extension("new");
    let linked = std::fs::hard_link(&machine.binary, &draft)
        .or_else(|_| std::fs::hard_link(copy_in_state(machine)?, &draft));
    if linked.is_ok() && is_program(&draft) {
        let _ = std::fs::rename(&draft, folder.helper());
    }
}

/// A copy for a binary that is another user's, or on another filesystem. It is made once for each build.
fn copy_in_state(machine: &Machine) -> io::Result<PathBuf> {
    let folder = machine.state.join("binary");
    let meta = machine.binary.metadata()?;
    let copy = folder.join(format!("{}-{}-{}", meta.size(), meta.mtime(), meta.mtime_nsec()));
    if !copy.exists() {
        create_private_dir(&folder)?;
        let draft = copy.with_extension(std::process::id().to_string());
        remove_other_builds(&folder, &copy)?;
        std::fs::copy(&machine.binary, &draft)?;
        std::fs::rename(draft, &copy)?;
    }
    Ok(copy)
}

fn remove_other_builds(folder: &Path, copy: &Path) -> io::Result<()> {
    for path in folder.read_dir()?.flatten().map(|entry| entry.path()) {
        if path.file_stem() != copy.file_name() {
            let _ = std::fs::remove_file(path);
        }
    }
    Ok(())
}
