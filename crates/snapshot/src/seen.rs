//! What the last walk saw, from which the next one knows what it need not read.

use std::time::{Duration, SystemTime};

use runpen_files::{Meta, OsText};
use runpen_store::Hash;
use serde::{Deserialize, Serialize};

use crate::Node;
use crate::rules::Decision;

/// The longest step of a file's times, where they are finer than seconds.
pub const TICK: Duration = Duration::from_millis(20);

pub fn now_ns() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64
}

#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    /// The tree that was stored for the folder.
    pub tree: Option<Hash>,
    /// While the folder has this, it has the same names.
    pub listed: Option<Fingerprint>,
    /// Sorted by name.
    pub entries: Vec<SeenEntry>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct SeenEntry {
    pub name: OsText,
    /// `None` for what has vanished, and for sockets, FIFOs and devices.
    pub node: Option<Node>,
    /// While the file has this, it is `node`.
    pub file: Option<Fingerprint>,
    pub folder: Option<Box<Seen>>,
    /// This run's decision, and whether it was for a folder. It stands for as long as the run.
    #[serde(skip)]
    pub decision: Option<(Decision, bool)>,
}

impl Seen {
    /// Makes room for a name that is new.
    pub fn entry(&mut self, name: &OsText) -> &mut SeenEntry {
        let at = self.entries.binary_search_by(|it| it.name.cmp(name)).unwrap_or_else(|at| {
            self.entries.insert(at, SeenEntry { name: name.clone(), ..SeenEntry::default() });
            at
        });
        &mut self.entries[at]
    }

    /// Of all kinds, here and below.
    pub fn count(&self) -> usize {
        self.entries.iter().map(|it| 1 + it.folder.as_ref().map_or(0, |it| it.count())).sum()
    }

    /// Drops each fingerprint that a write at `now_ns` could leave as it is.
    pub fn keep_settled(&mut self, now_ns: i64) {
        self.listed = self.listed.and_then(|it| it.if_settled(now_ns));
        for entry in &mut self.entries {
            entry.file = entry.file.and_then(|it| it.if_settled(now_ns));
            entry.folder.iter_mut().for_each(|it| it.keep_settled(now_ns));
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.binary_search_by(|it| it.name.0.as_os_str().cmp(name.as_ref())).is_ok()
    }

    pub fn add_names(&mut self, names: Vec<OsText>) {
        let is_new = |name: &OsText| self.entries.binary_search_by(|it| it.name.cmp(name)).is_err();
        let new: Vec<_> = names
            .into_iter()
            .filter(is_new)
            .map(|name| SeenEntry { name, ..SeenEntry::default() })
            .collect();
        self.entries.extend(new);
        self.entries.sort_by(|a, b| a.name.cmp(&b.name));
    }
}

/// The change time catches a write that keeps size and mtime.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    inode: u64,
    size: u64,
    mtime_ns: i64,
    ctime_ns: i64,
}

impl Fingerprint {
    pub fn of(meta: &Meta) -> Self {
        Self {
            inode: meta.inode,
            size: meta.size,
            mtime_ns: meta.mtime_ns,
            ctime_ns: meta.ctime_ns,
        }
    }

    /// A file changed within the clock's last tick can change again and keep its fingerprint.
    pub fn if_settled(self, now_ns: i64) -> Option<Self> {
        let whole_seconds = self.ctime_ns % 1_000_000_000 == 0;
        let tick_ns = if whole_seconds { 2_000_000_000 } else { TICK.as_nanos() as i64 };
        (self.ctime_ns.saturating_add(tick_ns) < now_ns).then_some(self)
    }
}
