//! Content named by its hash, in packs that all runs share.
//!
//! A run appends what is new to a pack of its own: for each piece its index row, then one zstd
//! frame. So the pack of a run that was killed can be read without the index.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::content_lock;
use crate::error::damaged;
use crate::hash::Hash;
use crate::index::{Index, Location, ROW_LEN, decode_row, encode_row};
use crate::layout::{PACKS, format_id};

/// A larger file is streamed.
const MAX_IN_MEMORY: u64 = 4 << 20;
const ZSTD_LEVEL: i32 = 1;
const MAX_OPEN_PACKS: usize = 32;
/// The disk is given a pack in steps of this size, so that little is left for [`Objects::publish`].
const WRITE_OUT_LEN: u64 = 4 << 20;

/// Reads all of a store's content, and adds to one pack.
pub struct Objects {
    packs: PathBuf,
    index: Index,
    /// Where content is looked for that this store lacks.
    base: Option<Arc<Objects>>,
    /// The number of the pack that new content goes to.
    pack: u64,
    own_pack: Mutex<OwnPack>,
    open_packs: Mutex<HashMap<u64, Arc<File>>>,
    /// Keeps a sweep from removing content that this process may rely on.
    _lock: Option<Arc<File>>,
}

#[derive(Default)]
struct OwnPack {
    /// The file is made on the first write, since most runs of a known project add little or nothing.
    file: Option<File>,
    len: u64,
    /// How much of the file the disk has been asked to write.
    written_out: u64,
    locations: HashMap<Hash, Location>,
    /// The pieces that the index does not name yet.
    unpublished: Vec<(Hash, Location)>,
}

impl Objects {
    pub(crate) fn new(store: &Path, pack: u64, base: Option<Arc<Objects>>) -> Self {
        Self {
            packs: store.join(PACKS),
            index: Index::new(store),
            base,
            pack,
            own_pack: Mutex::default(),
            open_packs: Mutex::default(),
            _lock: content_lock::shared(store),
        }
    }

    /// Finds what the run's own pack holds, whether or not the index was told.
    pub(crate) fn scan_own_pack(&self) {
        let Ok(file) = File::open(self.pack_path(self.pack)) else { return };
        let mut own_pack = self.own_pack.lock();
        own_pack.unpublished = rows_of(&file)
            .map(|(hash, location)| (hash, Location { pack: self.pack, ..location }))
            .collect();
        own_pack.locations = own_pack.unpublished.iter().copied().collect();
        own_pack.file = Some(file);
    }

    /// Stores `bytes`, unless the store has them already.
    pub fn put(&self, bytes: &[u8]) -> io::Result<Hash> {
        thread_local! {
            static COMPRESSOR: RefCell<Option<zstd::bulk::Compressor<'static>>> = const { RefCell::new(None) };
        }
        let hash = Hash::of(bytes);
        if !self.contains(hash) {
            let packed = COMPRESSOR.with_borrow_mut(|slot| match slot {
                Some(compressor) => compressor.compress(bytes),
                None => slot.insert(zstd::bulk::Compressor::new(ZSTD_LEVEL)?).compress(bytes),
            })?;
            self.append(hash, packed.len() as u64, |pack, row, at| {
                pack.write_all_at(&[row, &packed].concat(), at)
            })?;
        }
        Ok(hash)
    }

    /// Stores the first `size` bytes of a file, so that one which keeps growing cannot hold us up.
    pub fn put_file(&self, file: &mut File, size: u64) -> io::Result<Hash> {
        if size <= MAX_IN_MEMORY {
            let mut bytes = Vec::with_capacity(size as usize);
            file.take(size).read_to_end(&mut bytes)?;
            return self.put(&bytes);
        }
        let hash = Hash::of_copied(file.take(size), &mut io::sink())?;
        if self.contains(hash) {
            return Ok(hash);
        }
        file.rewind()?;
        // The file is compressed outside the pack, so that others can write to the pack meanwhile.
        let mut encoder = zstd::Encoder::new(tempfile::tempfile_in(&self.packs)?, ZSTD_LEVEL)?;
        // The file is hashed again, since it may have changed between the two readings.
        let hash = Hash::of_copied(file.take(size), &mut encoder)?;
        let mut packed = encoder.finish()?;
        self.append(hash, packed.stream_position()?, |mut pack, row, at| {
            pack.seek(SeekFrom::Start(at))?;
            pack.write_all(row)?;
            packed.rewind()?;
            io::copy(&mut packed, &mut pack).map(drop)
        })?;
        Ok(hash)
    }

    pub fn get(&self, hash: Hash) -> io::Result<Vec<u8>> {
        self.get_at_most(hash, u64::MAX)
    }

    /// Like [`Self::get`], but fails for content that is longer than `limit`.
    pub fn get_at_most(&self, hash: Hash, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_at_most(hash, limit, &mut bytes)?;
        Ok(bytes)
    }

