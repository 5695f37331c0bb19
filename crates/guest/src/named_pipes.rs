//! A way to the helper for a shim in an agent's own sandbox, which can reach no socket and make no
//! file, but can open a named pipe.
//!
//! The helper keeps some pairs of pipes ready. A shim takes a pair by locking it, and each pair is
//! used once.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags};
use tokio::net::unix::pipe::{OpenOptions, Receiver, Sender};

/// More commands than an agent starts at one moment.
pub const SPARE_PAIRS: usize = 16;
/// The extension of the pipe from the shim to the host.
const UP: &str = "up";
/// The extension of the pipe from the host to the shim.
const DOWN: &str = "down";

/// Takes a free pair in `folder`. Returns the pipe to read, and the pipe to write.
pub fn connect(folder: &Path) -> io::Result<(File, File)> {
    std::fs::read_dir(folder)?
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == UP))
        .find_map(|up| take_pair(&up))
        .ok_or_else(|| io::ErrorKind::NotConnected.into())
}

fn take_pair(up: &Path) -> Option<(File, File)> {
    let to_host = open_pipe(up, OFlags::WRONLY).ok()?;
    to_host.try_lock().ok()?;
    let from_host = open_pipe(&up.with_extension(DOWN), OFlags::RDONLY).ok()?;
    Some((from_host, to_host))
}

/// Opens without waiting, which fails at once if the helper is gone. Reads and writes do wait.
fn open_pipe(path: &Path, access: OFlags) -> io::Result<File> {
    let pipe = rustix::fs::open(path, access | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
    rustix::fs::fcntl_setfl(&pipe, access)?;
    Ok(pipe.into())
}

/// The helper's ends of a pair that no shim has taken yet.
pub struct PipePair {
    /// The pipes' path, less the extension.
    stem: PathBuf,
    from_shim: Receiver,
    to_shim: Sender,
}

impl PipePair {
    pub fn create(stem: PathBuf) -> io::Result<Self> {
        let make_pipe = |extension| {
            let path = stem.with_extension(extension);
            rustix::fs::mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR).map(|()| path)
        };
        let to_shim = OpenOptions::new().read_write(true).open_sender(make_pipe(DOWN)?)?;
        let from_shim = OpenOptions::new().open_receiver(make_pipe(UP)?)?;
        Ok(Self { stem, from_shim, to_shim })
    }

    /// Waits for a shim to take the pair, and removes the pipes' names.
    pub async fn accept(self) -> io::Result<tokio::io::Join<Receiver, Sender>> {
        self.from_shim.readable().await?;
        for extension in [DOWN, UP] {
            std::fs::remove_file(self.stem.with_extension(extension))?;
        }
        Ok(tokio::io::join(self.from_shim, self.to_shim))
    }
}
