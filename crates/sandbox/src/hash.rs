//! Short hashes, for the names of cache files and for labels.

use sha2::{Digest, Sha256};

/// The first 12 hex digits of the SHA-256.
pub fn short_hash(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..6])
}
