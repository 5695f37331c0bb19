//! Locks as Node programs take them: whoever makes the folder holds it, and keeps touching it to
//! show that it is alive.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tokio::task::JoinHandle;

const HEARTBEAT: Duration = Duration::from_secs(2);
/// A lock that has not been touched for this long, which is many heartbeats, has a dead holder.
const STALE_AFTER: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_millis(25);

/// Locks that are held until this is dropped.
pub struct FolderLocks(Vec<HeldLock>);

struct HeldLock {
    folder: PathBuf,
    heartbeat: JoinHandle<()>,
}

impl FolderLocks {
    /// Takes each lock in turn. A folder that cannot be made is skipped, since nobody else can hold
    /// that lock either.
    pub async fn take(folders: impl Iterator<Item = PathBuf>) -> Self {
        let mut held = Self(Vec::new());
        for folder in folders {
            if acquire(&folder).await.is_ok() {
                let heartbeat = tokio::spawn(keep_alive(folder.clone()));
                held.0.push(HeldLock { folder, heartbeat });
            }
        }
        held
    }
}

impl Drop for FolderLocks {
    fn drop(&mut self) {
        for HeldLock { folder, heartbeat } in self.0.iter().rev() {
            heartbeat.abort();
            let _ = std::fs::remove_dir(folder);
        }
    }
}

/// Makes `folder`, once its present holder has let go or has died.
async fn acquire(folder: &Path) -> io::Result<()> {
    loop {
        match std::fs::create_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            result => return result,
        }
        if !is_stale(folder) {
            tokio::time::sleep(RETRY_AFTER).await;
        } else if let Err(error) = std::fs::remove_dir(folder)
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(error);
        }
    }
}

fn is_stale(folder: &Path) -> bool {
    // A time far ahead is as dead as one long past.
    let age = |time: SystemTime| time.elapsed().unwrap_or_else(|ahead| ahead.duration());
    folder.metadata().and_then(|meta| meta.modified()).is_ok_and(|time| age(time) > STALE_AFTER)
}

async fn keep_alive(folder: PathBuf) {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let _ =
            std::fs::File::open(&folder).and_then(|folder| folder.set_modified(SystemTime::now()));
    }
}
