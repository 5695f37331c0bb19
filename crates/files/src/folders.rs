//! Creating, removing, copying and moving folders with all that they hold.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use rustix::io::Errno;

use crate::dir::{Dir, Kind};

/// Makes a folder, and any missing parents, that only this user can open.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot create `{}`: {error}", path.display()))
    })
}

/// Makes a private folder if it is missing, and waits for its lock, which lasts as long as the result.
pub fn lock_folder(path: &Path) -> io::Result<File> {
    create_private_dir(path)?;
    let lock = File::from(fs_err::File::open(path)?);
    lock.lock()?;
    Ok(lock)
}

/// Removes a file or tree that nothing is writing to, also where its folders are read-only.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match std::fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => fs_err::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            make_writable(path)?;
            fs_err::remove_dir_all(path)
        }
        other => other,
    }
}

/// Gives the owner full access to a folder and to every folder below it.
fn make_writable(folder: &Path) -> io::Result<()> {
    fs_err::set_permissions(folder, std::fs::Permissions::from_mode(0o700))?;
    for entry in fs_err::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            make_writable(&entry.path())?;
        }
    }
    Ok(())
}

/// Copies the entry `name` with its modes, times and links, by reflink where the filesystem can.
/// Sockets, FIFOs and devices are skipped.
pub fn copy_tree(from: &Dir, to: &Dir, name: &OsStr) -> io::Result<()> {
    let meta = from.meta(name)?;
    match meta.kind {
        Kind::Special => return Ok(()),
        Kind::Symlink => to.symlink(name, &from.link_target(name)?)?,
        Kind::File => {
            let (mut source, _) = from.file(name)?;
            io::copy(&mut source, &mut to.create(name, meta.mode)?)?;
        }
        Kind::Dir => {
            let from = from.dir(name)?;
            let to = to.make_dir(name)?;
            for child in from.names()? {
                copy_tree(&from, &to, &child)?;
            }
            to.set_mode(meta.mode)?;
        }
    }
    to.set_mtime(name, meta.mtime_ns)
}

/// Renames an entry. An overlay refuses that for a folder of its lower layer, so such a folder is made anew,
/// and all that it holds is moved over. A folder that is at the new name already is merged with it.
pub fn move_entry(from: &Dir, name: &OsStr, to: &Dir, new_name: &OsStr) -> io::Result<()> {
    match rustix::fs::renameat(from, name, to, new_name) {
        Err(Errno::XDEV | Errno::NOTEMPTY) => {}
        moved => return Ok(moved?),
    }
    let meta = from.meta(name)?;
    let old = from.dir(name)?;
    let new = to.make_dir(new_name)?;
    old.set_mode(meta.mode | 0o700)?;
    for child in old.names()? {
        move_entry(&old, &child, &new, &child)?;
    }
    new.set_mode(meta.mode)?;
    to.set_mtime(new_name, meta.mtime_ns)?;
    from.remove_dir(name)
}
