//! Reads the `.idx` file that lists the objects of a pack.

use super::binary::{take_u32, to_hex};

pub struct PackIndex<'a> {
    ids: &'a [u8],
    id_len: usize,
    /// The last bytes of the pack that this index belongs to.
    pub pack_checksum: &'a [u8],
}

impl<'a> PackIndex<'a> {
    /// Parses version 2. `id_len` is an id's number of bytes.
    pub fn parse(index: &'a [u8], id_len: usize) -> Option<Self> {
        let mut rest = index.strip_prefix(b"\xfftOc\0\0\0\x02").filter(|_| id_len > 0)?;
        let _counts_by_first_byte = rest.split_off(..255 * 4)?;
        let count = take_u32(&mut rest)? as usize;
        let ids = rest.split_off(..count * id_len)?;
        let checksums = &rest[rest.len().checked_sub(2 * id_len)?..];
        Some(Self { ids, id_len, pack_checksum: &checksums[..id_len] })
    }

    /// The ids of the pack's objects, in hex digits.
    pub fn ids(&self) -> impl Iterator<Item = String> {
        self.ids.chunks(self.id_len).map(to_hex)
    }
}
