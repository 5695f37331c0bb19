//! What each system does in its own way with descriptors, terminals and clocks.

#[cfg_attr(all(target_os = "linux", not(feature = "portable")), path = "linux.rs")]
#[cfg_attr(any(not(target_os = "linux"), feature = "portable"), path = "macos.rs")]
mod system;

use std::io;
use std::os::fd::OwnedFd;

pub use self::system::{
    KEYCHAIN_PROGRAM, SharedFile, at_socket, fd_path, file_time_now_ns, nameless_file, own_binary,
    path_of, set_mode_at, slave_of, start_writing_out, started_as, writers_of,
};

/// Opens a pseudo-terminal. Returns its master, and then its slave.
pub fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let master = system::open_master()?;
    rustix::pty::unlockpt(&master)?;
    let slave = slave_of(&master)?;
    Ok((master, slave))
}
