//! What each system does in its own way with descriptors, terminals and clocks.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "macos.rs")]
mod system;

use std::io;
use std::os::fd::OwnedFd;

pub use self::system::{
    SharedFile, at_socket, fd_path, file_time_now_ns, nameless_file, own_binary, path_of,
    set_mode_at, slave_of, start_writing_out, started_as, writers_of,
};

/// Opens a pseudo-terminal. Returns its master, and then its slave.
pub fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let master = system::open_master()?;
    rustix::pty::unlockpt(&master)?;
    let slave = slave_of(&master)?;
    Ok((master, slave))
}
