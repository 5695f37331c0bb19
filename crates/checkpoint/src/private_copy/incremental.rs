//! Restores a checkpoint for a private copy. Folders of an earlier copy that nothing has touched are
//! moved instead of written, and what is written goes into a stat cache.

use std::io;
use std::path::Path;

use rayon::prelude::*;
use runpen_files::{Dir, Meta};
use runpen_store::{Hash, Objects};

use crate::restore::{finish_folder, write_file, write_symlink};
use crate::stat_cache::{CachedEntry, CachedFolder, Fingerprint};
use crate::tree::{Entry, Node, Reason, Tree};

/// A folder of an earlier copy, from which untouched subfolders can be taken.
pub struct Donor<'a> {
    pub dir: &'a Dir,
    /// The folder's cache, as [`forget_touched`] leaves it.
    pub cache: Box<CachedFolder>,
}

/// The earlier copy's folder of the same name as the entry that is being written. It is not open yet.
struct DonorEntry<'a> {
    parent: &'a Dir,
    cache: Box<CachedFolder>,
}

impl<'a> Donor<'a> {
    fn take_entry(&mut self, entry: &Entry) -> Option<DonorEntry<'a>> {
        Some(DonorEntry { parent: self.dir, cache: self.cache.entry(&entry.name).folder.take()? })
    }
}

pub struct IncrementalRestore<'a> {
    pub objects: &'a Objects,
    /// Called for each path that the checkpoint left out, before the path's folder gets its recorded
    /// time and mode.
    pub on_left_out: &'a (dyn Fn(&Path, Reason) + Sync),
}

impl IncrementalRestore<'_> {
    /// Writes `tree` into the folder `into`, which is at `path` in the copy. Returns the cache that a
    /// walk of that folder would make.
    pub fn write_folder(
        &self,
        tree: Hash,
        path: &Path,
        into: &Dir,
        mut donor: Option<Donor<'_>>,
    ) -> io::Result<CachedFolder> {
        let pair_with_donor = |entry: Entry| {
            let donor_entry = donor.as_mut().and_then(|donor| donor.take_entry(&entry));
            (entry, donor_entry)
        };
        let pairs: Vec<_> =
            Tree::read(self.objects, tree)?.0.into_iter().map(pair_with_donor).collect();
        let entries = pairs
            .into_par_iter()
            .map(|(entry, donor)| self.write_entry(entry, path, into, donor))
            .collect::<io::Result<_>>()?;
        Ok(CachedFolder { tree: Some(tree), fingerprint: None, entries })
    }

    fn write_entry(
        &self,
        entry: Entry,
        folder: &Path,
        into: &Dir,
        donor: Option<DonorEntry<'_>>,
    ) -> io::Result<CachedEntry> {
        let name = entry.name.path();
        let mut cached = CachedEntry::default();
        match &entry.node {
            Node::File { content, mode, mtime_ns, .. } => {
                let file = write_file(self.objects, into, name, *content, *mode, *mtime_ns)?;
                cached.file = Some(Fingerprint::of(&Meta::of(file)?));
            }
            Node::Symlink { target, mtime_ns } => write_symlink(into, name, target, *mtime_ns)?,
            Node::Dir { tree, mode, mtime_ns } => {
                let (dir, mut cache) = self.move_or_write(*tree, folder, name, into, donor)?;
                finish_folder(into, name, &dir, *mode, *mtime_ns)?;
                cache.fingerprint = Some(Fingerprint::of(&Meta::of(dir)?));
                cached.folder = Some(cache);
            }
            Node::LeftOut(reason) => (self.on_left_out)(&folder.join(name), *reason),
        }
        Ok(CachedEntry { name: entry.name, node: Some(entry.node), ..cached })
    }

    /// Makes the subfolder `name` hold `tree`, by moving the donor's folder if that holds the same
    /// tree. Returns the open subfolder and its cache.
    fn move_or_write(
        &self,
        tree: Hash,
        folder: &Path,
        name: &Path,
        into: &Dir,
        donor: Option<DonorEntry<'_>>,
    ) -> io::Result<(Dir, Box<CachedFolder>)> {
        match donor {
            Some(DonorEntry { parent, cache })
                if cache.tree == Some(tree) && parent.move_into(name.as_os_str(), into).is_ok() =>
            {
                Ok((into.dir(name)?, cache))
            }
            donor => {
                let dir = into.make_dir(name)?;
                let donor_dir = donor.as_ref().and_then(|donor| donor.parent.dir(name).ok());
                let donor = donor_dir
                    .as_ref()
                    .zip(donor)
                    .map(|(dir, entry)| Donor { dir, cache: entry.cache });
                let cache = self.write_folder(tree, &folder.join(name), &dir, donor)?;
                Ok((dir, Box::new(cache)))
            }
        }
    }
}

/// Removes from `cache` the tree of each folder in which anything has changed since it was written.
/// Returns whether all of `dir` is untouched.
pub fn forget_touched(dir: &Dir, cache: &mut CachedFolder) -> bool {
    // Every entry must be visited, so this cannot stop at the first one that was touched.
    let are_entries_untouched = cache
        .entries
        .par_iter_mut()
        .map(|entry| forget_touched_entry(dir, entry))
        .reduce(|| true, |a, b| a && b);
    let is_untouched = are_entries_untouched
        && Meta::of(dir).is_ok_and(|meta| Some(Fingerprint::of(&meta)) == cache.fingerprint);
    if !is_untouched {
        cache.tree = None;
    }
    is_untouched
}

/// Does the work of [`forget_touched`] for one entry of `parent`.
fn forget_touched_entry(parent: &Dir, entry: &mut CachedEntry) -> bool {
    let name = &entry.name.0;
    match (&entry.node, &mut entry.folder) {
        (Some(Node::Dir { .. }), Some(cache)) => match parent.dir(name) {
            Ok(dir) => forget_touched(&dir, cache),
            Err(_) => {
                entry.folder = None;
                false
            }
        },
        (Some(Node::File { .. }), _) => {
            parent.meta(name).is_ok_and(|meta| Some(Fingerprint::of(&meta)) == entry.file)
        }
        (Some(Node::Symlink { mtime_ns, .. }), _) => {
            parent.meta(name).is_ok_and(|meta| meta.mtime_ns == *mtime_ns)
        }
        _ => false,
    }
}
