//! Which pack holds which content: append-only files of fixed-size rows, shared by all runs.
//!
//! Invariant: a row is added only after its pack has reached the disk.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use parking_lot::RwLock;

use crate::hash::Hash;
use crate::layout::INDEX;

/// A lookup reads one shard, so a run that changes few files reads little.
const SHARDS: usize = 16;
/// A row is a hash, then pack, offset and packed length as little-endian `u64`s, then a CRC-32.
pub const ROW_LEN: usize = 60;
/// Set in the packed length of a list of chunks.
const IS_LIST: u64 = 1 << 63;

/// Where a piece's packed bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    pub pack: u64,
    pub at: u64,
    pub len: u64,
    /// Whether the piece is a list of the content's chunks, and not the content itself.
    pub is_list: bool,
}

impl Location {
    /// The bytes that the piece takes in its pack.
    pub fn len_with_row(&self) -> u64 {
        self.len + ROW_LEN as u64
    }
}

pub fn encode_row(hash: Hash, location: Location) -> Vec<u8> {
    let mut row = hash.0.to_vec();
    let len = if location.is_list { location.len | IS_LIST } else { location.len };
    row.extend([location.pack, location.at, len].map(u64::to_le_bytes).as_flattened());
    row.extend(crc32fast::hash(&row).to_le_bytes());
    row
}

/// `None` if the checksum is wrong.
pub fn decode_row(row: &[u8; ROW_LEN]) -> Option<(Hash, Location)> {
    let (fields, checksum) = row.split_last_chunk::<4>()?;
    let (hash, numbers) = fields.split_first_chunk::<32>()?;
    let number = |index: usize| u64::from_le_bytes(numbers.as_chunks::<8>().0[index]);
    let location = Location {
        pack: number(0),
        at: number(1),
        len: number(2) & !IS_LIST,
        is_list: number(2) & IS_LIST != 0,
    };
    (crc32fast::hash(fields).to_le_bytes() == *checksum).then_some((Hash(*hash), location))
}

pub struct Index {
    folder: PathBuf,
    /// Each is read when it is first needed.
    shards: [RwLock<Option<HashMap<Hash, Location>>>; SHARDS],
}

impl Index {
    pub fn new(store: &Path) -> Self {
        Self { folder: store.join(INDEX), shards: Default::default() }
    }

    pub fn find(&self, hash: Hash) -> Option<Location> {
        let shard = shard_of(hash);
        if let Some(rows) = &*self.shards[shard].read() {
            return rows.get(&hash).copied();
        }
        self.shards[shard].write().get_or_insert_with(|| self.load(shard)).get(&hash).copied()
    }

    /// Like [`Index::find`], but sees what other runs have added since the shard was read.
    pub fn find_afresh(&self, hash: Hash) -> Option<Location> {
        *self.shards[shard_of(hash)].write() = None;
        self.find(hash)
    }

    /// Drops what has been read, since a sweep has replaced it.
    pub fn forget(&self) {
        for shard in &self.shards {
            *shard.write() = None;
        }
    }

    pub fn add(&self, entries: &[(Hash, Location)]) -> io::Result<()> {
        let shards = rows_by_shard(entries.iter().copied());
        for (shard, rows) in shards.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            let mut file = File::options().append(true).create(true).open(self.path(shard))?;
            file.lock()?;
            // Half a row, left by a writer that was killed, would shift every later one.
            let len = file.metadata()?.len();
            file.set_len(len - len % ROW_LEN as u64)?;
            file.write_all(rows)?;
        }
        Ok(())
    }

    pub fn entries(&self) -> impl Iterator<Item = (Hash, Location)> {
        (0..SHARDS).flat_map(|shard| self.load(shard))
    }

    /// Makes `entries` the whole index. The caller must hold the content lock alone, and hold off
    /// live runs.
    pub fn replace(&self, entries: &HashMap<Hash, Location>) -> io::Result<()> {
        let draft = self.folder.join("draft");
        let shards = rows_by_shard(entries.iter().map(|(hash, location)| (*hash, *location)));
        for (shard, rows) in shards.iter().enumerate() {
            let mut file = File::create(&draft)?;
            file.write_all(rows)?;
            file.sync_data()?;
            fs_err::rename(&draft, self.path(shard))?;
        }
        File::open(&self.folder)?.sync_all()
    }

    fn load(&self, shard: usize) -> HashMap<Hash, Location> {
        let rows = std::fs::read(self.path(shard)).unwrap_or_default();
        rows.as_chunks().0.iter().filter_map(decode_row).collect()
    }

    fn path(&self, shard: usize) -> PathBuf {
        self.folder.join(format!("{shard:x}"))
    }
}

fn rows_by_shard(entries: impl Iterator<Item = (Hash, Location)>) -> [Vec<u8>; SHARDS] {
    let mut shards: [Vec<u8>; SHARDS] = Default::default();
    for (hash, location) in entries {
        shards[shard_of(hash)].extend(encode_row(hash, location));
    }
    shards
}

fn shard_of(hash: Hash) -> usize {
    usize::from(hash.0[0]) % SHARDS
}
