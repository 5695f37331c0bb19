//! Locks as Node programs take them: whoever makes the folder holds it, and keeps touching it to
//! show that it is alive.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tokio::task::JoinHandle;

const HEARTBEAT: Duration = Duration::from_secs(2);
/// Several of a holder's heartbeats.
const STALE_AFTER: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_millis(25);

pub struct FolderLocks(Vec<(PathBuf, JoinHandle<()>)>);

impl FolderLocks {
    /// Takes each in turn. One that cannot be made at all, nobody else holds either.
    pub async fn take(folders: impl Iterator<Item = PathBuf>) -> Self {
        let mut held = Self(Vec::new());
        for folder in folders {
            if make(&folder).await {
                held.0.push((folder.clone(), tokio::spawn(keep_alive(folder))));
            }
        }
        held
    }
}

impl Drop for FolderLocks {
    fn drop(&mut self) {
        for (folder, heartbeat) in self.0.iter().rev() {
            heartbeat.abort();
            let _ = std::fs::remove_dir(folder);
        }
    }
}

async fn make(folder: &Path) -> bool {
    loop {
        match std::fs::create_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => return made.is_ok(),
        }
        // A time far ahead is as dead as one long past.
        let age = |time: SystemTime| time.elapsed().unwrap_or_else(|ahead| ahead.duration());
        if folder
            .metadata()
            .and_then(|meta| meta.modified())
            .is_ok_and(|time| age(time) > STALE_AFTER)
        {
            if std::fs::remove_dir(folder)
                .is_err_and(|error| error.kind() != io::ErrorKind::NotFound)
            {
                return false;
            }
        } else {
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }
}

async fn keep_alive(folder: PathBuf) {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let _ =
            std::fs::File::open(&folder).and_then(|folder| folder.set_modified(SystemTime::now()));
    }
}
