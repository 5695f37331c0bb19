//! Reads git's index and `packed-refs`.

use std::collections::BTreeMap;

use runpen_store::Hash;

pub(crate) const MAX_INDEX_LEN: u64 = 1 << 30;

#[derive(Debug, PartialEq)]
pub struct IndexEntry {
    pub path: Vec<u8>,
    pub mode: u32,
    pub id: String,
    pub(super) stage: u8,
}

/// Reads index versions 2 to 4, with SHA-1 or SHA-256 ids.
pub fn index_entries(index: &[u8]) -> Option<Vec<IndexEntry>> {
    // The file does not say how long its ids are, but the wrong length does not parse.
    [20, 32].into_iter().find_map(|id_len| read_index(index, id_len))
}

fn read_index(index: &[u8], id_len: usize) -> Option<Vec<IndexEntry>> {
    let number = |bytes: &[u8]| Some(u32::from_be_bytes(*bytes.first_chunk()?));
    let mut rest = index.strip_prefix(b"DIRC")?;
    let (version, count) = (number(rest.split_off(..4)?)?, number(rest.split_off(..4)?)?);
    let mut entries: Vec<IndexEntry> = Vec::new();
    for _ in 0..count {
        let start = rest.len();
        let mode = number(&rest.split_off(..40)?[24..])?;
        let id = rest.split_off(..id_len)?.iter().map(|byte| format!("{byte:02x}")).collect();
        let flags = u16::from_be_bytes(*rest.split_off(..2)?.first_chunk()?);
        if flags & 0x4000 != 0 {
            rest.split_off(..2)?;
        }
        let mut path = Vec::new();
        if version == 4 {
            let previous = entries.last().map_or(&[][..], |entry| &entry.path);
            path.extend_from_slice(&previous[..previous.len().checked_sub(offset(&mut rest)?)?]);
        }
        path.extend_from_slice(rest.split_off(..rest.iter().position(|byte| *byte == 0)?)?);
        let padding = if version == 4 { 1 } else { 8 - (start - rest.len()) % 8 };
        rest.split_off(..padding)?;
        if usize::from(flags & 0xfff) != path.len().min(0xfff) {
            return None;
        }
        entries.push(IndexEntry { path, mode, id, stage: (flags >> 12 & 3) as u8 });
    }
    Some(entries)
}

/// The same for two indexes that differ only in the times that git has noted.
pub fn index_meaning(index: &[u8]) -> Hash {
    index_entries(index)
        .map_or(Hash::of(index), |entries| Hash::of(format!("{entries:?}").as_bytes()))
}

/// Each name and id in the text of `packed-refs`.
pub fn packed_refs(bytes: &[u8]) -> BTreeMap<String, String> {
    let text = String::from_utf8_lossy(bytes);
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines
        .filter_map(|line| line.split_once(' ').map(|(id, name)| (name.to_owned(), id.to_owned())))
        .collect()
}

/// Git's variable-length number.
fn offset(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *rest.split_off_first()?;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}
