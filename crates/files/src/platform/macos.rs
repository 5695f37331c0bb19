//! Descriptors, terminals and clocks on macOS. Each item is documented in `linux.rs`.
//!
//! The feature `portable` builds this file on Linux, which lacks two of its calls.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

#[cfg(not(target_os = "linux"))]
use rustix::fs::getpath;
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::pty::OpenptFlags;
pub use tempfile::{NamedTempFile as SharedFile, tempfile as nameless_file};

pub const KEYCHAIN_PROGRAM: Option<&str> = Some("security");

pub(super) fn open_master() -> io::Result<OwnedFd> {
    let master = rustix::pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
    rustix::pty::grantpt(&master)?;
    Ok(master)
}

pub fn slave_of(master: impl AsFd) -> io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(rustix::pty::ptsname(master, Vec::new())?, flags, Mode::empty())?)
}

pub fn fd_path(number: i32) -> String {
    format!("/dev/fd/{number}")
}

pub fn path_of(fd: BorrowedFd<'_>) -> io::Result<PathBuf> {
    let name = rustix::termios::ttyname(fd, Vec::new()).or_else(|_| getpath(fd))?;
    Ok(crate::OsText::from_bytes(name.into_bytes()).0.into())
}

#[cfg(target_os = "linux")]
fn getpath(fd: BorrowedFd<'_>) -> rustix::io::Result<std::ffi::CString> {
    rustix::fs::readlink(fd_path(std::os::fd::AsRawFd::as_raw_fd(&fd)), Vec::new())
}

pub fn at_socket<T>(
    folder: &Path,
    name: &str,
    act: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    act(folder.join(name))
}

pub fn own_binary() -> PathBuf {
    started_as()
}

pub fn started_as() -> PathBuf {
    std::env::current_exe().unwrap_or_default()
}

pub fn file_time_now_ns() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64
}

pub fn start_writing_out(_: &std::fs::File, _: std::ops::Range<u64>) {}

pub fn set_mode_at(parent: impl AsFd, name: &std::ffi::OsStr, mode: u32) -> io::Result<()> {
    let mode = Mode::from_raw_mode(mode as _);
    let flags =
        if cfg!(target_os = "linux") { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW };
    Ok(rustix::fs::chmodat(parent, name, mode, flags)?)
}

/// macOS has no `/proc`, so no writer is found.
pub fn writers_of(_: &[PathBuf]) -> Vec<(PathBuf, String)> {
    Vec::new()
}
