//! A way to the helper for a shim in an agent's own sandbox, which can reach no socket and make no
//! file, but can open a named pipe.
//!
//! The helper keeps some pairs of pipes ready. A shim takes one by locking it, and each is used once.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags};
use tokio::net::unix::pipe::{OpenOptions, Receiver, Sender};

use crate::link::Link;

/// More commands than an agent starts at one moment.
pub const SPARE_PAIRS: usize = 16;

pub fn connect(folder: &Path) -> io::Result<Link> {
    // Opening without waiting fails at once if the helper is gone.
    let open = |path: &Path, access: OFlags| {
        let pipe =
            rustix::fs::open(path, access | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
        pipe.and_then(|pipe| rustix::fs::fcntl_setfl(&pipe, access).map(|()| File::from(pipe))).ok()
    };
    let take = |up: PathBuf| {
        let to_host = open(&up, OFlags::WRONLY).filter(|pipe| pipe.try_lock().is_ok())?;
        Some(Link { to_host, from_host: open(&up.with_extension("down"), OFlags::RDONLY)? })
    };
    let paths = std::fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let mut ups = paths.filter(|path| path.extension().is_some_and(|it| it == "up"));
    ups.find_map(take).ok_or_else(|| io::ErrorKind::NotConnected.into())
}

pub struct Pair {
    name: PathBuf,
    from_shim: Receiver,
    to_shim: Sender,
}

impl Pair {
    pub fn new(name: PathBuf) -> io::Result<Self> {
        let make = |ending| {
            let path = name.with_extension(ending);
            rustix::fs::mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR).map(|()| path)
        };
        let to_shim = OpenOptions::new().read_write(true).open_sender(make("down")?)?;
        let from_shim = OpenOptions::new().open_receiver(make("up")?)?;
        Ok(Self { name, from_shim, to_shim })
    }

    /// Waits for a shim to take it.
    pub async fn accept(self) -> io::Result<tokio::io::Join<Receiver, Sender>> {
        self.from_shim.readable().await?;
        ["down", "up"]
            .iter()
            .try_for_each(|it| std::fs::remove_file(self.name.with_extension(it)))?;
        Ok(tokio::io::join(self.from_shim, self.to_shim))
    }
}
