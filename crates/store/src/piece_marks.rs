//! Which pieces on disk some content is made of, and how much room they take.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;

use crate::chunks::ChunkList;
use crate::hash::Hash;
use crate::index::{Index, Location, ROW_LEN};
use crate::pack::Packs;

/// All of a store's pieces, of which some are marked.
pub struct PieceMarks {
    packs: Packs,
    unmarked: HashMap<Hash, Location>,
    marked: HashMap<Hash, Location>,
    /// The groups whose members are marked. A file may have the bytes of a group, so a piece can be
    /// marked and not yet walked.
    walked: HashSet<Hash>,
    bytes: u64,
}

impl PieceMarks {
    pub(crate) fn new(store: &Path) -> io::Result<Self> {
        let packs = Packs::new(store);
        let mut unmarked = packs.all_rows()?;
        // Of two places the index's wins, since only what it names is known to have reached the disk.
        unmarked.extend(Index::new(store).entries());
        Ok(Self { packs, unmarked, marked: HashMap::new(), walked: HashSet::new(), bytes: 0 })
    }

    /// Marks all that this content is made of, as far as damage lets that be found.
    pub fn mark(&mut self, content: Hash) -> io::Result<()> {
        if self.mark_piece(content).is_some_and(|location| location.is_list)
            && let Some(list) = self.read_list(content, ChunkList::decode)?
        {
            self.mark_members(&list)?;
        }
        Ok(())
    }

    /// What the marked pieces take in their packs and in the index.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn is_all_marked(&self) -> bool {
        self.unmarked.is_empty()
    }

    pub(crate) fn into_marked(self) -> HashMap<Hash, Location> {
        self.marked
    }

    /// Returns the piece's place, if it was not marked before.
    fn mark_piece(&mut self, hash: Hash) -> Option<Location> {
        let location = self.unmarked.remove(&hash)?;
        self.marked.insert(hash, location);
        self.bytes += location.len_with_row() + ROW_LEN as u64;
        Some(location)
    }

    fn mark_members(&mut self, list: &ChunkList) -> io::Result<()> {
        for hash in &list.hashes {
            self.mark_piece(*hash);
            if list.depth > 0
                && self.walked.insert(*hash)
                && let Some(group) = self.read_list(*hash, |bytes| list.decode_group(bytes))?
            {
                self.mark_members(&group)?;
            }
        }
        Ok(())
    }

    /// `None` if the piece is missing or damaged.
    fn read_list(
        &self,
        hash: Hash,
        decode: impl FnOnce(&[u8]) -> io::Result<ChunkList>,
    ) -> io::Result<Option<ChunkList>> {
        let Some(location) = self.marked.get(&hash) else { return Ok(None) };
        let Some(piece) = self.packs.open(*location)? else { return Ok(None) };
        match piece.read_short(hash).and_then(|bytes| decode(&bytes)) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Ok(None),
            list => list.map(Some),
        }
    }
}
