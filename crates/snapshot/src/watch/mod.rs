//! Learns from the system which paths were touched. Where it cannot, every checkpoint walks.

#[cfg(target_os = "linux")]
mod inotify;

use std::collections::BTreeMap;

use runpen_files::OsText;

#[cfg(target_os = "linux")]
pub use self::inotify::Watcher;

#[derive(Default)]
pub struct Touched {
    /// Otherwise only something below it was.
    pub is_itself: bool,
    pub is_written: bool,
    pub below: BTreeMap<OsText, Touched>,
}

#[cfg(not(target_os = "linux"))]
pub struct Watcher;

#[cfg(not(target_os = "linux"))]
impl Watcher {
    pub fn new() -> Option<Self> {
        None
    }

    pub fn add(&self, _: &runpen_files::Dir, _: &std::path::Path) {}

    pub fn has_run_out(&self) -> bool {
        true
    }

    pub fn touched(&mut self) -> Option<Touched> {
        None
    }
}
