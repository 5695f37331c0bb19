//! A run's bodies, kept apart from its events.
//!
//! Each request repeats the history before it. A request is therefore cut into chunks by content,
//! only unseen chunks enter the log, and the body is a list of places there. Unlike a compression
//! window, this has no cliff when conversations interleave or grow large.

use std::collections::HashMap;
use std::fs::File;
use std::io;

use fastcdc::v2020::FastCDC;
use serde::{Deserialize, Serialize};

use crate::error::damaged;
use crate::log::{LogReader, LogWriter};

const CHUNK_LEN: u32 = 2048;
/// Forgetting chunks only costs space, and keeps memory flat in a very long run.
const MAX_KNOWN_CHUNKS: usize = 200_000;

/// A place in a run's bodies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Body {
    at: u64,
    len: u64,
    /// Whether the place holds a list of other places, which joined are the body.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    list: bool,
    /// Whether the place is in the run's log of long output.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) output: bool,
}

pub struct BodyWriter {
    log: LogWriter,
    /// Where in the log each chunk is, by the start of its hash.
    known_chunks: HashMap<[u8; 16], u64>,
}

impl BodyWriter {
    pub fn new(file: File) -> Self {
        Self { log: LogWriter::new(file), known_chunks: HashMap::new() }
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<Body> {
        let at = self.log.end();
        self.log.append(bytes)?;
        Ok(Body { at, len: bytes.len() as u64, ..Body::default() })
    }

    pub fn free_memory(&mut self) {
        self.log.free_memory();
        self.known_chunks = HashMap::new();
    }

    /// Appends a body that probably repeats much of an earlier one.
    pub fn append_repetitive(&mut self, bytes: &[u8]) -> io::Result<Body> {
        if self.known_chunks.len() > MAX_KNOWN_CHUNKS {
            self.known_chunks.clear();
        }
        let start = self.log.end();
        let mut unseen = Vec::new();
        let mut places: Vec<(u64, u64)> = Vec::new();
        for chunk in FastCDC::new(bytes, CHUNK_LEN / 4, CHUNK_LEN, CHUNK_LEN * 8) {
            let chunk = &bytes[chunk.offset..][..chunk.length];
            let mut name = [0; 16];
            name.copy_from_slice(&blake3::hash(chunk).as_bytes()[..16]);
            let at = *self.known_chunks.entry(name).or_insert_with(|| {
                let at = start + unseen.len() as u64;
                unseen.extend_from_slice(chunk);
                at
            });
            match places.last_mut() {
                Some((last, len)) if *last + *len == at => *len += chunk.len() as u64,
                _ => places.push((at, chunk.len() as u64)),
            }
        }
        let list = postcard::to_stdvec(&places).map_err(io::Error::other)?;
        let body = Body {
            at: start + unseen.len() as u64,
            len: list.len() as u64,
            list: true,
            output: false,
        };
        unseen.extend(list);
        self.log.append(&unseen)?;
        Ok(body)
    }
}

/// Reads a body back from the log that it was written to.
pub fn read(log: &LogReader, body: Body) -> io::Result<Vec<u8>> {
    if body.list {
        log.expect_scattered_reads();
    }
    let mut bytes = Vec::new();
    for (at, len) in places_of(log, body)? {
        log.read_into(at, len, &mut bytes)?;
    }
    Ok(bytes)
}

/// How many bytes of the log it takes to read a body, counting its list of places.
pub fn read_len(log: &LogReader, body: Body) -> io::Result<u64> {
    let list_len = if body.list { body.len } else { 0 };
    Ok(places_of(log, body)?.iter().fold(list_len, |sum, (_, len)| sum.saturating_add(*len)))
}

/// The start and the length of each part of a body.
fn places_of(log: &LogReader, body: Body) -> io::Result<Vec<(u64, u64)>> {
    if !body.list {
        return Ok(vec![(body.at, body.len)]);
    }
    let mut list = Vec::new();
    log.read_into(body.at, body.len, &mut list)?;
    postcard::from_bytes(&list).map_err(damaged)
}
