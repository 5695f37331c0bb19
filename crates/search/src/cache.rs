//! The cache's folder: the index, and a file of blocks for each run, under the run's id.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, create_private_dir, remove_tree};
use runpen_host::Machine;
use runpen_host::state_layout::SEARCH;
use runpen_store::Store;

use crate::block::{Block, Hit, scan};
use crate::index::{Entry, Index, NewEntry};
use crate::query::Query;

/// Change the number with the form of any file, and with what is taken from a run.
const INDEX: &str = "index-1";

pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn of(machine: &Machine) -> Self {
        Self { folder: machine.state.join(SEARCH) }
    }

    /// An index that is missing or damaged is empty.
    pub fn index(&self) -> Index {
        File::open(self.folder.join(INDEX)).ok().and_then(Index::read).unwrap_or_default()
    }

    /// Adds the `new` runs to `index`, in place of any entries that they have.
    pub fn extend_index(&self, index: &Index, new: &[NewEntry]) {
        let new_ids: HashSet<_> = new.iter().map(NewEntry::id).collect();
        let revised = index.revised(|entry| !new_ids.contains(&*entry.id), new);
        if let Some(bytes) = revised.or_else(|| Index::default().revised(|_| true, new)) {
            let _ = self.write(INDEX, &bytes);
        }
    }

    pub fn write_blocks(&self, id: &str, blocks: &[Block]) -> io::Result<()> {
        let parts: Vec<_> = blocks.iter().map(|block| &block.bytes[..]).collect();
        self.write(id, &parts.concat())
    }

    /// Searches those of a run's blocks that are `candidates`. `None` if they are not as `entry` says.
    pub fn scan(&self, entry: &Entry, candidates: &[bool], query: &Query) -> Option<Vec<Hit>> {
        let mut hits = Vec::new();
        if !candidates.contains(&true) {
            return Some(hits);
        }
        let file = File::open(self.folder.join(&entry.id)).ok()?;
        let mut bytes = Vec::new();
        let mut offset = 0;
        for (block, is_candidate) in entry.blocks.iter().zip(candidates) {
            if *is_candidate {
                bytes.resize(block.len, 0);
                file.read_exact_at(&mut bytes, offset).ok()?;
                if crc32fast::hash(&bytes) != block.checksum {
                    return None;
                }
                scan(&bytes, query, &mut hits)?;
            }
            offset += block.len as u64;
        }
        Some(hits)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        create_private_dir(&self.folder)?;
        Dir::open(&self.folder)?.write(name, bytes, 0o600)
    }
}

/// Removes all text that searches have kept in runpen's `state` folder.
pub fn clear_cache(state: &Path) -> io::Result<()> {
    remove_tree(&state.join(SEARCH))
}

/// Removes all that is kept of the runs which `store` no longer has.
pub fn forget_removed_runs(machine: &Machine, store: &Store) -> io::Result<()> {
    let cache = Cache::of(machine);
    let Ok(folder) = Dir::open(&cache.folder) else { return Ok(()) };
    for name in folder.names()? {
        if name != INDEX && !store.has_run(&name.to_string_lossy()) {
            remove_tree(&cache.folder.join(name))?;
        }
    }
    match cache.index().revised(|entry| store.has_run(&entry.id), &[]) {
        Some(bytes) if cache.write(INDEX, &bytes).is_ok() => Ok(()),
        // On a full disk, the room is needed more than the cache.
        _ => clear_cache(&machine.state),
    }
}
