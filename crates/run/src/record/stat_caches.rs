//! Loads and saves the caches by which a run's scanners know what an earlier run has read.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use runpen_checkpoint::Scanner;
use runpen_store::{Objects, Store};

/// Each method takes the run's scanners, one for each root.
#[derive(Clone, Default)]
pub struct StatCaches {
    /// The names of the roots' caches. A private copy has none.
    pub names: Vec<String>,
    /// The names of the caches that the branches on one base start from, until they have their own.
    pub shared_names: Vec<String>,
    /// How many bytes of files the checkpoints have read since the caches were last saved.
    pub bytes_read: Arc<AtomicU64>,
}

impl StatCaches {
    pub fn load(&self, store: &Store, objects: &Objects, scanners: &mut [Scanner]) {
        for (index, (name, scanner)) in self.names.iter().zip(scanners).enumerate() {
            let shared = || store.read_cache(self.shared_names.get(index)?);
            if let Some(cache) = store.read_cache(name).or_else(shared) {
                scanner.load_cache(&cache, objects);
            }
        }
    }

    /// Gives later branches a cache to start from, if they have none.
    pub fn share(&self, store: &Store, scanners: &[Scanner]) {
        for (name, scanner) in self.shared_names.iter().zip(scanners) {
            if store.read_cache(name).is_none() {
                let _ = store.write_cache(name, scanner.cache());
            }
        }
    }

    /// Saves the caches, unless no file has been read since they were last saved.
    pub fn save(&self, store: &Store, scanners: &[Scanner]) {
        if self.bytes_read.swap(0, Ordering::Relaxed) == 0 {
            return;
        }
        for (name, scanner) in self.names.iter().zip(scanners) {
            let _ = store.write_cache(name, scanner.cache());
        }
    }
}
