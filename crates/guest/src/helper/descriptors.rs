//! The file descriptors that the helper is started with, except in a container.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use rustix::io::{FdFlags, fcntl_setfd};

/// The helper's end of the channel.
pub const CHANNEL_FD: i32 = 3;
/// The agent's standard input, output and error.
pub const STDIO_FDS: [i32; 3] = [4, 5, 6];
/// The socket for the [`handover`](crate::handover), in bubblewrap's box only.
pub const HANDOVER_FD: i32 = 7;

/// Takes ownership of an inherited descriptor, and keeps children from inheriting it in turn.
pub fn take_inherited(number: i32) -> io::Result<OwnedFd> {
    #[allow(unsafe_code)]
    // SAFETY: the helper was started with these descriptors open, and takes each of them once.
    let fd = unsafe { OwnedFd::from_raw_fd(number) };
    fcntl_setfd(&fd, FdFlags::CLOEXEC)?;
    Ok(fd)
}

/// Fails unless the descriptors that runpen passes to a helper are open.
pub fn check_inherited() -> io::Result<()> {
    let is_open =
        |number: &i32| std::fs::symlink_metadata(runpen_files::platform::fd_path(*number)).is_ok();
    if STDIO_FDS.iter().chain(&[CHANNEL_FD]).all(is_open) {
        Ok(())
    } else {
        Err(io::Error::other("only runpen can start it"))
    }
}

/// Closes every descriptor above `last_kept`. Whatever runpen's own parent left open would be a
/// way out of the box.
pub fn close_above(last_kept: i32) -> io::Result<()> {
    let paths: Vec<_> = std::fs::read_dir("/proc/self/fd")?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<_>>()?;
    // The listing's own descriptor is among the paths, and closed by now.
    for path in paths.iter().filter(|path| path.is_symlink()) {
        if let Some(number) = path.file_name().and_then(|name| name.to_str()?.parse().ok())
            && number > last_kept
        {
            drop(take_inherited(number)?);
        }
    }
    Ok(())
}
