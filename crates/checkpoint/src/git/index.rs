//! Reads and writes git's index file, as `gitformat-index` describes it.

use std::collections::BTreeSet;

use runpen_store::Hash;

use super::binary::{from_hex, take_u16, take_u32, take_u64, take_varint, to_hex};

/// A longer index is not read.
pub const MAX_INDEX_LEN: u64 = 1 << 30;
/// The lengths of SHA-1 and SHA-256 ids. An index does not say which it has, but the wrong length does
/// not parse.
const ID_LENS: [usize; 2] = [20, 32];
/// The flag that says that two more bytes of flags follow.
const EXTENDED_FLAG: u16 = 0x4000;
/// The bits of the flags that hold the path's length. All are set for a longer path.
const PATH_LEN_MASK: u16 = 0xfff;

/// The flag that `git update-index --assume-unchanged` sets.
const ASSUME_VALID_FLAG: u16 = 0x8000;
/// The mode of an entry that stands for a whole folder, in a sparse index.
const FOLDER_MODE: u32 = 0o40000;

/// One staged file. Two entries are equal if they differ only in the times that git has noted.
#[derive(Clone, Debug)]
pub struct IndexEntry {
    pub path: Vec<u8>,
    pub mode: u32,
    /// The blob's id, in hex digits.
    pub id: String,
    /// 0, or the side of a conflict that this entry is.
    pub(super) stage: u8,
    is_assumed_unchanged: bool,
    /// The flags for skip-worktree and intent-to-add.
    extended_flags: u16,
    /// The file's times, inode, mode, owner and size.
    stat: [u8; 40],
}

impl IndexEntry {
    /// Whether the entry stands for a whole folder, in a sparse index.
    pub fn is_folder(&self) -> bool {
        self.mode == FOLDER_MODE
    }

    fn meaning(&self) -> (&[u8], u32, &str, u8, bool, u16) {
        let Self { path, mode, id, stage, is_assumed_unchanged, extended_flags, stat: _ } = self;
        (path, *mode, id, *stage, *is_assumed_unchanged, *extended_flags)
    }
}

impl PartialEq for IndexEntry {
    fn eq(&self, other: &Self) -> bool {
        self.meaning() == other.meaning()
    }
}

/// The entries in this one file, of version 2 to 4, with SHA-1 or SHA-256 ids. A split index has more,
/// which [`staged_entries`] adds.
pub fn index_entries(index: &[u8]) -> Option<Vec<IndexEntry>> {
    Some(parse(index)?.0)
}

/// All that an index stages, in order. `read_shared` reads a file of this name beside a split index.
pub fn staged_entries(
    index: &[u8],
    read_shared: impl FnOnce(&str) -> Option<Vec<u8>>,
) -> Option<Vec<IndexEntry>> {
    let (own, link) = parse(index)?;
    let Some(Link { shared_id, mut bitmaps }) = link else { return Some(own) };
    let mut entries = index_entries(&read_shared(&format!("sharedindex.{}", to_hex(shared_id)))?)?;
    let mut own = own.into_iter();
    if !bitmaps.is_empty() {
        let deleted = take_bitmap(&mut bitmaps, entries.len())?;
        for position in take_bitmap(&mut bitmaps, entries.len())? {
            let replaced = &mut entries[position];
            *replaced = IndexEntry { path: std::mem::take(&mut replaced.path), ..own.next()? };
        }
        let mut positions = 0..;
        entries.retain(|_| positions.next().is_some_and(|position| !deleted.contains(&position)));
    }
    // Of two entries for one path and stage, the split index's own stays.
    let mut entries: Vec<_> = own.chain(entries).collect();
    entries.sort_by(|a, b| (&a.path, a.stage).cmp(&(&b.path, b.stage)));
    entries.dedup_by(|a, b| (&a.path, a.stage) == (&b.path, b.stage));
    Some(entries)
}

/// An index file with these entries, which must be in order. `id_len` is an id's number of hex digits.
pub fn write_index(entries: &[&IndexEntry], id_len: usize) -> Option<Vec<u8>> {
    let version: u32 = if entries.iter().any(|entry| entry.extended_flags != 0) { 3 } else { 2 };
    let count = u32::try_from(entries.len()).ok()?;
    let mut index = [*b"DIRC", version.to_be_bytes(), count.to_be_bytes()].concat();
    for entry in entries {
        let start = index.len();
        let flags = entry.path.len().min(PATH_LEN_MASK.into()) as u16
            | u16::from(entry.stage) << 12
            | if entry.extended_flags != 0 { EXTENDED_FLAG } else { 0 }
            | if entry.is_assumed_unchanged { ASSUME_VALID_FLAG } else { 0 };
        index.extend(entry.stat);
        index.extend(from_hex(&entry.id).filter(|_| entry.id.len() == id_len)?);
        index.extend(flags.to_be_bytes());
        if entry.extended_flags != 0 {
            index.extend(entry.extended_flags.to_be_bytes());
        }
        index.extend(&entry.path);
        index.resize(start + (index.len() - start + 1).next_multiple_of(8), 0);
    }
    if id_len == 2 * ID_LENS[0] {
        index.extend(<sha1::Sha1 as sha1::Digest>::digest(&index));
    } else {
        index.extend(<sha2::Sha256 as sha2::Digest>::digest(&index));
    }
    Some(index)
}

