//! Turns the arguments of a stopped call into a [`Write`].

use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};

use nix::libc;
use runpen_guest::write_filter::{Operand, WRITING_FLAGS, WatchedCall};

use super::box_files::{BoxFiles, LastName};
use super::caller::Caller;
use crate::write::{Effect, Location, Write};

/// `None` if the call changes nothing in a writable root.
pub fn write_of(
    call: WatchedCall,
    args: [u64; 6],
    caller: Caller,
    files: &BoxFiles,
) -> io::Result<Option<Write>> {
    let is_by_descriptor = Cell::new(false);
    let locate = |operand, last_name| -> io::Result<Option<Location>> {
        let (folder, path) = match operand {
            Operand::Path(path) => (libc::AT_FDCWD, caller.read_path(args[path])?),
            Operand::At(folder, path) => (args[folder] as i32, caller.read_path(args[path])?),
            Operand::Descriptor(file) => (args[file] as i32, PathBuf::new()),
        };
        is_by_descriptor.set(names_descriptor(&path));
        let path = if path.is_absolute() { path } else { caller.path_of(folder)?.join(path) };
        Ok(files.locate(&path, last_name, caller))
    };
    let alone = |operand, last_name, effect| {
        io::Result::Ok(locate(operand, last_name)?.map(|location| (location, effect)))
    };
    let open = |file, flags: u64| {
        let has = |wanted: i32| flags as i32 & wanted == wanted;
        if flags as u32 & WRITING_FLAGS == 0 || has(libc::O_PATH) {
            Ok(None)
        } else if has(libc::O_CREAT | libc::O_EXCL) {
            alone(file, LastName::Kept, Effect::Create)
        } else {
            let last_name = if has(libc::O_NOFOLLOW) { LastName::Kept } else { LastName::Followed };
            alone(file, last_name, Effect::Open)
        }
    };
    let found = match call {
        WatchedCall::Open { file, flags } => open(file, args[flags])?,
        WatchedCall::OpenHow { file, how } => {
            let mut flags = [0; 8];
            caller.read(args[how], &mut flags)?;
            open(file, u64::from_ne_bytes(flags))?
        }
        WatchedCall::Truncate(file) => alone(file, LastName::Followed, Effect::Open)?,
        WatchedCall::Chmod(file @ Operand::Descriptor(_)) => {
            alone(file, LastName::Kept, Effect::SetMode)?
        }
        WatchedCall::Chmod(file) => alone(file, LastName::Followed, Effect::SetMode)?,
        WatchedCall::Unlink { file, .. } => alone(file, LastName::Kept, Effect::Remove)?,
        WatchedCall::Symlink(link) => alone(link, LastName::Kept, Effect::Create)?,
        WatchedCall::Link { from, to } => {
            // A file that has no name yet is linked by its descriptor.
            let from = locate(from, LastName::Kept)?;
            alone(to, LastName::Kept, from.map_or(Effect::Create, Effect::LinkTo))?
        }
        // Each root is a mount of its own, so a rename into one or out of one fails.
        WatchedCall::Rename { from, to } => match locate(from, LastName::Kept)? {
            Some(from) => alone(to, LastName::Kept, Effect::MoveFrom(from))?,
            None => None,
        },
    };
    Ok(found.map(|(location, effect)| Write {
        location,
        effect,
        is_by_descriptor: is_by_descriptor.get(),
        writer: caller.writer(),
        thread: caller.thread,
    }))
}

/// With an empty path, a call acts on the descriptor that it is given.
fn names_descriptor(path: &Path) -> bool {
    let is_in = |folder: &str| path.parent() == Some(Path::new(folder));
    path.as_os_str().is_empty() || ["/proc/self/fd", "/dev/fd"].into_iter().any(is_in)
}
