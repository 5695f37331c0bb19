//! What each system does in its own way with descriptors, terminals and clocks.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "macos.rs")]
mod own;

use std::io;
use std::os::fd::OwnedFd;

pub use self::own::*;

/// Its master, and its slave.
pub fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let master = open_master()?;
    rustix::pty::unlockpt(&master)?;
    slave_of(&master).map(|slave| (master, slave))
}

/// The path by which a process opens its own descriptor `number`.
pub fn fd_path(number: i32) -> String {
    format!("{DESCRIPTORS}/{number}")
}
