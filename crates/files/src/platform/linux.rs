//! Descriptors, terminals and clocks on Linux. `macos.rs` has the same items.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, Mode, OFlags};
use rustix::pty::OpenptFlags;

/// The name of the program that reads and writes the macOS keychain, on a system that has one.
pub const KEYCHAIN_PROGRAM: Option<&str> = None;

const PTY_FLAGS: OpenptFlags =
    OpenptFlags::RDWR.union(OpenptFlags::NOCTTY).union(OpenptFlags::CLOEXEC);

pub(super) fn open_master() -> io::Result<OwnedFd> {
    Ok(rustix::pty::openpt(PTY_FLAGS)?)
}

/// Opens the slave side of a pseudo-terminal.
pub fn slave_of(master: impl AsFd) -> io::Result<OwnedFd> {
    Ok(rustix::pty::ioctl_tiocgptpeer(master, PTY_FLAGS)?)
}

/// Creates a file that is in no folder, and is gone once it is closed.
pub fn nameless_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("runpen", MemfdFlags::CLOEXEC)?.into())
}

/// A temporary file that another process can open by its path, until this value is dropped.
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

/// The path by which a process opens its own descriptor `number`.
pub fn fd_path(number: i32) -> String {
    format!("/proc/self/fd/{number}")
}

/// The path of the file or terminal that `fd` has open.
pub fn path_of(fd: BorrowedFd<'_>) -> io::Result<PathBuf> {
    std::fs::read_link(fd_path(fd.as_raw_fd()))
}

/// Calls `act` with a path to the socket `name` in `folder`. That path fits into a socket address,
/// however long the folder's own path is.
pub fn at_socket<T>(
    folder: &Path,
    name: &str,
    act: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let folder = File::open(folder)?;
    act(Path::new(&fd_path(folder.as_raw_fd())).join(name))
}

/// A path to the binary that this process runs.
pub fn own_binary() -> PathBuf {
    "/proc/self/exe".into()
}

/// The path that this process was started by, with no link followed.
pub fn started_as() -> PathBuf {
    crate::OsText::from_bytes(rustix::param::linux_execfn().to_bytes()).0.into()
}

/// The present time in nanoseconds since the Unix epoch, by the clock that stamps files.
pub fn file_time_now_ns() -> i64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
    now.tv_sec * 1_000_000_000 + now.tv_nsec
}

/// Asks the system to start writing `part` of a file to disk, without waiting for the write. Use it
/// only for a part that will not be read soon.
pub fn start_writing_out(file: &File, part: std::ops::Range<u64>) {
    let len = std::num::NonZeroU64::new(part.end - part.start);
    let _ = rustix::fs::fadvise(file, part.start, len, rustix::fs::Advice::DontNeed);
}

/// Sets the mode of the entry `name` in the folder `parent`, which need not be readable. It follows no link.
pub fn set_mode_at(parent: impl AsFd, name: &OsStr, mode: u32) -> io::Result<()> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let entry = rustix::fs::openat(parent, name, flags, Mode::empty())?;
    Ok(rustix::fs::chmod(fd_path(entry.as_raw_fd()), Mode::from_raw_mode(mode))?)
}

/// Those of `files` that another process has open for writing, each with that process's name and id.
/// Other users' processes are seen only by the superuser.
pub fn writers_of(files: &[PathBuf]) -> Vec<(PathBuf, String)> {
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten();
    let names: HashSet<_> = files.iter().filter_map(|file| file.file_name()).collect();
    let mut writers = Vec::new();
    for process in entries(Path::new("/proc")) {
        let id = process.file_name().to_str().and_then(|name| name.parse::<u32>().ok());
        let Some(id) = id.filter(|id| *id != std::process::id()) else { continue };
        let read = |name: &Path| std::fs::read_to_string(process.path().join(name));
        for fd in entries(&process.path().join("fd")) {
            // A process in a container has the file at another path, so only the name is compared.
            let target = fd.path().read_link().unwrap_or_default();
            let Some(name) = target.file_name().filter(|name| names.contains(name)) else {
                continue;
            };
            let info = read(&Path::new("fdinfo").join(fd.file_name())).unwrap_or_default();
            let flags = info.lines().find_map(|line| line.strip_prefix("flags:"));
            let flags = flags.and_then(|flags| u32::from_str_radix(flags.trim(), 8).ok());
            let may_write = flags.is_some_and(|flags| flags & OFlags::ACCMODE.bits() != 0);
            let (true, Ok(open)) = (may_write, fd.path().metadata()) else { continue };
            for file in files.iter().filter(|file| file.file_name() == Some(name)) {
                let meta = file.symlink_metadata();
                if meta.is_ok_and(|meta| (meta.dev(), meta.ino()) == (open.dev(), open.ino())) {
                    let program = read(Path::new("comm")).unwrap_or_default();
                    writers.push((file.clone(), format!("`{}` (process {id})", program.trim())));
                }
            }
        }
    }
    writers
}
