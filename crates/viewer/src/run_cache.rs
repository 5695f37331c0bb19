//! Keeps the run that the page last asked about open, since more requests for that run will follow.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use runpen_host::{Error, Machine};

use crate::run_view::RunView;

/// An open run keeps `gc` from sweeping the store, so the cache is cleared this often.
const CLEARING_INTERVAL: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct RunCache {
    newest: Mutex<Option<Arc<RunView>>>,
}

impl RunCache {
    /// The run `id`, which is opened unless the cache has it.
    pub fn get(&self, machine: &Machine, id: &str) -> Result<Arc<RunView>, Error> {
        let mut newest = self.newest.lock();
        match &*newest {
            Some(view) if view.run.id() == id => Ok(view.clone()),
            _ => open_into(&mut newest, machine, id),
        }
    }

    /// Opens the run `id` even if the cache has it, since a live run grows.
    pub fn reload(&self, machine: &Machine, id: &str) -> Result<Arc<RunView>, Error> {
        open_into(&mut self.newest.lock(), machine, id)
    }

    /// Starts a thread that clears the cache for as long as the process lives.
    pub fn clear_periodically(self: Arc<Self>) {
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(CLEARING_INTERVAL);
                *self.newest.lock() = None;
            }
        });
    }
}

fn open_into(
    slot: &mut Option<Arc<RunView>>,
    machine: &Machine,
    id: &str,
) -> Result<Arc<RunView>, Error> {
    // The old run is closed first, so that two are not held in memory at once.
    *slot = None;
    Ok(slot.insert(Arc::new(RunView::open(machine, id)?)).clone())
}
