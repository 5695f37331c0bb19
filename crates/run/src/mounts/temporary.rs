//! Puts a box's temporary folders on disk, so that their files do not take the machine's memory.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use runpen_host::Scratch;
use runpen_sandbox::{Backend, BoxPlan, MountSource, TEMPORARY_FOLDERS};

use crate::mounts::caches;

/// The scratch folder's subfolder that has the temporary folders of all the run's boxes.
const ALL_FOLDERS: &str = "temporary";

/// Gives the box new, empty folders in `scratch`, which go when that does. `name` tells the boxes of
/// one run apart. A folder that stays in memory is bounded by the back end.
pub fn put_on_disk(
    plan: &mut BoxPlan,
    backend: &dyn Backend,
    scratch: &Scratch,
    name: &str,
) -> io::Result<()> {
    let all = scratch.path().join(ALL_FOLDERS);
    let is_suitable = can_stand_for_tmp(scratch.path());
    for (number, mount) in plan.mounts.iter_mut().enumerate() {
        let is_large = TEMPORARY_FOLDERS.iter().chain([&caches::IN_BOX]).any(|at| mount.at == **at);
        let belongs_on_disk = match &mount.source {
            MountSource::Scratch => is_large && is_suitable || !backend.bounds_scratch_mounts(),
            MountSource::Writable(folder) => folder.starts_with(&all),
            _ => false,
        };
        if belongs_on_disk {
            let folder = scratch.folder(&format!("{ALL_FOLDERS}/{name}-{number}"))?;
            fs_err::set_permissions(&folder, Permissions::from_mode(0o1777))?;
            mount.source = MountSource::Writable(folder);
        }
    }
    Ok(())
}

/// Whether the filesystem of `folder` is a disk on which programs may run.
#[cfg(target_os = "linux")]
fn can_stand_for_tmp(folder: &Path) -> bool {
    use rustix::fs::{StatVfsMountFlags, statfs, statvfs};
    const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;
    statfs(folder).is_ok_and(|stat| stat.f_type != TMPFS_MAGIC)
        && statvfs(folder).is_ok_and(|stat| !stat.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

/// A folder that is shared with an engine's virtual machine cannot hold a socket.
#[cfg(not(target_os = "linux"))]
fn can_stand_for_tmp(_: &Path) -> bool {
    false
}
