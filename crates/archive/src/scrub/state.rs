//! Scrubs runpen's state folder: conversations, the shell's state, and changes that were held back.

use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::MAX_DEPTH;
use runpen_files::{Dir, Kind};
use runpen_host::state_layout::{BRANCHES, SAVED};
use runpen_secrets::Redactor;

const MAX_FILE_LEN: u64 = 4 << 30;

/// Redacts the files below `state` in place, and returns how many had the secret.
pub fn scrub_state(state: &Path, mut redactor: Redactor) -> io::Result<usize> {
    let top = Dir::open(state)?;
    let mut pending = vec![PathBuf::new()];
    let mut scrubbed_files = 0;
    while let Some(folder) = pending.pop() {
        let Ok(dir) = top.dir(&folder) else { continue };
        for name in dir.names()? {
            let Ok(meta) = dir.meta(&name) else { continue };
            let path = folder.join(&name);
            let depth = path.iter().count();
            // Neither a box's own login nor a cache of packages is a record of anything.
            let is_logins = path == Path::new("logins");
            let is_cache = depth == 4 && folder.ends_with("caches") && dir.dir(&name).is_ok();
            let is_persistent_dirs = depth == 3 && name == "own";
            // A branch is the user's work, like the project itself.
            let is_branches = path == Path::new(BRANCHES);
            let is_spared = is_logins || is_branches || is_cache || is_persistent_dirs;
            if meta.kind == Kind::Dir && !is_spared && depth < MAX_DEPTH {
                pending.push(path);
            } else if let Ok(mut bytes) = dir.read(&name, MAX_FILE_LEN)
                && redactor.redact(&mut bytes).is_some()
            {
                dir.write(&name, &bytes, meta.mode)?;
                // By its new time, undo knows that a saved file is no longer the original.
                if !path.starts_with(SAVED) {
                    dir.set_mtime(&name, meta.mtime_ns)?;
                }
                scrubbed_files += 1;
            }
        }
    }
    Ok(scrubbed_files)
}
