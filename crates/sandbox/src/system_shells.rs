//! Mounts the shim over the system's shells, so that one which is started by its path is recorded.

use std::path::{Path, PathBuf};

use runpen_guest::{REAL_SHELLS, RunFolder, shell_files, uncovered};

use crate::plan::{Mount, MountSource};

/// One of the shells of a box's system.
pub struct SystemShell {
    /// The shell's real path in the box.
    pub at: PathBuf,
    /// Where the host has that file.
    pub on_host: PathBuf,
}

/// The host's shells. If runpen itself is in a box, they may be covered already.
pub(crate) fn host_shells() -> Vec<SystemShell> {
    let shell = |at: PathBuf| SystemShell { on_host: uncovered(&at).unwrap_or(at.clone()), at };
    shell_files().into_iter().map(shell).collect()
}

/// The mounts that put runpen's binary over each of `shells`, and the real ones in [`REAL_SHELLS`].
/// `base_mounts` have that binary, as the helper.
pub fn covering_mounts(shells: Vec<SystemShell>, base_mounts: &[Mount]) -> Vec<Mount> {
    let helper = RunFolder::in_box().helper();
    let Some(binary) = base_mounts.iter().find(|mount| mount.at == helper) else {
        return Vec::new();
    };
    let mut mounts = Vec::new();
    for SystemShell { at, on_host } in shells {
        let beside = Path::new(REAL_SHELLS).join(at.file_name().unwrap_or_default());
        mounts.push(Mount::new(beside, MountSource::ReadOnly(on_host)));
        mounts.push(Mount::new(at, binary.source.clone()));
    }
    mounts
}

/// For a box inside a box whose shells are covered: the real shells, back at their own paths.
pub(crate) fn uncovering_mounts() -> Vec<Mount> {
    if !Path::new(REAL_SHELLS).exists() {
        return Vec::new();
    }
    let uncover = |shell: SystemShell| Mount::new(shell.at, MountSource::ReadOnly(shell.on_host));
    host_shells().into_iter().map(uncover).collect()
}
