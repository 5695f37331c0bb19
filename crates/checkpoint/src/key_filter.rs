//! Keeps the user's API keys out of the files that go into the store.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use runpen_secrets::Masker;
use runpen_store::{Hash, Objects};

/// A file of up to this size is masked in memory, and a larger one piece by piece.
const MAX_IN_MEMORY_LEN: u64 = 4 << 20;
const PIECE_LEN: u64 = 1 << 20;

/// Masks keys in files. No [`Scanner`](crate::Scanner) can be made without one.
pub struct KeyFilter {
    keys: Arc<Masker>,
    on_found: Box<dyn Fn(&Path) + Send + Sync>,
    /// The content in which a key has been masked.
    masked: Mutex<HashSet<Hash>>,
}

/// What the store has of one file.
pub struct StoredFile {
    pub content: Hash,
    pub size: u64,
    /// Whether the file holds a key, so that the content differs from the file's.
    pub is_masked: bool,
}

impl KeyFilter {
    /// Masks the keys that `keys` knows at the moment when a file is stored.
    pub fn new(keys: Arc<Masker>) -> Self {
        Self { keys, on_found: Box::new(|_| {}), masked: Mutex::default() }
    }

    /// Calls `on_found` with the path of each file that holds a key.
    pub fn reporting(self, on_found: impl Fn(&Path) + Send + Sync + 'static) -> Self {
        Self { on_found: Box::new(on_found), ..self }
    }

    /// Stores the first `size` bytes of `file`, which is at `path`. Returns `None` if the file
    /// cannot be read.
    pub fn store(
        &self,
        objects: &Objects,
        path: &Path,
        file: &mut File,
        size: u64,
    ) -> io::Result<Option<StoredFile>> {
        let stored = if size <= MAX_IN_MEMORY_LEN {
            let mut bytes = Vec::with_capacity(size as usize);
            if file.take(size).read_to_end(&mut bytes).is_err() {
                return Ok(None);
            }
            let masked = self.keys.mask_file(&bytes);
            let is_masked = matches!(masked, Cow::Owned(_));
            StoredFile { content: objects.put(&masked)?, size: masked.len() as u64, is_masked }
        } else {
            let Ok(survey) = self.survey(file.take(size)) else { return Ok(None) };
            file.rewind()?;
            if survey.has_key {
                self.store_in_pieces(objects, file.take(size), survey.is_binary)?
            } else {
                StoredFile { content: objects.put_file(file, size)?, size, is_masked: false }
            }
        };
        if stored.is_masked {
            self.masked.lock().insert(stored.content);
            (self.on_found)(path);
        }
        Ok(Some(stored))
    }

    /// The content in which a key has been masked so far.
    pub fn masked(&self) -> Vec<Hash> {
        self.masked.lock().iter().copied().collect()
    }

    fn survey(&self, mut file: impl Read) -> io::Result<Survey> {
        let mut survey = Survey::default();
        let secrets = self.keys.secrets();
        let Some(overlap) = secrets.iter().map(|secret| secret.expose().len()).max() else {
            return Ok(survey);
        };
        let mut window = Vec::new();
        while read_piece(&mut file, &mut window)? {
            survey.is_binary = survey.is_binary || window.contains(&0);
            survey.has_key = survey.has_key || matches!(self.keys.mask(&window), Cow::Owned(_));
            // A key may lie across two pieces.
            window.drain(..window.len().saturating_sub(overlap));
        }
        Ok(survey)
    }

    /// Stores what [`Masker::mask_file`] would make of the whole file.
    fn store_in_pieces(
        &self,
        objects: &Objects,
        mut file: impl Read,
        is_binary: bool,
    ) -> io::Result<StoredFile> {
        let keeping_offsets = Masker::default();
        for secret in self.keys.secrets() {
            keeping_offsets.add(&secret, &"*".repeat(secret.expose().len()));
        }
        let masker = if is_binary { &keeping_offsets } else { &*self.keys };
        let mut masked = tempfile::tempfile()?;
        let mut pending = Vec::new();
        while read_piece(&mut file, &mut pending)? {
            masked.write_all(&masker.take_settled(&mut pending))?;
        }
        masked.write_all(&pending)?;
        let size = masked.stream_position()?;
        masked.rewind()?;
        Ok(StoredFile { content: objects.put_file(&mut masked, size)?, size, is_masked: true })
    }
}

/// What a first reading of a large file has found.
#[derive(Default)]
struct Survey {
    has_key: bool,
    is_binary: bool,
}

/// Adds the next piece of `file` to `buffer`, and returns whether there was one.
fn read_piece(file: &mut impl Read, buffer: &mut Vec<u8>) -> io::Result<bool> {
    Ok(file.take(PIECE_LEN).read_to_end(buffer)? > 0)
}

#[cfg(test)]
mod tests {
    use runpen_secrets::Secret;
    use runpen_store::Store;

    use super::*;

    const KEY: &str = "made-up-Key-0123456789";

    #[test]
    fn a_key_is_masked_in_a_file_of_any_size_wherever_it_lies() {
        let folder = tempfile::tempdir().unwrap();
        let run = Store::open(folder.path()).unwrap().create_run().unwrap();
        let keys = Arc::<Masker>::default();
        let filter = KeyFilter::new(keys.clone());
        // A key that is learnt after the filter was made counts too.
        keys.add(&Secret::new(KEY), "MASKED");
        let large = MAX_IN_MEMORY_LEN as usize + 100;
        for (len, key_at, filler) in [
            (100, Some(10), b'a'),
            (100, None, b'a'),
            (large, None, b'a'),
            (large, Some(PIECE_LEN as usize - 5), b'a'),
            (large, Some(large - KEY.len()), b'a'),
            (large, Some(PIECE_LEN as usize - 5), 0),
        ] {
            let mut bytes = vec![filler; len];
            if let Some(at) = key_at {
                bytes[at..][..KEY.len()].copy_from_slice(KEY.as_bytes());
            }
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&bytes).unwrap();
            file.rewind().unwrap();
            let stored = filter.store(run.objects(), Path::new("a"), &mut file, len as u64);
            let stored = stored.unwrap().unwrap();
            let content = run.objects().get(stored.content).unwrap();
            assert!(content == *keys.mask_file(&bytes), "{len} bytes, key at {key_at:?}");
            assert_eq!((stored.size, stored.is_masked), (content.len() as u64, key_at.is_some()));
        }
    }
}
