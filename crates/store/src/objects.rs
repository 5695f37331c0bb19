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
const LEVEL: i32 = 1;
const MAX_OPEN_PACKS: usize = 32;
/// The disk is given a pack in steps of this size, so that little is left for [`Objects::publish`].
const WRITE_OUT_LEN: u64 = 4 << 20;

pub struct Objects {
    packs: PathBuf,
    index: Index,
    base: Option<Arc<Objects>>,
    pack: u64,
    own: Mutex<OwnPack>,
    open_packs: Mutex<HashMap<u64, Arc<File>>>,
    _hold: Option<Arc<File>>,
}

#[derive(Default)]
struct OwnPack {
    /// Made on the first write: most runs of a known project add little or nothing.
    file: Option<File>,
    len: u64,
    written_out: u64,
    locations: HashMap<Hash, Location>,
    unpublished: Vec<(Hash, Location)>,
}

impl Objects {
    pub(crate) fn new(store: &Path, pack: u64, base: Option<Arc<Objects>>) -> Self {
        let (packs, index) = (store.join("packs"), Index::new(store));
        Self {
            packs,
            index,
            base,
            pack,
            own: Mutex::default(),
            open_packs: Mutex::default(),
            _hold: crate::hold::shared(store),
        }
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
            self.append(hash, packed.len() as u64, |pack, row, at| {
                pack.write_all_at(&[row, &packed].concat(), at)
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
        // Apart, so that others can write to the pack meanwhile.
        let mut encoder = zstd::Encoder::new(tempfile::tempfile_in(&self.packs)?, LEVEL)?;
        // Hashed again, since it may have changed between the two readings.
        let hash = copy_hashing(file.take(size), &mut encoder)?;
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
        let pack = self.open_pack(location.pack).map_err(|error| {
            if error.kind() == io::ErrorKind::NotFound { broken("is missing") } else { error }
        })?;
        let piece = ReadAt { file: &pack, at: location.at }.take(location.len);
        let packed = io::BufReader::with_capacity(location.len.min(128 << 10) as usize, piece);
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

    fn open_pack(&self, pack: u64) -> io::Result<Arc<File>> {
        let mut open = lock(&self.open_packs);
        if let Some(file) = open.get(&pack) {
            return Ok(file.clone());
        } else if open.len() == MAX_OPEN_PACKS {
            open.clear();
        }
        let file = Arc::new(File::open(self.pack_path(pack))?);
        open.insert(pack, file.clone());
        Ok(file)
    }

    /// `write` is given the row and its place, and puts `len` bytes after it.
    fn append(
        &self,
        hash: Hash,
        len: u64,
        write: impl FnOnce(&File, &[u8], u64) -> io::Result<()>,
    ) -> io::Result<()> {
        let own = &mut *lock(&self.own);
        let file = match &mut own.file {
            Some(file) => file,
            none => none.insert(fs_err::File::create_new(self.pack_path(self.pack))?.into()),
        };
        let location = Location { pack: self.pack, at: own.len + ROW_LEN as u64, len };
        // A piece that was cut short must stay the pack's last, which is how it is known.
        write(file, &encode_row(hash, location), own.len)
            .inspect_err(|_| drop(file.set_len(own.len)))?;
        own.len = location.at + len;
        if own.len - own.written_out >= WRITE_OUT_LEN {
            runpen_files::platform::start_writing_out(file, own.written_out..own.len);
            own.written_out = own.len;
        }
        own.locations.insert(hash, location);
        own.unpublished.push((hash, location));
        Ok(())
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
    let pack_len = pack.metadata().map_or(0, |it| it.len());
    std::iter::from_fn(move || {
        pack.read_exact_at(&mut row, at).ok()?;
        let (hash, location) = decode_row(&row)?;
        at = (at + ROW_LEN as u64).checked_add(location.len).filter(|end| *end <= pack_len)?;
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

/// What does not decompress ends there, and so fails by its hash. Only the system's errors pass.
struct Unpacking<R>(R);

impl<R: Read> Read for Unpacking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).or_else(|error| error.raw_os_error().map_or(Ok(0), |_| Err(error)))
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
