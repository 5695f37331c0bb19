//! The lock on the store's folder. All who use content share the lock, and a sweep needs it alone.
//! A live run shares it only at its start and its end, and has [pins](crate::pins) in between.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// This process has one lock for each store, so that it never waits for itself.
static LOCKS: Mutex<Vec<(PathBuf, Weak<File>)>> = Mutex::new(Vec::new());

/// Takes the shared lock, and so waits for any sweep. `None` where nothing can be locked, and so
/// nobody can sweep.
pub fn shared(root: &Path) -> Option<Arc<File>> {
    let mut locks = LOCKS.lock();
    locks.retain(|(_, lock)| lock.strong_count() > 0);
    if let Some((_, lock)) = locks.iter().find(|(locked_root, _)| locked_root == root)
        && let Some(lock) = lock.upgrade()
    {
        return Some(lock);
    }
    let lock = shared_apart(root)?;
    locks.push((root.into(), Arc::downgrade(&lock)));
    Some(lock)
}

/// Like [`shared`], but this lock also keeps off a sweep by this very process.
pub fn shared_apart(root: &Path) -> Option<Arc<File>> {
    let lock = File::open(root).ok()?;
    lock.lock_shared().ok()?;
    Some(Arc::new(lock))
}

/// The lock, held alone. Dropping this makes it a shared lock again.
pub struct Exclusive(Arc<File>);

impl Exclusive {
    /// `None` while another process uses the store.
    pub fn try_take(root: &Path) -> Option<Self> {
        // The guard is made first: a try that fails gives up the shared lock, which the drop retakes.
        let guard = Self(shared(root)?);
        guard.0.try_lock().ok()?;
        Some(guard)
    }
}

impl Drop for Exclusive {
    fn drop(&mut self) {
        let _ = self.0.lock_shared();
    }
}
