//! Removing runs, and then the content that nothing needs.
//!
//! Invariant: at any moment, each piece that is needed is whole in a pack that the index names.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use runpen_files::remove_tree;

use crate::hold::Alone;
use crate::index::{Index, Location, ROW_LEN, encode_row};
use crate::objects::rows_of;
use crate::run::{SUMMARY, format_id};
use crate::{DRAFTS, Hash, RUNS, Store, names_in};

/// Says that content was given up while the store was in use.
const DUE: &str = "sweep-due";

/// The right to remove or replace runs, which one process has at a time.
pub struct Upkeep<'a> {
    store: &'a Store,
    _turn: File,
}

impl Store {
    /// `None` if another process has the turn, unless it is to wait.
    pub fn upkeep(&self, waits: bool) -> io::Result<Option<Upkeep<'_>>> {
        self.prepare()?;
        let turn = File::create(self.root.join("upkeep"))?;
        let has_turn = if waits { turn.lock().map(|()| true)? } else { turn.try_lock().is_ok() };
        Ok(has_turn.then_some(Upkeep { store: self, _turn: turn }))
    }

    pub fn is_sweep_due(&self) -> bool {
        self.root.join(DUE).exists()
    }

    pub fn size(&self) -> u64 {
        [RUNS, DRAFTS, "packs"].iter().map(|it| size_of(&self.root.join(it))).sum()
    }

    pub fn size_of_logs(&self, id: &str) -> u64 {
        size_of(&self.run_folder(id))
    }

    /// Of the content that this run was the first to store.
    pub fn size_of_pack(&self, id: &str) -> u64 {
        size_of(&self.root.join("packs").join(id))
    }

    /// The bytes on disk of each piece of content.
    pub fn content_sizes(&self) -> io::Result<HashMap<Hash, u64>> {
        Ok(self
            .locations()?
            .into_iter()
            .map(|(hash, it)| (hash, it.len + ROW_LEN as u64))
            .collect())
    }

    /// The index wins, since only what it names is known to have reached the disk.
    fn locations(&self) -> io::Result<HashMap<Hash, Location>> {
        let (mut all, packs) = (HashMap::new(), self.root.join("packs"));
        for name in names_in(&packs)? {
            all.extend(rows_of(fs_err::File::open(packs.join(name))?.file()));
        }
        all.extend(Index::new(&self.root).all());
        Ok(all)
    }
}

fn size_of(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(meta) if meta.is_dir() => {
            names_in(path).unwrap_or_default().iter().map(|it| size_of(&path.join(it))).sum()
        }
        meta => meta.map_or(0, |it| it.len()),
    }
}

impl Upkeep<'_> {
    /// Call it before content is given up, so that a later sweep makes up for a kill.
    pub fn note_sweep_due(&self) -> io::Result<()> {
        fs_err::write(self.store.root.join(DUE), "")
    }

    pub fn remove_run(&self, id: &str) -> io::Result<()> {
        self.note_sweep_due()?;
        let aside = self.store.root.join(DRAFTS).join(format!("{id}-{}", fastrand::u32(..)));
        fs_err::rename(self.store.run_folder(id), &aside)?;
        remove_tree(&aside)
    }

    /// Removes all content but the `needed`. A live run may come to rely on any piece, so it gives
    /// false, and does nothing, while another process uses the store.
    pub fn sweep(&self, needed: impl FnOnce() -> io::Result<HashSet<Hash>>) -> io::Result<bool> {
        let root = &self.store.root;
        let Some(_alone) = Alone::try_for(root) else { return Ok(false) };
        let in_folder = |name| {
            Ok::<_, io::Error>(
                names_in(&root.join(name))?.into_iter().map(move |it| root.join(name).join(it)),
            )
        };
        let unstarted =
            in_folder(RUNS)?.filter(|it| it.join(SUMMARY).try_exists().is_ok_and(|is| !is));
        in_folder(DRAFTS)?.chain(unstarted).try_for_each(|it| remove_tree(&it))?;

        let (needed, mut kept) = (needed()?, self.store.locations()?);
        let all = kept.len();
        kept.retain(|hash, _| needed.contains(hash));
        if kept.len() < all {
            // A cache vouches for all that is below its tree.
            in_folder("cache")?.try_for_each(fs_err::remove_file)?;
        }
        let mut by_pack: BTreeMap<_, Vec<_>> =
            in_folder("packs")?.map(|it| (it, Vec::new())).collect();
        for (hash, it) in &kept {
            by_pack
                .entry(root.join("packs").join(format_id(it.pack)))
                .or_default()
                .push((*hash, *it));
        }
        for (path, pieces) in &by_pack {
            File::open(path).iter().try_for_each(File::sync_data)?;
            if pieces.is_empty() {
                continue;
            }
            let used: u64 = pieces.iter().map(|(_, it)| it.len + ROW_LEN as u64).sum();
            if used < size_of(path) {
                kept.extend(self.repack(path, pieces)?);
            }
        }
        Index::new(root).replace(&kept)?;
        let used: HashSet<_> =
            kept.values().map(|it| root.join("packs").join(format_id(it.pack))).collect();
        by_pack.keys().filter(|it| !used.contains(*it)).try_for_each(fs_err::remove_file)?;
        let _ = std::fs::remove_file(root.join(DUE));
        Ok(true)
    }

    fn repack(&self, old: &Path, pieces: &[(Hash, Location)]) -> io::Result<Vec<(Hash, Location)>> {
        let (pack, mut from) = (fastrand::u64(..1 << 40), File::open(old)?);
        let [draft, whole] =
            [DRAFTS, "packs"].map(|it| self.store.root.join(it).join(format_id(pack)));
        let (mut to, mut moved, mut end) =
            (io::BufWriter::new(File::create(&draft)?), Vec::new(), 0);
        for (hash, Location { at, len, .. }) in pieces {
            let location = Location { pack, at: end + ROW_LEN as u64, len: *len };
            to.write_all(&encode_row(*hash, location))?;
            from.seek(io::SeekFrom::Start(*at))?;
            // Padded, so that a piece which was cut short does not spoil those after it.
            io::copy(&mut (&from).chain(io::repeat(0)).take(*len), &mut to)?;
            end = location.at + len;
            moved.push((*hash, location));
        }
        to.into_inner()?.sync_data()?;
        fs_err::rename(draft, whole)?;
        File::open(self.store.root.join("packs"))?.sync_all()?;
        Ok(moved)
    }
}
