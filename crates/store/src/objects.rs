//! Content named by the hash of its plain bytes, in packs that all runs share.
//!
//! A run appends what is new to a pack of its own. Short content is one piece there. Long content is
//! a list of [chunks](crate::chunks), which comes after them, so a pack that a kill has cut short
//! has no list without its chunks.

mod files;

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::chunks::{self, ChunkList, MAX_CHUNK_LEN, MIN_CHUNK_LEN, StoredStart};
use crate::content_lock;
use crate::error::damaged_content;
use crate::hash::Hash;
use crate::index::{Index, Location, ROW_LEN, encode_row};
use crate::layout::upgrade_format;
use crate::pack::{OpenPiece, Packs};
use crate::pins::Pins;

/// A larger file is read in parts of this size.
const MAX_IN_MEMORY: u64 = 4 << 20;
const ZSTD_LEVEL: i32 = 1;
/// The disk is given a pack in steps of this size, so that little is left for [`Objects::publish`].
const WRITE_OUT_LEN: u64 = 4 << 20;

/// Reads all of a store's content, and adds to one pack.
pub struct Objects {
    store: PathBuf,
    packs: Packs,
    index: Index,
    /// What the packs themselves say. It is read only if the index has a list but not its chunks, as
    /// after a kill while the index was written.
    rows_of_packs: OnceLock<HashMap<Hash, Location>>,
    /// Where content is looked for that this store lacks.
    base: Option<Arc<Objects>>,
    /// The number of the pack that new content goes to.
    pack: u64,
    own_pack: Mutex<OwnPack>,
    /// The starts of the large files that were stored lately, by the files' inode numbers.
    known_starts: Mutex<HashMap<u64, StoredStart>>,
    /// Keeps a sweep from removing content that this process may rely on, unless `pins` does.
    _lock: Option<Arc<File>>,
    /// Only a live run has pins.
    pins: Option<Mutex<Pins>>,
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

#[derive(PartialEq)]
enum PieceKind {
    Plain,
    List,
}

impl Objects {
    pub(crate) fn new(store: &Path, pack: u64, base: Option<Arc<Objects>>) -> Self {
        Self {
            store: store.into(),
            packs: Packs::new(store),
            index: Index::new(store),
            rows_of_packs: OnceLock::new(),
            base,
            pack,
            own_pack: Mutex::default(),
            known_starts: Mutex::default(),
            _lock: content_lock::shared(store),
            pins: None,
        }
    }

    /// Makes this the content of a live run, beside which the store can be swept.
    pub(crate) fn pinning(self) -> Self {
        Self { pins: Some(Mutex::new(Pins::new(&self.store, self.pack))), _lock: None, ..self }
    }

    /// After a failure the run keeps the content lock, which only makes sweeps wait.
    pub(crate) fn admit_sweeps(&self) {
        if let Some(pins) = &self.pins {
            let _ = pins.lock().admit_sweeps();
        }
    }

    /// Call it once the run's content is published, and its events name all that it needs.
    pub(crate) fn release_pins(&self) {
        if let Some(pins) = &self.pins {
            pins.lock().release(&self.index);
            // The index, which is read afresh, has these now.
            self.own_pack.lock().locations = HashMap::new();
        }
    }

    /// Finds what the run's own pack holds, whether or not the index was told.
    pub(crate) fn scan_own_pack(&self) {
        let Ok(file) = File::open(self.packs.path(self.pack)) else { return };
        let mut own_pack = self.own_pack.lock();
        own_pack.unpublished = self.packs.rows(self.pack).unwrap_or_default();
        own_pack.locations = own_pack.unpublished.iter().copied().collect();
        own_pack.file = Some(file);
    }

    pub fn contains(&self, hash: Hash) -> bool {
        self.can_rely_on(hash) || self.base.as_ref().is_some_and(|base| base.contains(hash))
    }

