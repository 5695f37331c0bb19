//! The index: which runs are cached, where their blocks are, and the blocks' filters.
//!
//! The file has the length of the table, the table as postcard, and then the filters in rows. Row N has
//! byte N of every block's filter, so a search reads only a few rows, however many runs there are. The
//! table and each row end with a CRC-32.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use crate::block::Block;
use crate::filter::{FILTER_LEN, Filter};

const CHECKSUM_LEN: usize = 4;

/// One cached run. Its blocks follow each other in its own file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    pub blocks: Vec<BlockRef>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct BlockRef {
    pub len: usize,
    pub checksum: u32,
}

/// A run that is not in the index yet.
pub struct NewEntry {
    entry: Entry,
    filters: Vec<Filter>,
}

impl NewEntry {
    pub fn new(id: &str, blocks: Vec<Block>) -> Self {
        let reference = |block: &Block| BlockRef {
            len: block.bytes.len(),
            checksum: crc32fast::hash(&block.bytes),
        };
        let entry = Entry { id: id.into(), blocks: blocks.iter().map(reference).collect() };
        Self { entry, filters: blocks.into_iter().map(|block| block.filter).collect() }
    }

    pub fn id(&self) -> &str {
        &self.entry.id
    }
}

#[derive(Default)]
pub struct Index {
    pub entries: Vec<Entry>,
    /// The file, and where its first row starts. `None` for an empty index.
    rows: Option<(File, u64)>,
    block_count: usize,
}

impl Index {
    /// `None` if the file is damaged.
    pub fn read(file: File) -> Option<Self> {
        let mut len = [0; 4];
        file.read_exact_at(&mut len, 0).ok()?;
        let table_len = u32::from_le_bytes(len);
        let rows_start = (len.len() + CHECKSUM_LEN) as u64 + u64::from(table_len);
        if rows_start > file.metadata().ok()?.len() {
            return None;
        }
        let table = read_checked(&file, len.len() as u64, table_len as usize)?;
        let entries: Vec<Entry> = postcard::from_bytes(&table).ok()?;
        let block_count = entries.iter().map(|entry| entry.blocks.len()).sum();
        Some(Self { entries, rows: Some((file, rows_start)), block_count })
    }

    /// Whether each block's filter has all the bits of `probes`, in the order of the entries. `None`
    /// if the file is damaged.
    pub fn candidates(&self, probes: &BTreeMap<usize, u8>) -> Option<Vec<bool>> {
        let mut candidates = vec![true; self.block_count];
        for (offset, bits) in probes {
            for (is_candidate, byte) in candidates.iter_mut().zip(self.row(*offset)?) {
                *is_candidate &= byte & bits == *bits;
            }
        }
        Some(candidates)
    }

    fn row(&self, number: usize) -> Option<Vec<u8>> {
        let Some((file, start)) = &self.rows else { return Some(Vec::new()) };
        let offset = start + (number * (self.block_count + CHECKSUM_LEN)) as u64;
        read_checked(file, offset, self.block_count)
    }

    /// The file of an index with the entries that `is_kept` accepts, and the `new` ones. `None` if
    /// this one's file is damaged.
    pub fn revised(&self, is_kept: impl Fn(&Entry) -> bool, new: &[NewEntry]) -> Option<Vec<u8>> {
        let mut entries = Vec::new();
        let mut kept_blocks = Vec::new();
        let mut start = 0;
        for entry in &self.entries {
            let end = start + entry.blocks.len();
            if is_kept(entry) {
                entries.push(entry);
                kept_blocks.push(start..end);
            }
            start = end;
        }
        entries.extend(new.iter().map(|new| &new.entry));
        let table = postcard::to_stdvec(&entries).ok()?;
        let mut bytes = u32::try_from(table.len()).ok()?.to_le_bytes().to_vec();
        append_checked(&mut bytes, &table);
        for number in 0..FILTER_LEN {
            let old_row = self.row(number)?;
            let mut row = Vec::with_capacity(old_row.len());
            for blocks in &kept_blocks {
                row.extend_from_slice(&old_row[blocks.clone()]);
            }
            row.extend(new.iter().flat_map(|new| &new.filters).map(|filter| filter[number]));
            append_checked(&mut bytes, &row);
        }
        Some(bytes)
    }
}

fn append_checked(bytes: &mut Vec<u8>, part: &[u8]) {
    bytes.extend_from_slice(part);
    bytes.extend(crc32fast::hash(part).to_le_bytes());
}

fn read_checked(file: &File, offset: u64, len: usize) -> Option<Vec<u8>> {
    let mut part = vec![0; len + CHECKSUM_LEN];
    file.read_exact_at(&mut part, offset).ok()?;
    let checksum = part.split_off(len);
    (checksum == crc32fast::hash(&part).to_le_bytes()).then_some(part)
}
