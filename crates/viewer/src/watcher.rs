//! Looks for changes in the store while a page is open, and tells each such page.
//!
//! It polls, since the end of a killed run changes no file.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use parking_lot::Mutex;
use runpen_store::{Revision, Store};
use tokio::sync::mpsc::{self, Receiver, Sender};

use crate::api::StoreChange;

const MIN_INTERVAL: Duration = Duration::from_millis(250);
/// In a large store, the pause after a look is this many times as long as the look.
const PAUSE_FACTOR: u32 = 20;
/// A page that lags by this many messages is dropped. It then connects anew, and asks for everything.
const MAX_BACKLOG: usize = 64;

pub struct Watcher {
    store: PathBuf,
    /// runpen's state folder, which has the results of evaluations.
    state: PathBuf,
    watched: Mutex<Watched>,
}

#[derive(Default)]
struct Watched {
    pages: Vec<Sender<Bytes>>,
    seen: Snapshot,
}

#[derive(Default)]
struct Snapshot {
    revisions: HashMap<String, Revision>,
    fates_modified: Option<SystemTime>,
    evaluations_modified: Option<SystemTime>,
}

impl Watcher {
    pub fn new(store: PathBuf, state: PathBuf) -> Self {
        Self { store, state, watched: Mutex::default() }
    }

    /// Returns server-sent events, for every change from now on.
    pub fn subscribe(&self) -> Receiver<Bytes> {
        let (sender, receiver) = mpsc::channel(MAX_BACKLOG);
        let _ = sender.try_send(Bytes::from_static(b": listening\n\n"));
        let mut watched = self.watched.lock();
        if watched.pages.is_empty() {
            watched.seen = self.snapshot();
        }
        watched.pages.push(sender);
        receiver
    }

    /// Never returns. `on_change` is called before the pages are told.
    pub fn watch(&self, on_change: impl Fn(&StoreChange)) {
        loop {
            let started = Instant::now();
            self.look(&on_change);
            std::thread::sleep(
                MIN_INTERVAL.max(started.elapsed().min(MIN_INTERVAL) * PAUSE_FACTOR),
            );
        }
    }

    fn look(&self, on_change: &impl Fn(&StoreChange)) {
        let mut watched = self.watched.lock();
        watched.pages.retain(|page| !page.is_closed());
        if watched.pages.is_empty() {
            return;
        }
        let before = std::mem::replace(&mut watched.seen, self.snapshot());
        let now = &watched.seen;
        let changed =
            now.revisions.keys().filter(|id| before.revisions.get(*id) != now.revisions.get(*id));
        let removed = before.revisions.keys().filter(|id| !now.revisions.contains_key(*id));
        let change = StoreChange {
            runs: changed.chain(removed).cloned().collect(),
            has_new_fates: before.fates_modified != now.fates_modified,
        };
        let has_new_results = before.evaluations_modified != now.evaluations_modified;
        if change.has_new_fates || !change.runs.is_empty() || has_new_results {
            on_change(&change);
            let message = Bytes::from(format!("data: {}\n\n", serde_json::json!(change)));
            watched.pages.retain(|page| page.try_send(message.clone()).is_ok());
        }
    }

    fn snapshot(&self) -> Snapshot {
        let Ok(store) = Store::open(&self.store) else { return Snapshot::default() };
        let ids = store.run_ids().unwrap_or_default().into_iter();
        Snapshot {
            revisions: ids
                .filter_map(|id| store.revision(&id).map(|revision| (id, revision)))
                .collect(),
            fates_modified: runpen_undo::fates_modified(&store),
            evaluations_modified: runpen_report::evaluation::saved_files(&self.state)
                .filter_map(|file| file.metadata().ok()?.modified().ok())
                .max(),
        }
    }
}
