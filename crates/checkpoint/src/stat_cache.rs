//! The metadata that the last walk saw, from which the next walk knows what it need not read.
//!
//! These types are stored with postcard between runs, so a change to them needs a new [`CACHE_VERSION`].

use std::ffi::OsStr;
use std::path::Path;
use std::time::{Duration, SystemTime};

use runpen_files::{Attributes, Meta, OsText};
use runpen_store::Hash;
use serde::{Deserialize, Serialize};

use crate::rules::Decision;
use crate::tree::Node;

/// The first byte of a stored cache. Version 1 has none, and starts with 0 or 1.
pub const CACHE_VERSION: u8 = 2;
/// The coarsest resolution of file times, on a filesystem whose times are finer than seconds.
pub const CLOCK_TICK: Duration = Duration::from_millis(20);

/// The name under which the store keeps the cache of the folder `root`.
pub fn cache_name(root: &Path) -> String {
    Hash::of(root.as_os_str().as_encoded_bytes()).short()
}

pub fn now_ns() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64
}

/// What is known of one folder, and of all that is below it.
#[derive(Default, Serialize, Deserialize)]
pub struct CachedFolder {
    /// The tree that was stored for the folder.
    pub tree: Option<Hash>,
    /// While the folder keeps this fingerprint, it holds the same names.
    pub fingerprint: Option<Fingerprint>,
    /// Sorted by name.
    pub entries: Vec<CachedEntry>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct CachedEntry {
    pub name: OsText,
    /// `None` for an entry that has vanished, and for sockets, FIFOs and devices.
    pub node: Option<Node>,
    /// While the file keeps this fingerprint, `node` describes it.
    pub file: Option<Fingerprint>,
    pub folder: Option<Box<CachedFolder>>,
    /// `None` for the many files and folders that have only the usual ones.
    pub attributes: Option<Box<Attributes>>,
    /// What the rules have decided in this run. The next run decides again.
    #[serde(skip)]
    pub decided: Option<Decided>,
    /// Whether a survey has left this file, or one below this folder, to be read later.
    #[serde(skip)]
    pub is_unread: bool,
}

#[derive(Clone, Copy)]
pub struct Decided {
    pub decision: Decision,
    /// Whether the entry was a folder when the decision was made.
    pub is_dir: bool,
}

impl CachedEntry {
    fn new(name: OsText) -> Self {
        Self { name, ..Self::default() }
    }
}

impl CachedFolder {
    fn search(&self, name: &OsText) -> Result<usize, usize> {
        self.entries.binary_search_by(|entry| entry.name.cmp(name))
    }

    /// The entry of this name, which is added if it is new.
    pub fn entry(&mut self, name: &OsText) -> &mut CachedEntry {
        let index = self.search(name).unwrap_or_else(|index| {
            self.entries.insert(index, CachedEntry::new(name.clone()));
            index
        });
        &mut self.entries[index]
    }

    /// Counts the entries of every kind, in this folder and below it.
    pub fn count_entries(&self) -> usize {
        let subfolders = self.entries.iter().filter_map(|entry| entry.folder.as_deref());
        self.entries.len() + subfolders.map(Self::count_entries).sum::<usize>()
    }

    /// Drops each fingerprint that a write at `now_ns` could leave unchanged.
    pub fn keep_settled(&mut self, now_ns: i64) {
        self.fingerprint.take_if(|fingerprint| !fingerprint.is_settled(now_ns));
        for entry in &mut self.entries {
            entry.file.take_if(|fingerprint| !fingerprint.is_settled(now_ns));
            if let Some(subfolder) = &mut entry.folder {
                subfolder.keep_settled(now_ns);
            }
        }
    }

    pub fn find(&self, name: &OsStr) -> Option<&CachedEntry> {
        let index = self.entries.binary_search_by(|entry| entry.name.0.as_os_str().cmp(name));
        self.entries.get(index.ok()?)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.find(name.as_ref()).is_some()
    }

    /// Adds an empty entry for each name that has none yet.
    pub fn add_names(&mut self, names: Vec<OsText>) {
        let new_names = names.into_iter().filter(|name| self.search(name).is_err());
        let new_entries: Vec<_> = new_names.map(CachedEntry::new).collect();
        self.entries.extend(new_entries);
        self.entries.sort_by(|a, b| a.name.cmp(&b.name));
    }
}

/// The metadata that changes whenever a file or folder does.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    inode: u64,
    size: u64,
    mtime_ns: i64,
    /// The change time catches a write that keeps size and mtime.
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

    /// Like [`Fingerprint::of`], but `None` if the fingerprint cannot be trusted yet.
    pub fn if_settled(meta: &Meta, now_ns: i64) -> Option<Self> {
        let fingerprint = Self::of(meta);
        fingerprint.is_settled(now_ns).then_some(fingerprint)
    }

    /// A file that changed within the clock's last tick can change again and keep its fingerprint.
    fn is_settled(&self, now_ns: i64) -> bool {
        let has_whole_seconds = self.ctime_ns % 1_000_000_000 == 0;
        let tick_ns = if has_whole_seconds { 2_000_000_000 } else { CLOCK_TICK.as_nanos() as i64 };
        self.ctime_ns.saturating_add(tick_ns) < now_ns
    }
}
