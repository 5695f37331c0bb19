//! Operations on a whole file or tree.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use crate::{Dir, Kind};

/// Makes a folder, and those above it, for this user alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot create `{}`: {error}", path.display()))
    })
}

/// Replaces one of the user's own files at once and durably, keeping its mode and writing
/// through a symlink, as dotfile managers need. A new file is private.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = crate::paths::link_chain(path).last().unwrap_or_default();
    let folder = path.parent().unwrap_or(Path::new("/"));
    create_private_dir(folder)?;
    let mode = path.metadata().map_or(0o600, |meta| meta.permissions().mode() & 0o777);
    let draft = format!(".runpen-{:016x}.tmp", fastrand::u64(..));
    let mut file = Dir::open(folder)?.create(&draft, mode)?;
    let draft = folder.join(draft);
    let written = file
        .write_all(bytes)
        .and_then(|()| file.sync_data())
        .and_then(|()| fs_err::rename(&draft, &path));
    if written.is_err() {
        let _ = std::fs::remove_file(&draft);
    }
    written
}

/// Removes a file or tree that nothing is writing to, also where its folders are read-only.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match std::fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => fs_err::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            open_up(path)?;
            fs_err::remove_dir_all(path)
        }
        other => other,
    }
}

fn open_up(folder: &Path) -> io::Result<()> {
    fs_err::set_permissions(folder, std::fs::Permissions::from_mode(0o700))?;
    for entry in fs_err::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            open_up(&entry.path())?;
        }
    }
    Ok(())
}

/// Copies the entry `name` with its modes, times and links, by reflink where the filesystem can.
/// Sockets, FIFOs and devices are passed over.
pub fn copy_tree(from: &Dir, to: &Dir, name: &OsStr) -> io::Result<()> {
    let meta = from.meta(name)?;
    match meta.kind {
        Kind::Special => return Ok(()),
        Kind::Symlink => to.symlink(name, &from.link_target(name)?)?,
        Kind::File => {
            io::copy(&mut from.file(name)?.0, &mut to.create(name, meta.mode)?)?;
        }
        Kind::Dir => {
            let (from, to) = (from.dir(name)?, to.make_dir(name)?);
            for child in from.names()? {
                copy_tree(&from, &to, &child)?;
            }
            to.set_mode(meta.mode)?;
        }
    }
    to.set_mtime(name, meta.mtime_ns)
}
