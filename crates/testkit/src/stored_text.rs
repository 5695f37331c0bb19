//! Searching all that runpen has written to disk, without the code that wrote it.

use std::fs;
use std::io::Write;

use crate::World;

/// How a file of zstd pieces marks them off. See `docs/format.md`.
struct Framing {
    header_len: usize,
    /// Where a header has the length of the piece that follows it.
    length_offset: usize,
}

const LOG: Framing = Framing { header_len: 12, length_offset: 0 };
const PACK: Framing = Framing { header_len: 60, length_offset: 48 };

impl Framing {
    fn unpack(&self, mut rest: &[u8], unpacked: &mut Vec<u8>) {
        let mut decoder = zstd::stream::write::Decoder::new(unpacked).unwrap();
        while let Some(header) = rest.split_off(..self.header_len) {
            let len = u32::from_le_bytes(*header[self.length_offset..].first_chunk().unwrap());
            decoder.write_all(rest.split_off(..len as usize).unwrap()).unwrap();
        }
        decoder.flush().unwrap();
    }
}

impl World {
    /// Fails if `secret` is in anything that runpen keeps, compressed or not.
    #[track_caller]
    pub fn assert_not_stored(&self, secret: &str) {
        assert!(!self.stored_text().contains(secret), "`{secret}` is in the store");
    }

    /// Every file of the store and the state folder, unpacked and joined into one text.
    pub fn stored_text(&self) -> String {
        let packs = self.store().join("packs");
        let mut unpacked = Vec::new();
        let mut pending = vec![self.store(), self.path("~/.local/state/runpen")];
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
                continue;
            }
            let bytes = fs::read(&path).unwrap_or_default();
            if ["events", "bodies", "output"].iter().any(|log| path.ends_with(log)) {
                LOG.unpack(&bytes, &mut unpacked);
            } else if path.parent() == Some(&packs) {
                PACK.unpack(&bytes, &mut unpacked);
            } else {
                unpacked.extend(bytes);
            }
        }
        String::from_utf8_lossy(&unpacked).into_owned()
    }
}
