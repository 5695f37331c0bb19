//! Reading packs. A pack has, for each piece, its index row and then one zstd frame, so the pack of
//! a run that was killed can be read without the index.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::chunks::MAX_CHUNK_LEN;
use crate::error::damaged_content;
use crate::hash::Hash;
use crate::index::{Location, ROW_LEN, decode_row};
use crate::layout::{PACKS, format_id, numbers_in};

const MAX_OPEN_PACKS: usize = 32;

/// The packs of one store.
pub struct Packs {
    folder: PathBuf,
    open: Mutex<HashMap<u64, Arc<File>>>,
}

/// A piece whose pack is open, so that it can be read even if a sweep moves it.
pub struct OpenPiece {
    pack: Arc<File>,
    pub location: Location,
}

impl Packs {
    pub fn new(store: &Path) -> Self {
        Self { folder: store.join(PACKS), open: Mutex::default() }
    }

    pub fn path(&self, pack: u64) -> PathBuf {
        self.folder.join(format_id(pack))
    }

    /// `None` if the pack is gone.
    pub fn open(&self, location: Location) -> io::Result<Option<OpenPiece>> {
        let mut open = self.open.lock();
        if let Some(pack) = open.get(&location.pack) {
            return Ok(Some(OpenPiece { pack: pack.clone(), location }));
        }
        if open.len() == MAX_OPEN_PACKS {
            open.clear();
        }
        let Some(pack) = self.open_file(location.pack)?.map(Arc::new) else { return Ok(None) };
        open.insert(location.pack, pack.clone());
        Ok(Some(OpenPiece { pack, location }))
    }

    fn open_file(&self, pack: u64) -> io::Result<Option<File>> {
        match fs_err::File::open(self.path(pack)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            file => Ok(Some(file?.into())),
        }
    }

    /// One pack's rows, up to the first piece that is damaged or was cut short.
    pub fn rows(&self, pack: u64) -> io::Result<Vec<(Hash, Location)>> {
        let Some(file) = self.open_file(pack)? else { return Ok(Vec::new()) };
        let pack_len = file.metadata()?.len();
        let mut at = 0;
        let mut row = [0; ROW_LEN];
        let next_row = || {
            file.read_exact_at(&mut row, at).ok()?;
            let (hash, location) = decode_row(&row)?;
            at = (at + ROW_LEN as u64).checked_add(location.len).filter(|end| *end <= pack_len)?;
            Some((hash, Location { pack, ..location }))
        };
        Ok(std::iter::from_fn(next_row).collect())
    }

    /// The rows of every pack, whether or not the index has them.
    pub fn all_rows(&self) -> io::Result<HashMap<Hash, Location>> {
        let mut rows = HashMap::new();
        for pack in numbers_in(&self.folder)? {
            rows.extend(self.rows(pack)?);
        }
        Ok(rows)
    }
}

impl OpenPiece {
    /// Writes the piece out, and fails if it does not match `hash` or is longer than `limit`.
    pub fn copy_to(&self, hash: Hash, limit: u64, out: &mut dyn Write) -> io::Result<()> {
        self.unpack(|plain| {
            let mut plain = plain.take(limit);
            if Hash::of_copied(&mut plain, out)? == hash {
                Ok(())
            } else if plain.limit() == 0 {
                Err(damaged_content(hash, "is larger than it may be"))
            } else {
                Err(damaged_content(hash, "has changed"))
            }
        })
    }

    /// The bytes of a chunk or a group, checked against `hash`, or of a list. A list bears the hash of
    /// the content that it leads to, and is checked by reading that.
    pub fn read_short(&self, hash: Hash) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(MAX_CHUNK_LEN);
        self.unpack(|plain| plain.take(MAX_CHUNK_LEN as u64).read_to_end(&mut bytes))?;
        if self.location.is_list || Hash::of(&bytes) == hash {
            Ok(bytes)
        } else {
            Err(damaged_content(hash, "has changed"))
        }
    }

    fn unpack<T>(&self, read: impl FnOnce(&mut dyn Read) -> T) -> T {
        thread_local! {
            static CONTEXT: RefCell<zstd::zstd_safe::DCtx<'static>> = RefCell::default();
        }
        let Location { at, len, .. } = self.location;
        let piece = ReadAt { file: &self.pack, at }.take(len);
        let packed = io::BufReader::with_capacity(len.min(128 << 10) as usize, piece);
        CONTEXT.with_borrow_mut(|context| {
            let _ = context.reset(zstd::zstd_safe::ResetDirective::SessionOnly);
            read(&mut LenientDecoder(zstd::Decoder::with_context(packed, context)))
        })
    }
}

/// Ends the data where it stops decompressing, so that it fails by its hash. Only the system's
/// errors are passed on.
struct LenientDecoder<R>(R);

impl<R: Read> Read for LenientDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(error) if error.raw_os_error().is_none() => Ok(0),
            result => result,
        }
    }
}

/// Reads a file that other threads read too.
struct ReadAt<'a> {
    file: &'a File,
    at: u64,
}

impl Read for ReadAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.at).inspect(|len| self.at += *len as u64)
    }
}
