//! Makes the mount points that lie in the host's folders. If the engine made them, they would belong
//! to root.

use std::io;

use runpen_files::{Dir, Kind};

use crate::plan::{Mount, MountSource};

pub fn make_mount_points(mounts: &[Mount]) -> io::Result<()> {
    for mount in mounts {
        let Some(Mount { at, source: MountSource::Writable(folder) }) = enclosing(mounts, mount)
        else {
            continue;
        };
        let dir = Dir::open(folder)?;
        let path = mount.at.strip_prefix(at).map_err(io::Error::other)?;
        match &mount.source {
            MountSource::Symlink(_) => {}
            _ if dir.meta(path).is_ok_and(|meta| meta.kind != Kind::Symlink) => {}
            MountSource::ReadOnly(from) if !from.is_dir() => dir.write(path, b"", 0o600)?,
            MountSource::Writable(from) if from.is_file() => dir.write(path, b"", 0o600)?,
            MountSource::Hidden => dir.write(path, b"", 0o600)?,
            _ => drop(dir.make_dir(path)?),
        }
    }
    Ok(())
}

/// The nearest mount above `inner`, not counting links.
fn enclosing<'a>(mounts: &'a [Mount], inner: &Mount) -> Option<&'a Mount> {
    mounts
        .iter()
        .filter(|outer| inner.at.starts_with(&outer.at) && outer.at != inner.at)
        .filter(|outer| !matches!(outer.source, MountSource::Symlink(_)))
        .max_by_key(|outer| outer.at.components().count())
}
