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
use std::sync::{Arc, Mutex};

use crate::index::{Index, Location, ROW_LEN, decode_row, encode_row};
use crate::{Hash, damaged, lock};

/// Anything larger is streamed.
const MAX_IN_MEMORY: u64 = 4 << 20;
const LEVEL: i32 = 3;

pub struct Objects {
    packs: PathBuf,
    index: Index,
    base: Option<Arc<Objects>>,
    pack: u64,
    own: Mutex<OwnPack>,
    _hold: Option<Arc<File>>,
}

#[derive(Default)]
struct OwnPack {
    /// Made on the first write: most runs of a known project add little or nothing.
    file: Option<File>,
    len: u64,
    locations: HashMap<Hash, Location>,
    unpublished: Vec<(Hash, Location)>,
}

impl Objects {
    pub(crate) fn new(store: &Path, pack: u64, base: Option<Arc<Objects>>) -> Self {
        let (packs, index) = (store.join("packs"), Index::new(store));
        Self { packs, index, base, pack, own: Mutex::default(), _hold: crate::hold::shared(store) }
    }

    /// Finds what the run's own pack holds, whether or not the index was told.
    pub(crate) fn scan_own_pack(&self) {
        let Ok(file) = File::open(self.pack_path(self.pack)) else { return };
        let mut own = lock(&self.own);
        own.unpublished =
            rows_of(&file).map(|(hash, it)| (hash, Location { pack: self.pack, ..it })).collect();
        (own.locations, own.file) = (own.unpublished.iter().copied().collect(), Some(file));
    }

    pub fn put(&self, bytes: &[u8]) -> io::Result<Hash> {
        thread_local! {
            static COMPRESSOR: RefCell<Option<zstd::bulk::Compressor<'static>>> = const { RefCell::new(None) };
        }
        let hash = Hash::of(bytes);
        if !self.contains(hash) {
            let packed = COMPRESSOR.with_borrow_mut(|slot| match slot {
                Some(compressor) => compressor.compress(bytes),
                None => slot.insert(zstd::bulk::Compressor::new(LEVEL)?).compress(bytes),
            })?;
            self.append(|pack, at| {
                pack.write_all_at(&packed, at).map(|()| (hash, packed.len() as u64))
            })?;
        }
        Ok(hash)
    }

    /// Stores the first `size` bytes of a file, so one that keeps growing cannot hold us.
    pub fn put_file(&self, file: &mut File, size: u64) -> io::Result<Hash> {
        if size <= MAX_IN_MEMORY {
            let mut bytes = Vec::with_capacity(size as usize);
            file.take(size).read_to_end(&mut bytes)?;
            return self.put(&bytes);
        }
        let hash = copy_hashing(file.take(size), &mut io::sink())?;
        if self.contains(hash) {
            return Ok(hash);
        }
        file.rewind()?;
        // Hashed again, since it may have changed between the two readings.
        self.append(|pack, at| {
            pack.seek(SeekFrom::Start(at))?;
            let mut encoder = zstd::Encoder::new(pack, 1)?;
            let hash = copy_hashing(file.take(size), &mut encoder)?;
            Ok((hash, encoder.finish()?.stream_position()? - at))
        })
    }

    pub fn get(&self, hash: Hash) -> io::Result<Vec<u8>> {
        self.get_at_most(hash, u64::MAX)
    }

    pub fn get_at_most(&self, hash: Hash, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_at_most(hash, limit, &mut bytes)?;
        Ok(bytes)
    }

    /// Writes content out, and fails if it is not what its name says.
    pub fn copy_to(&self, hash: Hash, out: &mut dyn Write) -> io::Result<()> {
        self.copy_at_most(hash, u64::MAX, out)
    }

