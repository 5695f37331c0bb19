//! Parses git's index file.

use runpen_store::Hash;

pub(crate) const MAX_INDEX_LEN: u64 = 1 << 30;
/// The flag that says that two more bytes of flags follow.
const EXTENDED_FLAG: u16 = 0x4000;
/// The bits of the flags that hold the path's length. All are set for a longer path.
const PATH_LEN_MASK: u16 = 0xfff;

/// One staged file. Its `Debug` form is hashed by [`index_meaning`], so its names must not change.
#[derive(Debug, PartialEq)]
pub struct IndexEntry {
    pub path: Vec<u8>,
    pub mode: u32,
    /// The blob's id, in hex digits.
    pub id: String,
    /// 0, or the side of a conflict that this entry is.
    pub(super) stage: u8,
}

/// Parses index versions 2 to 4, with SHA-1 or SHA-256 ids.
pub fn index_entries(index: &[u8]) -> Option<Vec<IndexEntry>> {
    // The file does not say how long its ids are, but the wrong length does not parse.
    [20, 32].into_iter().find_map(|id_len| parse_index(index, id_len))
}

/// A hash that is the same for two indexes that differ only in the times that git has noted.
pub fn index_meaning(index: &[u8]) -> Hash {
    match index_entries(index) {
        Some(entries) => Hash::of(format!("{entries:?}").as_bytes()),
        None => Hash::of(index),
    }
}

fn parse_index(index: &[u8], id_len: usize) -> Option<Vec<IndexEntry>> {
    let mut rest = index.strip_prefix(b"DIRC")?;
    let version = take_u32(&mut rest)?;
    let count = take_u32(&mut rest)?;
    let mut entries: Vec<IndexEntry> = Vec::new();
    for _ in 0..count {
        let previous_path = entries.last().map_or(&[][..], |entry| &entry.path);
        let entry = take_entry(&mut rest, version, id_len, previous_path)?;
        entries.push(entry);
    }
    Some(entries)
}

fn take_entry(
    rest: &mut &[u8],
    version: u32,
    id_len: usize,
    previous_path: &[u8],
) -> Option<IndexEntry> {
    let len_at_start = rest.len();
    let _times_device_and_inode = rest.split_off(..24)?;
    let mode = take_u32(rest)?;
    let _owner_and_size = rest.split_off(..12)?;
    let id = rest.split_off(..id_len)?.iter().map(|byte| format!("{byte:02x}")).collect();
    let flags = u16::from_be_bytes(*rest.split_off(..2)?.first_chunk()?);
    if flags & EXTENDED_FLAG != 0 {
        rest.split_off(..2)?;
    }
    let mut path = Vec::new();
    if version == 4 {
        // The path starts as the previous one does, less this many bytes at the end.
        let dropped_len = take_varint(rest)?;
        path.extend_from_slice(&previous_path[..previous_path.len().checked_sub(dropped_len)?]);
    }
    let nul_at = rest.iter().position(|byte| *byte == 0)?;
    path.extend_from_slice(rest.split_off(..nul_at)?);
    let padding = if version == 4 { 1 } else { 8 - (len_at_start - rest.len()) % 8 };
    rest.split_off(..padding)?;
    if usize::from(flags & PATH_LEN_MASK) != path.len().min(PATH_LEN_MASK.into()) {
        return None;
    }
    Some(IndexEntry { path, mode, id, stage: (flags >> 12 & 3) as u8 })
}

fn take_u32(rest: &mut &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(*rest.split_off(..4)?.first_chunk()?))
}

/// Reads a number in git's variable-length encoding.
fn take_varint(rest: &mut &[u8]) -> Option<usize> {
    let mut number = 0usize;
    loop {
        let byte = *rest.split_off_first()?;
        number = number.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(128)?;
    }
}
