//! An administrator's settings for each agent. They hold in any box, whoever starts the agent there.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use runpen_agents::{KNOWN, managed_file_for_box};
use runpen_host::Scratch;
use runpen_sandbox::{Mount, MountSource};
use runpen_secrets::Masker;

/// Ends a cycle of links.
const MAX_DEPTH: usize = 8;
/// A longer file is a program, and is copied as it is.
const MAX_TEXT_LEN: u64 = 4 << 20;

/// The folders that the host has.
pub fn managed_folders() -> impl Iterator<Item = PathBuf> {
    let paths = KNOWN.iter().flat_map(|agent| agent.profile().system_settings);
    paths.map(PathBuf::from).filter(|path| path.is_dir())
}

/// Mounts a copy of each folder in which there is no key. `keys` masks those that the run knows of.
pub fn managed_mounts(scratch: &Scratch, keys: &Masker) -> io::Result<Vec<Mount>> {
    let mut mounts = Vec::new();
    for (number, folder) in managed_folders().enumerate() {
        let copy = scratch.folder(&format!("managed-{number}"))?;
        copy_entries(&folder, &copy, keys, MAX_DEPTH)?;
        mounts.push(Mount::new(folder, MountSource::ReadOnly(copy)));
    }
    Ok(mounts)
}

/// Links are followed, since they are the administrator's, and may lead to where the box has nothing.
/// What the user cannot read is left out, as their agent could not read it either.
fn copy_entries(from: &Path, to: &Path, keys: &Masker, depth_left: usize) -> io::Result<()> {
    for entry in std::fs::read_dir(from).into_iter().flatten().flatten() {
        let (file, copy) = (entry.path(), to.join(entry.file_name()));
        let Ok(meta) = file.metadata() else { continue };
        if meta.is_dir() && depth_left > 0 {
            fs_err::create_dir(&copy)?;
            copy_entries(&file, &copy, keys, depth_left - 1)?;
        } else if !meta.is_file() || std::fs::File::open(&file).is_err() {
            continue;
        } else if meta.len() > MAX_TEXT_LEN {
            fs_err::copy(&file, &copy)?;
        } else if let Some(bytes) = managed_file_for_box(&file, fs_err::read(&file)?) {
            fs_err::write(&copy, keys.mask_file(&bytes))?;
            let mode = meta.permissions().mode() & 0o755 | 0o400;
            fs_err::set_permissions(&copy, PermissionsExt::from_mode(mode))?;
        }
    }
    Ok(())
}