    fn copy_at_most(&self, hash: Hash, limit: u64, out: &mut dyn Write) -> io::Result<()> {
        thread_local! {
            static CONTEXT: RefCell<zstd::zstd_safe::DCtx<'static>> = RefCell::default();
        }
        let broken = |how: &str| damaged(format!("content {} {how}", hash.short()));
        let location = match (self.locate(hash), &self.base) {
            (Some(location), _) => location,
            (None, Some(base)) => return base.copy_at_most(hash, limit, out),
            (None, None) => self.index.find_afresh(hash).ok_or_else(|| broken("is missing"))?,
        };
        let mut pack = File::open(self.pack_path(location.pack)).map_err(|error| {
            if error.kind() == io::ErrorKind::NotFound { broken("is missing") } else { error }
        })?;
        pack.seek(SeekFrom::Start(location.at))?;
        let packed = io::BufReader::new(pack.take(location.len));
        CONTEXT.with_borrow_mut(|context| {
            let _ = context.reset(zstd::zstd_safe::ResetDirective::SessionOnly);
            let mut plain = Unpacking(zstd::Decoder::with_context(packed, context)).take(limit);
            match copy_hashing(&mut plain, out)? == hash {
                true => Ok(()),
                false if plain.limit() == 0 => Err(broken("is larger than it may be")),
                false => Err(broken("has changed")),
            }
        })
    }

    pub fn contains(&self, hash: Hash) -> bool {
        self.locate(hash).is_some() || self.base.as_ref().is_some_and(|base| base.contains(hash))
    }

    /// Makes what this run has added durable, and known to other runs.
    pub fn publish(&self) -> io::Result<()> {
        let mut own = lock(&self.own);
        if let Some(file) = own.file.as_ref().filter(|_| !own.unpublished.is_empty()) {
            file.sync_data()?;
            self.index.add(&own.unpublished)?;
            own.unpublished.clear();
        }
        Ok(())
    }

    fn locate(&self, hash: Hash) -> Option<Location> {
        let own = lock(&self.own).locations.get(&hash).copied();
        own.or_else(|| self.index.find(hash))
    }

    /// The row is written last, so a piece that was cut short is never taken for whole.
    fn append(
        &self,
        write: impl FnOnce(&mut File, u64) -> io::Result<(Hash, u64)>,
    ) -> io::Result<Hash> {
        let own = &mut *lock(&self.own);
        let file = match &mut own.file {
            Some(file) => file,
            none => none.insert(fs_err::File::create_new(self.pack_path(self.pack))?.into()),
        };
        let at = own.len + ROW_LEN as u64;
        let (hash, len) = write(file, at)?;
        let location = Location { pack: self.pack, at, len };
        file.write_all_at(&encode_row(hash, location), own.len)?;
        own.len = at + len;
        own.locations.insert(hash, location);
        own.unpublished.push((hash, location));
        Ok(hash)
    }

    pub(crate) fn remove_own_pack(&self) {
        let _ = std::fs::remove_file(self.pack_path(self.pack));
    }

    fn pack_path(&self, pack: u64) -> PathBuf {
        self.packs.join(crate::run::format_id(pack))
    }
}

/// Up to the first that is damaged or was cut short.
pub(crate) fn rows_of(pack: &File) -> impl Iterator<Item = (Hash, Location)> {
    let (mut at, mut row) = (0u64, [0; ROW_LEN]);
    std::iter::from_fn(move || {
        pack.read_exact_at(&mut row, at).ok()?;
        let (hash, location) = decode_row(&row)?;
        at = (at + ROW_LEN as u64).checked_add(location.len)?;
        Some((hash, location))
    })
}

fn copy_hashing(from: impl Read, to: &mut dyn Write) -> io::Result<Hash> {
    let mut hasher = blake3::Hasher::new();
    copy_into(from, to, &mut hasher)?;
    Ok(Hash(hasher.finalize().into()))
}

pub(crate) fn copy_into(
    mut from: impl Read,
    to: &mut dyn Write,
    hasher: &mut blake3::Hasher,
) -> io::Result<()> {
    let mut buffer = [0; 32 << 10];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(len) => {
                hasher.update(&buffer[..len]);
                to.write_all(&buffer[..len])?;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// What does not decompress ends there, and so fails by its hash. Only the system's errors pass.
struct Unpacking<R>(R);

impl<R: Read> Read for Unpacking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).or_else(|error| error.raw_os_error().map_or(Ok(0), |_| Err(error)))
    }
}
