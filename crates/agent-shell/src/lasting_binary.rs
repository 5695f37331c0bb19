//! Gives a run with no box its own name for runpen's binary, so that its shims still start after the
//! installed binary has been removed. A box has a mount for that.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use runpen_files::{is_program, lock_folder};
use runpen_guest::RunFolder;
use runpen_host::Machine;

/// Turns the helper in `folder` from a symlink into a hard link. Where that cannot be done, or the
/// folder's filesystem runs no programs, the symlink stays.
pub fn keep_binary_for(machine: &Machine, folder: &RunFolder) {
    let draft = folder.helper().with_extension("new");
    let linked =
        std::fs::hard_link(&machine.binary, &draft).or_else(|_| link_to_copy(machine, &draft));
    if linked.is_ok() && is_program(&draft) {
        let _ = std::fs::rename(&draft, folder.helper());
    }
}

/// Makes `link` a name of a copy, for a binary that is another user's or on another filesystem. The
/// copy is made once for each build.
fn link_to_copy(machine: &Machine, link: &Path) -> io::Result<()> {
    let folder = machine.state.join("binary");
    let _turn = lock_folder(&folder)?;
    let meta = machine.binary.metadata()?;
    let copy = folder.join(format!("{}-{}-{}", meta.size(), meta.mtime(), meta.mtime_nsec()));
    if !copy.exists() {
        for earlier in folder.read_dir()?.flatten() {
            let _ = std::fs::remove_file(earlier.path());
        }
        let draft = folder.join("draft");
        std::fs::copy(&machine.binary, &draft)?;
        std::fs::rename(draft, &copy)?;
    }
    std::fs::hard_link(copy, link)
}
