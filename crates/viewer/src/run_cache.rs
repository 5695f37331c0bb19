//! Keeps what was worked out from a run until that run changes.

use std::collections::HashMap;

use parking_lot::Mutex;
use runpen_host::Error;
use runpen_store::{Revision, Store};

pub struct RunCache<T> {
    entries: Mutex<HashMap<String, (Revision, T)>>,
    capacity: usize,
}

impl<T: Clone> RunCache<T> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: Mutex::default(), capacity }
    }

    /// The value for the run `id`, which `read` gives unless the cache has it.
    pub fn get(
        &self,
        store: &Store,
        id: &str,
        read: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        // The lock is held throughout, since a page asks for several parts of a run at once.
        let mut entries = self.entries.lock();
        let Some(revision) = store.revision(id) else {
            entries.remove(id);
            return read();
        };
        if let Some((cached, value)) = entries.get(id)
            && *cached == revision
        {
            return Ok(value.clone());
        }
        if entries.remove(id).is_none() && entries.len() >= self.capacity {
            entries.clear();
        }
        let value = read()?;
        entries.insert(id.into(), (revision, value.clone()));
        Ok(value)
    }

    pub fn clear(&self) {
        self.entries.lock().clear();
    }
}
