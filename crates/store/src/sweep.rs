//! Measuring the store, removing runs, and then removing the content that nothing needs.
//!
//! Invariant: at any moment, each piece that is needed is whole in a pack that the index names.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use runpen_files::remove_tree;

use crate::content_lock::Exclusive;
use crate::hash::Hash;
use crate::index::{Index, Location, ROW_LEN, encode_row};
use crate::layout::{
    CACHE, DRAFTS, INDEX, MAINTENANCE_LOCK, PACKS, PINS, RUNS, SUMMARY, SWEEP_DUE, format_id,
    paths_in, random_number,
};
use crate::pack::Packs;
use crate::piece_marks::PieceMarks;
use crate::pins::{LiveRun, hold_off_live_runs};
use crate::store::Store;

/// The right to remove or replace runs, which one process has at a time.
pub struct MaintenanceLock<'a> {
    store: &'a Store,
    _lock: File,
}

/// The right to remove content. While it is held, nobody uses the store but the runs that were live.
pub struct Sweep<'a> {
    store: &'a Store,
    live_runs: Vec<LiveRun>,
    _lock: Exclusive,
}

impl Store {
    /// Takes the maintenance lock. If another process has it, this waits or else returns `None`.
    pub fn lock_for_maintenance(&self, waits: bool) -> io::Result<Option<MaintenanceLock<'_>>> {
        self.create_layout()?;
        let lock = File::create(self.root.join(MAINTENANCE_LOCK))?;
        if waits {
            lock.lock()?;
        } else if lock.try_lock().is_err() {
            return Ok(None);
        }
        Ok(Some(MaintenanceLock { store: self, _lock: lock }))
    }

    /// Whether content has been given up that no sweep has freed yet.
    pub fn is_sweep_due(&self) -> bool {
        self.root.join(SWEEP_DUE).exists()
    }

    /// Whether any run is being recorded.
    pub fn has_live_runs(&self) -> bool {
        let is_held =
            |pins: &PathBuf| File::open(pins).is_ok_and(|file| file.try_lock_shared().is_err());
        paths_in(&self.root.join(PINS)).unwrap_or_default().iter().any(is_held)
    }

    /// The bytes of all runs, all content and its index.
    pub fn size(&self) -> u64 {
        [RUNS, DRAFTS, PACKS, INDEX].iter().map(|folder| size_of(&self.root.join(folder))).sum()
    }

    /// The bytes in a run's own folder.
    pub fn size_of_logs(&self, id: &str) -> u64 {
        size_of(&self.run_folder(id))
    }

    /// The bytes of the content that this run was the first to store.
    pub fn size_of_pack(&self, id: &str) -> u64 {
        size_of(&self.root.join(PACKS).join(id))
    }

    /// The store's pieces, none of them marked yet.
    pub fn piece_marks(&self) -> io::Result<PieceMarks> {
        PieceMarks::new(&self.root)
    }
}

fn size_of(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(meta) if meta.is_dir() => {
            paths_in(path).unwrap_or_default().iter().map(|child| size_of(child)).sum()
        }
        Ok(meta) => meta.len(),
        Err(_) => 0,
    }
}

impl MaintenanceLock<'_> {
    /// Call this before content is given up, so that a later sweep makes up for a kill.
    pub fn note_sweep_due(&self) -> io::Result<()> {
        fs_err::write(self.store.root.join(SWEEP_DUE), "")
    }

    /// Removes a run's folder in one step. Its content stays until a sweep.
    pub fn remove_run(&self, id: &str) -> io::Result<()> {
        self.note_sweep_due()?;
        let aside = self.store.root.join(DRAFTS).join(format!("{id}-{}", fastrand::u32(..)));
        fs_err::rename(self.store.run_folder(id), &aside)?;
        remove_tree(&aside)
    }

    /// `None` while another process uses the store, unless that is a live run.
    pub fn begin_sweep(&self) -> io::Result<Option<Sweep<'_>>> {
        let Some(lock) = Exclusive::try_take(&self.store.root) else { return Ok(None) };
        let live_runs = LiveRun::all(&self.store.root)?;
        Ok(Some(Sweep { store: self.store, live_runs, _lock: lock }))
    }
}

