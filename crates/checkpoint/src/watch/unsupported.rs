//! The watcher for a system without inotify. None is ever made.

use std::path::Path;

use runpen_files::Dir;

use super::touched::Touched;

pub struct Watcher;

impl Watcher {
    pub fn new() -> Option<Self> {
        None
    }

    pub fn add(&self, _: &Dir, _: &Path) {}

    pub fn is_exhausted(&self) -> bool {
        true
    }

    pub fn take_touched(&mut self) -> Option<Touched> {
        None
    }
}
