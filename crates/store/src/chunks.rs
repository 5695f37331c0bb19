//! How long content is cut into chunks, so that a new version of a file shares most of the old one.
//!
//! The cuts depend on the bytes around them, so an insertion moves none but the nearest. The chunks'
//! hashes are cut into groups in the same way, level by level, so the list of a large file is shared too.

use std::io;

use fastcdc::v2020::FastCDC;

use crate::error::damaged;
use crate::hash::Hash;

/// Only a content's last chunk may be shorter.
pub const MIN_CHUNK_LEN: usize = 4 << 10;
const USUAL_CHUNK_LEN: usize = 16 << 10;
/// Content of up to this length is stored whole. No chunk, group or list is longer.
pub const MAX_CHUNK_LEN: usize = 64 << 10;
const MIN_GROUP_HASHES: usize = 4;
const USUAL_GROUP_HASHES: u8 = 32;
const MAX_GROUP_HASHES: usize = 256;
const MAX_DEPTH: u8 = 16;

/// The chunks of `bytes`, in order.
pub fn cut(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    FastCDC::new(bytes, MIN_CHUNK_LEN as u32, USUAL_CHUNK_LEN as u32, MAX_CHUNK_LEN as u32)
        .map(|chunk| &bytes[chunk.offset..][..chunk.length])
}

/// The first bytes of a file, which are stored as whole chunks.
#[derive(Clone, Default)]
pub struct StoredStart {
    /// It has been given those bytes.
    pub hasher: blake3::Hasher,
    pub chunks: Vec<Hash>,
}

impl StoredStart {
    pub fn len(&self) -> u64 {
        self.hasher.count()
    }
}

/// The pieces that a content is made of.
pub struct ChunkList {
    /// At 0 the hashes name chunks. Above that they name groups, each a list of the next lower depth.
    pub depth: u8,
    pub hashes: Vec<Hash>,
}

impl ChunkList {
    /// The short list that leads to all these `chunks`. `store` is given each group on the way.
    pub fn of(chunks: Vec<Hash>, store: impl Fn(&[u8]) -> io::Result<Hash>) -> io::Result<Self> {
        let mut list = Self { depth: 0, hashes: chunks };
        while list.hashes.len() > usize::from(USUAL_GROUP_HASHES) {
            let mut groups = Vec::new();
            let mut rest = &list.hashes[..];
            while !rest.is_empty() {
                let (group, after) = rest.split_at(first_group_len(rest));
                groups.push(store(&Self { depth: list.depth, hashes: group.into() }.encode())?);
                rest = after;
            }
            list = Self { depth: list.depth + 1, hashes: groups };
        }
        Ok(list)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![self.depth];
        for hash in &self.hashes {
            bytes.extend(hash.0);
        }
        bytes
    }

    /// A list may come from a stranger's bundle, so one that leads to nothing, or too deep, is refused.
    pub fn decode(bytes: &[u8]) -> io::Result<Self> {
        match bytes.split_first().map(|(depth, hashes)| (*depth, hashes.as_chunks())) {
            Some((depth @ ..=MAX_DEPTH, (hashes @ [_, ..], []))) => {
                Ok(Self { depth, hashes: hashes.iter().copied().map(Hash).collect() })
            }
            _ => Err(malformed()),
        }
    }

    /// Decodes one of the groups that this list names.
    pub fn decode_group(&self, bytes: &[u8]) -> io::Result<Self> {
        let group = Self::decode(bytes)?;
        if group.depth + 1 == self.depth { Ok(group) } else { Err(malformed()) }
    }
}

pub fn malformed() -> io::Error {
    damaged("a list of chunks is malformed")
}

fn first_group_len(hashes: &[Hash]) -> usize {
    let longest = hashes.len().min(MAX_GROUP_HASHES);
    let ends_group = |len: &usize| hashes[len - 1].0[0].is_multiple_of(USUAL_GROUP_HASHES);
    (MIN_GROUP_HASHES..longest).find(ends_group).unwrap_or(longest)
}