/// Whether the index can be parsed, and `is_accepted` holds for the path of each entry.
pub fn all_index_paths(index: &[u8], is_accepted: impl Fn(&[u8]) -> bool) -> bool {
    let verdict_for = |id_len| {
        let mut are_accepted = true;
        visit_entries(index, id_len, |entry| are_accepted &= is_accepted(&entry.path))?;
        Some(are_accepted)
    };
    ID_LENS.into_iter().filter_map(verdict_for).reduce(|a, b| a && b).unwrap_or(false)
}

/// A hash that is the same for two indexes that differ only in the times that git has noted.
pub fn index_meaning(index: &[u8]) -> Hash {
    let Some((entries, link)) = parse(index) else { return Hash::of(index) };
    let meanings: Vec<_> = entries.iter().map(IndexEntry::meaning).collect();
    Hash::of(format!("{meanings:?} {link:?}").as_bytes())
}

/// How a split index refers to its shared index.
#[derive(Debug)]
struct Link<'a> {
    shared_id: &'a [u8],
    /// Which shared entries are deleted, and then which are replaced.
    bitmaps: &'a [u8],
}

fn parse(index: &[u8]) -> Option<(Vec<IndexEntry>, Option<Link<'_>>)> {
    ID_LENS.into_iter().find_map(|id_len| {
        let mut entries = Vec::new();
        let mut rest = visit_entries(index, id_len, |entry| entries.push(entry))?;
        let mut link = None;
        // Extensions fill all up to the checksum.
        while rest.len() > id_len {
            let name = rest.split_off(..4)?;
            let len = take_u32(&mut rest)?;
            let content = rest.split_off(..len as usize)?;
            if name == b"link" {
                let (shared_id, bitmaps) = content.split_at_checked(id_len)?;
                link =
                    shared_id.iter().any(|byte| *byte != 0).then_some(Link { shared_id, bitmaps });
            }
        }
        Some((entries, link))
    })
}

/// Calls `visit` with each entry, and returns what follows them. `None` if the index cannot be parsed.
fn visit_entries(index: &[u8], id_len: usize, mut visit: impl FnMut(IndexEntry)) -> Option<&[u8]> {
    let mut rest = index.strip_prefix(b"DIRC")?;
    let version = take_u32(&mut rest)?;
    let count = take_u32(&mut rest)?;
    let mut path = Vec::new();
    for _ in 0..count {
        visit(take_entry(&mut rest, version, id_len, &mut path)?);
    }
    Some(rest)
}

/// `path` has the previous entry's path, and gets this entry's.
fn take_entry(
    rest: &mut &[u8],
    version: u32,
    id_len: usize,
    path: &mut Vec<u8>,
) -> Option<IndexEntry> {
    let len_at_start = rest.len();
    let stat: [u8; 40] = *rest.split_off(..40)?.first_chunk()?;
    let id = rest.split_off(..id_len)?;
    let flags = take_u16(rest)?;
    let extended_flags = if flags & EXTENDED_FLAG != 0 { take_u16(rest)? } else { 0 };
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
    Some(IndexEntry {
        path: path.clone(),
        mode: take_u32(&mut &stat[24..])?,
        id: to_hex(id),
        stage: (flags >> 12 & 3) as u8,
        is_assumed_unchanged: flags & ASSUME_VALID_FLAG != 0,
        extended_flags,
        stat,
    })
}

/// Reads a bitmap in git's EWAH encoding, and returns the set positions that are below `limit`.
fn take_bitmap(rest: &mut &[u8], limit: usize) -> Option<BTreeSet<usize>> {
    let _bit_count = take_u32(rest)?;
    let word_count = take_u32(rest)? as usize;
    let mut words = rest.split_off(..word_count * 8)?;
    let _last_marker = take_u32(rest)?;
    let mut positions = BTreeSet::new();
    let mut next = 0;
    // A marker has a bit, the number of words that repeat it, and the number of plain words after them.
    while let Some(marker) = take_u64(&mut words) {
        let end = limit.min(next + (marker >> 1) as u32 as usize * 64);
        if marker & 1 == 1 {
            positions.extend(next..end);
        }
        next = end;
        for _ in 0..marker >> 33 {
            let word = take_u64(&mut words)?;
            positions
                .extend((next..limit.min(next + 64)).filter(|at| word >> (at - next) & 1 == 1));
            next += 64;
        }
    }
    Some(positions)
}