impl Sweep<'_> {
    pub fn is_beside_live_runs(&self) -> bool {
        !self.live_runs.is_empty()
    }

    /// Removes all content but the `needed`, which must have been found since this sweep began, and
    /// that which live runs rely on. Returns whether nothing but the `needed` is left.
    pub fn finish(self, needed: HashSet<Hash>) -> io::Result<bool> {
        let root = &self.store.root;
        self.remove_abandoned_folders()?;
        let Some(_held_off) = hold_off_live_runs(root)? else { return Ok(false) };

        let mut marks = self.store.piece_marks()?;
        for content in needed {
            marks.mark(content)?;
        }
        for run in &self.live_runs {
            let own_pieces = Packs::new(root).rows(run.pack)?.into_iter().map(|(hash, _)| hash);
            for content in own_pieces.chain(run.pinned()?) {
                marks.mark(content)?;
            }
        }
        if !marks.is_all_marked() {
            // A cache vouches for all the content below its tree, and some of that may now go.
            for cache in paths_in(&root.join(CACHE))? {
                match fs_err::remove_file(cache) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    removed => removed?,
                }
            }
        }
        self.compact_packs(marks.into_marked())?;
        if self.is_beside_live_runs() {
            return Ok(false);
        }
        let _ = std::fs::remove_file(root.join(SWEEP_DUE));
        Ok(true)
    }

    /// Removes all drafts, and each run whose agent never started.
    fn remove_abandoned_folders(&self) -> io::Result<()> {
        let runs = paths_in(&self.store.root.join(RUNS))?;
        for draft in paths_in(&self.store.root.join(DRAFTS))? {
            remove_tree(&draft)?;
        }
        for run in runs {
            if matches!(run.join(SUMMARY).try_exists(), Ok(false)) {
                remove_tree(&run)?;
            }
        }
        Ok(())
    }

    /// Leaves only the `kept` pieces: they are copied to new packs where need be, the index is
    /// replaced, and the old packs go last. The packs of live runs stay as they are.
    fn compact_packs(&self, mut kept: HashMap<Hash, Location>) -> io::Result<()> {
        let packs = paths_in(&self.store.root.join(PACKS))?;
        let mut pieces_by_pack: BTreeMap<_, Vec<_>> =
            packs.into_iter().map(|pack| (pack, Vec::new())).collect();
        for (hash, location) in &kept {
            let pieces = pieces_by_pack.entry(self.pack_path(location.pack)).or_default();
            pieces.push((*hash, *location));
        }
        let live_packs: Vec<_> =
            self.live_runs.iter().map(|run| self.pack_path(run.pack)).collect();
        for (pack, pieces) in &pieces_by_pack {
            if let Ok(file) = File::open(pack) {
                file.sync_data()?;
            }
            let used_len: u64 = pieces.iter().map(|(_, location)| location.len_with_row()).sum();
            if !pieces.is_empty() && used_len < size_of(pack) && !live_packs.contains(pack) {
                kept.extend(self.repack(pack, pieces)?);
            }
        }
        Index::new(&self.store.root).replace(&kept)?;
        let used_packs: HashSet<_> =
            kept.values().map(|location| self.pack_path(location.pack)).chain(live_packs).collect();
        for pack in pieces_by_pack.keys().filter(|pack| !used_packs.contains(*pack)) {
            fs_err::remove_file(pack)?;
        }
        Ok(())
    }

    /// Copies `pieces` from `old_pack` to a new one, and returns their new places.
    fn repack(
        &self,
        old_pack: &Path,
        pieces: &[(Hash, Location)],
    ) -> io::Result<Vec<(Hash, Location)>> {
        let pack = random_number();
        let mut from = File::open(old_pack)?;
        let draft = self.store.root.join(DRAFTS).join(format_id(pack));
        let mut to = io::BufWriter::new(File::create(&draft)?);
        let mut moved = Vec::new();
        let mut end = 0;
        for (hash, old @ Location { at, len, .. }) in pieces {
            let location = Location { pack, at: end + ROW_LEN as u64, ..*old };
            to.write_all(&encode_row(*hash, location))?;
            from.seek(io::SeekFrom::Start(*at))?;
            // A piece that was cut short is padded, so that it does not spoil the pieces after it.
            io::copy(&mut (&from).chain(io::repeat(0)).take(*len), &mut to)?;
            end = location.at + len;
            moved.push((*hash, location));
        }
        to.into_inner()?.sync_data()?;
        fs_err::rename(draft, self.pack_path(pack))?;
        File::open(self.store.root.join(PACKS))?.sync_all()?;
        Ok(moved)
    }

    fn pack_path(&self, pack: u64) -> PathBuf {
        self.store.root.join(PACKS).join(format_id(pack))
    }
}