    /// Writes content out, and fails if the content does not match its hash.
    pub fn copy_to(&self, hash: Hash, out: &mut dyn Write) -> io::Result<()> {
        self.copy_at_most(hash, u64::MAX, out)
    }

    fn copy_at_most(&self, hash: Hash, limit: u64, out: &mut dyn Write) -> io::Result<()> {
        thread_local! {
            static CONTEXT: RefCell<zstd::zstd_safe::DCtx<'static>> = RefCell::default();
        }
        let broken = |problem: &str| damaged(format!("content {} {problem}", hash.short()));
        let location = match (self.locate(hash), &self.base) {
            (Some(location), _) => location,
            (None, Some(base)) => return base.copy_at_most(hash, limit, out),
            (None, None) => self.index.find_afresh(hash).ok_or_else(|| broken("is missing"))?,
        };
        let pack = self.open_pack(location.pack).map_err(|error| {
            if error.kind() == io::ErrorKind::NotFound { broken("is missing") } else { error }
        })?;
        let piece = ReadAt { file: &pack, at: location.at }.take(location.len);
        let packed = io::BufReader::with_capacity(location.len.min(128 << 10) as usize, piece);
        CONTEXT.with_borrow_mut(|context| {
            let _ = context.reset(zstd::zstd_safe::ResetDirective::SessionOnly);
            let mut plain =
                LenientDecoder(zstd::Decoder::with_context(packed, context)).take(limit);
            if Hash::of_copied(&mut plain, out)? == hash {
                Ok(())
            } else if plain.limit() == 0 {
                Err(broken("is larger than it may be"))
            } else {
                Err(broken("has changed"))
            }
        })
    }

    pub fn contains(&self, hash: Hash) -> bool {
        self.locate(hash).is_some() || self.base.as_ref().is_some_and(|base| base.contains(hash))
    }

    /// Makes what this run has added durable, and known to other runs.
    pub fn publish(&self) -> io::Result<()> {
        let mut own_pack = self.own_pack.lock();
        if let Some(file) = &own_pack.file
            && !own_pack.unpublished.is_empty()
        {
            file.sync_data()?;
            self.index.add(&own_pack.unpublished)?;
            own_pack.unpublished.clear();
        }
        Ok(())
    }

    fn locate(&self, hash: Hash) -> Option<Location> {
        let in_own_pack = self.own_pack.lock().locations.get(&hash).copied();
        in_own_pack.or_else(|| self.index.find(hash))
    }

    fn open_pack(&self, pack: u64) -> io::Result<Arc<File>> {
        let mut open = self.open_packs.lock();
        if let Some(file) = open.get(&pack) {
            return Ok(file.clone());
        }
        if open.len() == MAX_OPEN_PACKS {
            open.clear();
        }
        let file = Arc::new(File::open(self.pack_path(pack))?);
        open.insert(pack, file.clone());
        Ok(file)
    }

    /// Appends a piece of `len` packed bytes to the own pack. `write` is given the pack, the row and the
    /// row's offset, and writes the row and then the piece.
    fn append(
        &self,
        hash: Hash,
        len: u64,
        write: impl FnOnce(&File, &[u8], u64) -> io::Result<()>,
    ) -> io::Result<()> {
        let own_pack = &mut *self.own_pack.lock();
        let file = match &mut own_pack.file {
            Some(file) => file,
            none => none.insert(fs_err::File::create_new(self.pack_path(self.pack))?.into()),
        };
        let location = Location { pack: self.pack, at: own_pack.len + ROW_LEN as u64, len };
        // A piece that was cut short must stay the pack's last, since that is how a reader knows it.
        write(file, &encode_row(hash, location), own_pack.len)
            .inspect_err(|_| drop(file.set_len(own_pack.len)))?;
        own_pack.len = location.at + len;
        if own_pack.len - own_pack.written_out >= WRITE_OUT_LEN {
            runpen_files::platform::start_writing_out(file, own_pack.written_out..own_pack.len);
            own_pack.written_out = own_pack.len;
        }
        own_pack.locations.insert(hash, location);
        own_pack.unpublished.push((hash, location));
        Ok(())
    }

    pub(crate) fn remove_own_pack(&self) {
        let _ = std::fs::remove_file(self.pack_path(self.pack));
    }

    fn pack_path(&self, pack: u64) -> PathBuf {
        self.packs.join(format_id(pack))
    }
}

/// A pack's rows, up to the first piece that is damaged or was cut short.
pub(crate) fn rows_of(pack: &File) -> impl Iterator<Item = (Hash, Location)> {
    let mut at = 0u64;
    let mut row = [0; ROW_LEN];
    let pack_len = pack.metadata().map_or(0, |meta| meta.len());
    std::iter::from_fn(move || {
        pack.read_exact_at(&mut row, at).ok()?;
        let (hash, location) = decode_row(&row)?;
        at = (at + ROW_LEN as u64).checked_add(location.len).filter(|end| *end <= pack_len)?;
        Some((hash, location))
    })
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
