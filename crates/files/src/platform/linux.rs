use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::MemfdFlags;
use rustix::pty::OpenptFlags;

pub const DESCRIPTORS: &str = "/proc/self/fd";
const PTY_FLAGS: OpenptFlags =
    OpenptFlags::RDWR.union(OpenptFlags::NOCTTY).union(OpenptFlags::CLOEXEC);

pub(super) fn open_master() -> io::Result<OwnedFd> {
    Ok(rustix::pty::openpt(PTY_FLAGS)?)
}

pub fn slave_of(master: impl AsFd) -> io::Result<OwnedFd> {
    Ok(rustix::pty::ioctl_tiocgptpeer(master, PTY_FLAGS)?)
}

/// A file in no folder.
pub fn nameless_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("runpen", MemfdFlags::CLOEXEC)?.into())
}

/// A file that lasts as long as this, and that another process can open by its path.
pub struct SharedFile(File);

impl SharedFile {
    pub fn new() -> io::Result<Self> {
        nameless_file().map(Self)
    }

    pub fn as_file(&self) -> &File {
        &self.0
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd()).into()
    }
}

pub fn path_of(fd: BorrowedFd<'_>) -> io::Result<PathBuf> {
    std::fs::read_link(super::fd_path(fd.as_raw_fd()))
}

/// Gives `act` a path to a socket that is short enough, however long the folder's is.
pub fn at_socket<T>(
    folder: &Path,
    name: &str,
    act: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let folder = File::open(folder)?;
    act(Path::new(&super::fd_path(folder.as_raw_fd())).join(name))
}

pub fn own_binary() -> PathBuf {
    "/proc/self/exe".into()
}

/// The path that this process was started by, with no link followed.
pub fn started_as() -> PathBuf {
    crate::OsText::from_bytes(rustix::param::linux_execfn().to_bytes()).0.into()
}

/// By the clock that files get their times from.
pub fn file_time_now_ns() -> i64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
    now.tv_sec * 1_000_000_000 + now.tv_nsec
}

/// Has the disk begin on a part of a file that is not about to be read. It does not wait.
pub fn start_writing_out(file: &std::fs::File, part: std::ops::Range<u64>) {
    let len = std::num::NonZeroU64::new(part.end - part.start);
    let _ = rustix::fs::fadvise(file, part.start, len, rustix::fs::Advice::DontNeed);
}
