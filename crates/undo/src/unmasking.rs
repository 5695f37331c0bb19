//! Puts API keys back into a file's content while it is streamed from the store.

use std::io::{self, Write};

use runpen_secrets::{Masker, is_placeholder};

/// How much is held back from each piece, so that a placeholder that lies across two is seen whole.
const OVERLAP: usize = 1024;
const PIECE_LEN: usize = 1 << 20;

pub(crate) struct UnmaskingWriter<'a> {
    keys: &'a Masker,
    file: &'a mut dyn Write,
    pending: Vec<u8>,
    unmasked: Unmasked,
}

/// What became of the placeholders in a file.
#[derive(Default)]
pub(crate) struct Unmasked {
    pub has_key: bool,
    pub has_placeholder: bool,
}

impl<'a> UnmaskingWriter<'a> {
    pub fn new(keys: &'a Masker, file: &'a mut dyn Write) -> Self {
        Self { keys, file, pending: Vec::new(), unmasked: Unmasked::default() }
    }

    /// Writes the rest.
    pub fn finish(mut self) -> io::Result<Unmasked> {
        self.write_all_but(0)?;
        self.file.flush()?;
        Ok(self.unmasked)
    }

    fn write_all_but(&mut self, held_len: usize) -> io::Result<()> {
        let unmasked = self.keys.unmask(self.pending.clone());
        self.unmasked.has_key |= unmasked != self.pending;
        self.pending = unmasked;
        let settled_len = self.pending.len().saturating_sub(held_len);
        // The very end may be the start of a placeholder that is yet to be replaced.
        let judged = &self.pending[..self.pending.len().saturating_sub(held_len / 2)];
        self.unmasked.has_placeholder |= is_placeholder(&String::from_utf8_lossy(judged));
        self.file.write_all(&self.pending[..settled_len])?;
        self.pending.drain(..settled_len);
        Ok(())
    }
}

impl Write for UnmaskingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pending.extend_from_slice(bytes);
        if self.pending.len() >= PIECE_LEN {
            self.write_all_but(OVERLAP)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[test]
fn a_key_comes_back_wherever_the_pieces_end() {
    let key = runpen_secrets::Secret::new("made-up-Key-0123456789");
    let placeholder = runpen_secrets::placeholder("key", &key);
    let knowing = Masker::default();
    knowing.add(&key, &placeholder);
    for at in [0, PIECE_LEN - OVERLAP - 5, PIECE_LEN - OVERLAP / 2 - 5, PIECE_LEN - 20] {
        let with = |word: &str| format!("{}{word}{}", "a".repeat(at), "b".repeat(2 * OVERLAP));
        for (keys, expected) in [(&knowing, key.expose()), (&Masker::default(), &*placeholder)] {
            let mut file = Vec::new();
            let mut writer = UnmaskingWriter::new(keys, &mut file);
            for piece in with(&placeholder).as_bytes().chunks(PIECE_LEN) {
                writer.write_all(piece).unwrap();
            }
            assert_eq!(
                writer.finish().unwrap().has_placeholder,
                expected == placeholder,
                "at {at}"
            );
            assert!(file == with(expected).as_bytes(), "at {at}");
        }
    }
}
