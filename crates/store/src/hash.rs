//! The hash that names content, and hashing while copying.

use std::fmt;
use std::io::{self, Read, Write};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The name of a piece of content: BLAKE3 of its plain bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hash(pub(crate) [u8; 32]);

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    /// Copies `from` to its end, and returns the hash of what was copied.
    pub(crate) fn of_copied(from: impl Read, to: &mut dyn Write) -> io::Result<Self> {
        let mut hasher = blake3::Hasher::new();
        copy_and_hash(from, to, &mut hasher)?;
        Ok(Self(hasher.finalize().into()))
    }

    /// Enough digits to tell things apart in a message or a file name.
    pub fn short(&self) -> String {
        self.to_string()[..16].to_owned()
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.short())
    }
}

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            let hash = blake3::Hash::from_hex(String::deserialize(deserializer)?);
            hash.map(|hash| Self(hash.into())).map_err(de::Error::custom)
        } else {
            Deserialize::deserialize(deserializer).map(Self)
        }
    }
}

/// Copies `from` to its end, and gives the same bytes to `hasher`.
pub(crate) fn copy_and_hash(
    mut from: impl Read,
    to: &mut dyn Write,
    hasher: &mut blake3::Hasher,
) -> io::Result<()> {
    // Most pieces are small, and clearing a large buffer would cost more than reading them.
    let mut buffer = vec![0; 4 << 10];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(len) => {
                hasher.update(&buffer[..len]);
                to.write_all(&buffer[..len])?;
                if len == buffer.len() {
                    buffer.resize((len * 4).min(256 << 10), 0);
                }
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
