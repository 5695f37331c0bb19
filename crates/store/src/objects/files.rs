//! Stores a file of any size in bounded memory. Of a large file that has only grown since this process
//! stored it, only the new end is cut into chunks.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;

use super::{MAX_IN_MEMORY, Objects};
use crate::chunks::{self, MAX_CHUNK_LEN, StoredStart};
use crate::hash::Hash;

/// Forgetting a start only costs time.
const MAX_KNOWN_STARTS: usize = 32;
const HASH_BUFFER_LEN: usize = 256 << 10;

impl Objects {
    /// Stores the first `size` bytes of a file, so that one which keeps growing cannot hold us up.
    pub fn put_file(&self, file: &mut File, size: u64) -> io::Result<Hash> {
        if size <= MAX_IN_MEMORY {
            let mut bytes = Vec::with_capacity(size as usize);
            file.take(size).read_to_end(&mut bytes)?;
            return self.put(&bytes);
        }
        let inode = file.metadata()?.ino();
        let known = self.known_starts.lock().get(&inode).cloned();
        let mut start = known.filter(|start| start.len() < size).unwrap_or_default();
        let mut hasher = blake3::Hasher::new();
        hash_all(file.take(start.len()), &mut hasher)?;
        if hasher.finalize() != start.hasher.finalize() {
            start = StoredStart::default();
        }
        hash_all(file.take(size - hasher.count()), &mut hasher)?;
        let hash = Hash(hasher.finalize().into());
        if self.contains(hash) {
            return Ok(hash);
        }

        // The rest is hashed again, since it may have changed between the two readings.
        file.seek(SeekFrom::Start(start.len()))?;
        let end = self.extend_start(file.take(size - start.len()), &mut start)?;
        let hash = self.put_with_end(start.clone(), &end)?;
        let mut known_starts = self.known_starts.lock();
        if known_starts.len() == MAX_KNOWN_STARTS {
            known_starts.clear();
        }
        known_starts.insert(inode, start);
        Ok(hash)
    }

    /// Stores the chunks of `rest` that no later bytes could change, and adds them to `start`. Returns
    /// the bytes that follow them, which are not empty unless `rest` is.
    fn extend_start(&self, mut rest: impl Read, start: &mut StoredStart) -> io::Result<Vec<u8>> {
        let mut pending = Vec::new();
        loop {
            let room = MAX_IN_MEMORY - pending.len() as u64;
            if (&mut rest).take(room).read_to_end(&mut pending)? == 0 {
                return Ok(pending);
            }
            let mut stored_len = 0;
            for chunk in chunks::cut(&pending) {
                // A cut near the end of what has been read may not be where the content puts it.
                if pending.len() - stored_len <= MAX_CHUNK_LEN {
                    break;
                }
                start.chunks.push(self.put_member(chunk)?);
                stored_len += chunk.len();
            }
            start.hasher.update(&pending[..stored_len]);
            pending.drain(..stored_len);
        }
    }

    /// Stores the content that is `start` followed by `end`.
    fn put_with_end(&self, mut start: StoredStart, end: &[u8]) -> io::Result<Hash> {
        // The file has shrunk while it was read.
        if start.chunks.is_empty() {
            return self.put(end);
        }
        for chunk in chunks::cut(end) {
            start.chunks.push(self.put_member(chunk)?);
        }
        let hash = Hash(start.hasher.update(end).finalize().into());
        self.put_list(hash, start.chunks)?;
        Ok(hash)
    }
}

fn hash_all(bytes: impl Read, hasher: &mut blake3::Hasher) -> io::Result<()> {
    io::copy(&mut BufReader::with_capacity(HASH_BUFFER_LEN, bytes), hasher).map(drop)
}