    /// Whether this store itself has the piece, and will keep it.
    fn can_rely_on(&self, hash: Hash) -> bool {
        if self.own_pack.lock().locations.contains_key(&hash) {
            return true;
        }
        // A piece that cannot be pinned is stored again.
        let pin = |pins: &Mutex<Pins>| pins.lock().pin(hash, &self.index).unwrap_or(false);
        self.index.find(hash).is_some() && self.pins.as_ref().is_none_or(pin)
    }
}

/// Writing.
impl Objects {
    /// Stores `bytes`, unless the store has them already.
    pub fn put(&self, bytes: &[u8]) -> io::Result<Hash> {
        let hash = Hash::of(bytes);
        if self.contains(hash) {
            return Ok(hash);
        }
        if bytes.len() <= MAX_CHUNK_LEN {
            self.append(hash, PieceKind::Plain, bytes)?;
        } else {
            let chunks = chunks::cut(bytes).map(|chunk| self.put_member(chunk));
            self.put_list(hash, chunks.collect::<io::Result<_>>()?)?;
        }
        Ok(hash)
    }

    /// Stores a chunk or a group. The base does not count here: others may come to read the list, and
    /// they do not see the base.
    fn put_member(&self, bytes: &[u8]) -> io::Result<Hash> {
        let hash = Hash::of(bytes);
        if !self.can_rely_on(hash) {
            self.append(hash, PieceKind::Plain, bytes)?;
        }
        Ok(hash)
    }

    fn put_list(&self, content: Hash, chunks: Vec<Hash>) -> io::Result<()> {
        let list = ChunkList::of(chunks, |group| self.put_member(group))?;
        self.append(content, PieceKind::List, &list.encode())
    }

    /// Appends a piece to the own pack.
    fn append(&self, hash: Hash, kind: PieceKind, bytes: &[u8]) -> io::Result<()> {
        let packed = compress(bytes)?;
        let own_pack = &mut *self.own_pack.lock();
        // Another thread may have met the same bytes meanwhile, as in a file and git LFS's copy of it.
        if own_pack.locations.contains_key(&hash) {
            return Ok(());
        }
        let file = match &mut own_pack.file {
            Some(file) => file,
            none => {
                upgrade_format(&self.store)?;
                none.insert(fs_err::File::create_new(self.packs.path(self.pack))?.into())
            }
        };
        let location = Location {
            pack: self.pack,
            at: own_pack.len + ROW_LEN as u64,
            len: packed.len() as u64,
            is_list: kind == PieceKind::List,
        };
        // A piece that was cut short must stay the pack's last, since that is how a reader knows it.
        file.write_all_at(&[encode_row(hash, location), packed].concat(), own_pack.len)
            .inspect_err(|_| drop(file.set_len(own_pack.len)))?;
        own_pack.len = location.at + location.len;
        if own_pack.len - own_pack.written_out >= WRITE_OUT_LEN {
            runpen_files::platform::start_writing_out(file, own_pack.written_out..own_pack.len);
            own_pack.written_out = own_pack.len;
        }
        own_pack.locations.insert(hash, location);
        own_pack.unpublished.push((hash, location));
        Ok(())
    }

    /// Makes what this run has added durable, and known to other runs.
    pub fn publish(&self) -> io::Result<()> {
        let mut own_pack = self.own_pack.lock();
        if let Some(file) = &own_pack.file
            && !own_pack.unpublished.is_empty()
        {
            file.sync_data()?;
            let add_rows = || self.index.add(&own_pack.unpublished);
            match &self.pins {
                Some(pins) => pins.lock().between_sweeps(add_rows)?,
                None => add_rows()?,
            }
            own_pack.unpublished = Vec::new();
        }
        Ok(())
    }

    pub(crate) fn remove_own_pack(&self) {
        let _ = std::fs::remove_file(self.packs.path(self.pack));
    }
}

fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    thread_local! {
        static COMPRESSOR: RefCell<Option<zstd::bulk::Compressor<'static>>> = const { RefCell::new(None) };
    }
    COMPRESSOR.with_borrow_mut(|slot| match slot {
        Some(compressor) => compressor.compress(bytes),
        None => slot.insert(zstd::bulk::Compressor::new(ZSTD_LEVEL)?).compress(bytes),
    })
}

