//! Makes the mount points that lie in the host's folders. If the engine made them, they would belong
//! to root.

use std::io;
use std::path::Path;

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
            MountSource::ReadOnly(from) if !from.is_dir() => make_file(&dir, path)?,
            MountSource::Writable(from) if from.is_file() => make_file(&dir, path)?,
            MountSource::Hidden => make_file(&dir, path)?,
            _ => drop(dir.make_dir(path)?),
        }
    }
    Ok(())
}

/// Makes an empty file in place of a link or of nothing. A file that another run has just made stays,
/// since replacing it would take that run's mount away.
fn make_file(dir: &Dir, path: &Path) -> io::Result<()> {
    match dir.create(path, 0o600) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => match dir.meta(path)?.kind {
            Kind::Symlink => dir.write(path, b"", 0o600),
            _ => Ok(()),
        },
        made => made.map(drop),
    }
}

/// The nearest mount above `inner`, not counting links.
fn enclosing<'a>(mounts: &'a [Mount], inner: &Mount) -> Option<&'a Mount> {
    mounts
        .iter()
        .filter(|outer| inner.at.starts_with(&outer.at) && outer.at != inner.at)
        .filter(|outer| !matches!(outer.source, MountSource::Symlink(_)))
        .max_by_key(|outer| outer.at.components().count())
}

#[test]
fn a_file_that_is_there_stays_and_a_link_gives_way() {
    let folder = tempfile::tempdir().unwrap();
    let dir = Dir::open(folder.path()).unwrap();
    dir.write("file", b"kept", 0o600).unwrap();
    dir.symlink("link", "file".as_ref()).unwrap();
    for (name, expected) in [("file", "kept"), ("link", ""), ("new/file", "")] {
        make_file(&dir, name.as_ref()).unwrap();
        assert_eq!(dir.read(name, 10).unwrap(), expected.as_bytes());
    }
}
