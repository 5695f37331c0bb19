//! A block's filter: a bit for each group of four bytes in its folded text, by the group's hash.
//!
//! A block can hold a text only if its filter has the bits of all that text's groups.

use std::collections::BTreeMap;

use crate::query::folded;

pub const FILTER_LEN: usize = 2048;
const BITS: u32 = (FILTER_LEN * 8).ilog2();
/// Asking for more bits than this rules out hardly any more blocks.
const MAX_PROBES: usize = 32;

pub type Filter = Box<[u8; FILTER_LEN]>;

pub fn filter_of(text: &[u8]) -> Filter {
    let mut filter = Box::new([0; FILTER_LEN]);
    for group in folded(text).array_windows() {
        let (offset, bit) = place_of(*group);
        filter[offset] |= bit;
    }
    filter
}

/// The bits that a filter must have for `folded_text`, by their byte's offset. A text of under four
/// bytes needs none.
pub fn probes_for(folded_text: &[u8]) -> BTreeMap<usize, u8> {
    let mut probes = BTreeMap::new();
    let stride = folded_text.len().div_ceil(MAX_PROBES).max(1);
    for group in folded_text.array_windows().step_by(stride) {
        let (offset, bit) = place_of(*group);
        *probes.entry(offset).or_default() |= bit;
    }
    probes
}

/// The offset of a group's byte in a filter, and its bit there.
fn place_of(group: [u8; 4]) -> (usize, u8) {
    let hash = u32::from_le_bytes(group).wrapping_mul(0x9e37_79b1) >> (u32::BITS - BITS);
    (hash as usize / 8, 1 << (hash % 8))
}