/// Reading.
impl Objects {
    pub fn get(&self, hash: Hash) -> io::Result<Vec<u8>> {
        self.get_at_most(hash, u64::MAX)
    }

    /// Like [`Self::get`], but fails for content that is longer than `limit`.
    pub fn get_at_most(&self, hash: Hash, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_at_most(hash, limit, &mut bytes)?;
        Ok(bytes)
    }

    /// Like [`Self::get_at_most`] for a large `limit`: content that is refused takes little memory.
    pub fn get_if_within(&self, hash: Hash, limit: u64) -> io::Result<Vec<u8>> {
        self.get_at_most(hash, limit.min(MAX_IN_MEMORY)).or_else(|_| {
            self.copy_at_most(hash, limit, &mut io::sink())?;
            self.get_at_most(hash, limit)
        })
    }

    /// Writes content out, and fails if the content does not match its hash.
    pub fn copy_to(&self, hash: Hash, out: &mut dyn Write) -> io::Result<()> {
        self.copy_at_most(hash, u64::MAX, out)
    }

    fn copy_at_most(&self, hash: Hash, limit: u64, out: &mut dyn Write) -> io::Result<()> {
        let piece = match &self.base {
            Some(base) if self.locate(hash).is_none() => {
                return base.copy_at_most(hash, limit, out);
            }
            _ => self.open_piece(hash)?.ok_or_else(|| damaged_content(hash, "is missing"))?,
        };
        if !piece.location.is_list {
            return piece.copy_to(hash, limit, out);
        }
        let mut hasher = blake3::Hasher::new();
        let mut has_met_short_chunk = false;
        self.read_chunks(&ChunkList::decode(&piece.read_short(hash)?)?, &mut |chunk| {
            // With tiny chunks, a stranger's list could take hours to reach the limit.
            if std::mem::replace(&mut has_met_short_chunk, chunk.len() < MIN_CHUNK_LEN) {
                return Err(chunks::malformed());
            }
            if hasher.update(chunk).count() > limit {
                return Err(damaged_content(hash, "is larger than it may be"));
            }
            out.write_all(chunk)
        })?;
        if hasher.finalize() == hash.0 { Ok(()) } else { Err(damaged_content(hash, "has changed")) }
    }

    /// Calls `take` with each chunk that `list` leads to, in order.
    fn read_chunks(
        &self,
        list: &ChunkList,
        take: &mut dyn FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        for hash in &list.hashes {
            let piece = match self.open_piece(*hash)? {
                Some(piece) => piece,
                None => self.open_unindexed_piece(*hash)?,
            };
            let bytes = piece.read_short(*hash)?;
            match list.depth {
                0 => take(&bytes)?,
                _ => self.read_chunks(&list.decode_group(&bytes)?, take)?,
            }
        }
        Ok(())
    }

    fn locate(&self, hash: Hash) -> Option<Location> {
        let in_own_pack = self.own_pack.lock().locations.get(&hash).copied();
        in_own_pack.or_else(|| self.index.find(hash))
    }

    fn open_piece(&self, hash: Hash) -> io::Result<Option<OpenPiece>> {
        let open = |location: Option<Location>| location.map_or(Ok(None), |at| self.packs.open(at));
        match open(self.locate(hash))? {
            // Since the index was read, another run may have added the piece, or a sweep moved it.
            None => open(self.index.find_afresh(hash)),
            piece => Ok(piece),
        }
    }

    fn open_unindexed_piece(&self, hash: Hash) -> io::Result<OpenPiece> {
        let rows = self.rows_of_packs.get_or_init(|| self.packs.all_rows().unwrap_or_default());
        let piece = rows.get(&hash).map_or(Ok(None), |location| self.packs.open(*location))?;
        piece.ok_or_else(|| damaged_content(hash, "is missing"))
    }
}
