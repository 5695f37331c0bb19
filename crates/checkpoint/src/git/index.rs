//! Parses git's index file.

use runpen_store::Hash;

/// A longer index is not read.
pub const MAX_INDEX_LEN: u64 = 1 << 30;
/// The lengths of SHA-1 and SHA-256 ids. An index does not say which it has, but the wrong length does
/// not parse.
const ID_LENS: [usize; 2] = [20, 32];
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
    ID_LENS.into_iter().find_map(|id_len| {
        let mut entries = Vec::new();
        visit_entries(index, id_len, |RawEntry { mode, id, stage }, path| {
            let id = id.iter().map(|byte| format!("{byte:02x}")).collect();
            entries.push(IndexEntry { path: path.to_vec(), mode, id, stage });
        })?;
        Some(entries)
    })
}

/// Whether the index can be parsed, and `is_accepted` holds for the path of each entry.
pub fn all_index_paths(index: &[u8], is_accepted: impl Fn(&[u8]) -> bool) -> bool {
    let verdict_for = |id_len| {
        let mut are_accepted = true;
        visit_entries(index, id_len, |_, path| are_accepted &= is_accepted(path))?;
        Some(are_accepted)
    };
    ID_LENS.into_iter().filter_map(verdict_for).reduce(|a, b| a && b).unwrap_or(false)
}

/// A hash that is the same for two indexes that differ only in the times that git has noted.
pub fn index_meaning(index: &[u8]) -> Hash {
    match index_entries(index) {
        Some(entries) => Hash::of(format!("{entries:?}").as_bytes()),
        None => Hash::of(index),
    }
}

/// An entry as the file has it, less its path.
struct RawEntry<'a> {
    mode: u32,
    id: &'a [u8],
    stage: u8,
}

/// Calls `visit` with each entry and its path. `None` if the index cannot be parsed.
fn visit_entries(
    index: &[u8],
    id_len: usize,
    mut visit: impl FnMut(RawEntry<'_>, &[u8]),
) -> Option<()> {
    let mut rest = index.strip_prefix(b"DIRC")?;
    let version = take_u32(&mut rest)?;
    let count = take_u32(&mut rest)?;
    let mut path = Vec::new();
    for _ in 0..count {
        let entry = take_entry(&mut rest, version, id_len, &mut path)?;
        visit(entry, &path);
    }
    Some(())
}

/// `path` has the previous entry's path, and gets this entry's.
fn take_entry<'a>(
    rest: &mut &'a [u8],
    version: u32,
    id_len: usize,
    path: &mut Vec<u8>,
) -> Option<RawEntry<'a>> {
    let len_at_start = rest.len();
    let _times_device_and_inode = rest.split_off(..24)?;
    let mode = take_u32(rest)?;
    let _owner_and_size = rest.split_off(..12)?;
    let id = rest.split_off(..id_len)?;
    let flags = u16::from_be_bytes(*rest.split_off(..2)?.first_chunk()?);
    if flags & EXTENDED_FLAG != 0 {
        rest.split_off(..2)?;
    }
    // In version 4 the path starts as the previous one does, less this many bytes at the end.
    let dropped_len = if version == 4 { take_varint(rest)? } else { path.len() };
    path.truncate(path.len().checked_sub(dropped_len)?);
    let nul_at = rest.iter().position(|byte| *byte == 0)?;
    path.extend_from_slice(rest.split_off(..nul_at)?);
    let padding = if version == 4 { 1 } else { 8 - (len_at_start - rest.len()) % 8 };
    rest.split_off(..padding)?;
    if usize::from(flags & PATH_LEN_MASK) != path.len().min(PATH_LEN_MASK.into()) {
        return None;
    }
    Some(RawEntry { mode, id, stage: (flags >> 12 & 3) as u8 })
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
