//! The lock on the store's folder. All who use its content share it, and a sweep needs it alone.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use crate::lock;

/// One for each store, so that a process never waits for itself.
static HOLDS: Mutex<Vec<(PathBuf, Weak<File>)>> = Mutex::new(Vec::new());

/// Waits for any sweep. `None` where nothing can be locked, and so nobody can sweep.
pub fn shared(root: &Path) -> Option<Arc<File>> {
    let mut holds = lock(&HOLDS);
    holds.retain(|(_, hold)| hold.strong_count() > 0);
    holds.iter().find(|(held, _)| held == root).and_then(|(_, hold)| hold.upgrade()).or_else(|| {
        let hold = Arc::new(File::open(root).ok()?);
        hold.lock_shared().ok()?;
        holds.push((root.into(), Arc::downgrade(&hold)));
        Some(hold)
    })
}

pub struct Alone(Arc<File>);

impl Alone {
    /// `None` while another process uses the store.
    pub fn try_for(root: &Path) -> Option<Self> {
        // A try that fails gives up the shared lock, which dropping this takes again.
        Some(Self(shared(root)?)).filter(|it| it.0.try_lock().is_ok())
    }
}

impl Drop for Alone {
    fn drop(&mut self) {
        let _ = self.0.lock_shared();
    }
}
