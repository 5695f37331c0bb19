//! Tells cheaply whether a run has changed.

use std::fs::File;
use std::time::SystemTime;

use crate::layout::{EVENTS, is_run_id};
use crate::store::Store;

/// Differs whenever a run's events, summary, verdict or status do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision {
    events_len: u64,
    /// The summary and the verdict are replaced by a rename, which changes their folder.
    folder_modified: SystemTime,
    is_being_written: bool,
}

impl Store {
    /// `None` if there is no such run.
    pub fn revision(&self, id: &str) -> Option<Revision> {
        let folder = is_run_id(id).then(|| self.run_folder(id))?;
        let events = File::open(folder.join(EVENTS)).ok()?;
        Some(Revision {
            is_being_written: events.try_lock_shared().is_err(),
            events_len: events.metadata().ok()?.len(),
            folder_modified: folder.metadata().ok()?.modified().ok()?,
        })
    }
}
