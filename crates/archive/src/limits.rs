//! Limits on what a run may expand to when it is copied. A small bundle can claim to be huge.

use std::io;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The bytes of any one file, or of any one stream of input or output.
    pub piece_bytes: u64,
    /// The bytes of all files together.
    pub file_bytes: u64,
    /// The entries of all folders together.
    pub entries: u64,
    /// The bytes of all requests, responses, input and output together.
    pub body_bytes: u64,
}

impl Limits {
    /// For a run that this machine recorded.
    pub const NONE: Self = Self {
        piece_bytes: u64::MAX,
        file_bytes: u64::MAX,
        entries: u64::MAX,
        body_bytes: u64::MAX,
    };

    /// For a run from a stranger.
    pub const IMPORT: Self = Self {
        piece_bytes: 1 << 30,
        file_bytes: 16 << 30,
        entries: 5_000_000,
        body_bytes: 64 << 30,
    };
}

pub fn limit_error() -> io::Error {
    io::Error::other("it expands past the limits for a bundle")
}

/// Takes `amount` from what is left of a limit, and fails if too little is left.
pub fn spend(left: &mut u64, amount: usize) -> io::Result<()> {
    *left = left.checked_sub(amount as u64).ok_or_else(limit_error)?;
    Ok(())
}
