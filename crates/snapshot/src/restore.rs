//! Writes a checkpoint out. Folders of an earlier copy that nothing has touched are moved, not written.

use std::io;
use std::path::Path;

use rayon::prelude::*;
use runpen_files::{Dir, Meta};
use runpen_store::{Hash, Objects};

use crate::seen::{Fingerprint, Seen, SeenEntry};
use crate::{Entry, Node, Reason, Tree};

/// Writes a checkpoint into a folder that has none of its files.
pub fn restore(objects: &Objects, root: Hash, into: &Dir) -> io::Result<()> {
    Restore { objects, on_left_out: &|_, _| {} }.folder(root, Path::new(""), into, None).map(drop)
}

pub struct Restore<'a> {
    pub objects: &'a Objects,
    /// Called before the folder above gets its recorded time and mode.
    pub on_left_out: &'a (dyn Fn(&Path, Reason) + Sync),
}

impl Restore<'_> {
    /// Gives what a walk would see there. `donor` is the same folder of an earlier copy, as
    /// [`forget_touched`] leaves it.
    pub fn folder(
        &self,
        tree: Hash,
        path: &Path,
        into: &Dir,
        donor: Option<(&Dir, Seen)>,
    ) -> io::Result<Seen> {
        let (from, mut earlier) = donor.unzip();
        let entries = Tree::read(self.objects, tree)?.0.into_iter().map(|entry| {
            let below = earlier.as_mut().and_then(|it| it.entry(&entry.name).folder.take());
            (entry, from.zip(below))
        });
        let write = |(entry, donor)| self.entry(entry, path, into, donor);
        let entries =
            Vec::from_iter(entries).into_par_iter().map(write).collect::<io::Result<_>>()?;
        Ok(Seen { tree: Some(tree), listed: None, entries })
    }

    fn entry(
        &self,
        Entry { name, node }: Entry,
        above: &Path,
        into: &Dir,
        donor: Option<(&Dir, Box<Seen>)>,
    ) -> io::Result<SeenEntry> {
        let (at, mut seen) = (name.path(), SeenEntry::default());
        match &node {
            Node::File { content, mode, mtime_ns, .. } => {
                let mut file = into.create(at, *mode)?;
                self.objects.copy_to(*content, &mut file)?;
                into.set_mtime(at, *mtime_ns)?;
                seen.file = Some(Fingerprint::of(&Meta::of(file)?));
            }
            Node::Symlink { target, mtime_ns } => {
                into.symlink(at, &target.0)?;
                into.set_mtime(at, *mtime_ns)?;
            }
            Node::Dir { tree, mode, mtime_ns } => {
                let (dir, mut below) = match donor {
                    Some((from, below))
                        if below.tree == Some(*tree) && from.move_into(&name.0, into).is_ok() =>
                    {
                        (into.dir(at)?, *below)
                    }
                    donor => {
                        let (dir, donor) = (
                            into.make_dir(at)?,
                            donor.and_then(|(from, below)| Some((from.dir(at).ok()?, *below))),
                        );
                        let (from, below) = donor.unzip();
                        let below =
                            self.folder(*tree, &above.join(at), &dir, from.as_ref().zip(below))?;
                        (dir, below)
                    }
                };
                dir.set_mode(*mode)?;
                into.set_mtime(at, *mtime_ns)?;
                below.listed = Some(Fingerprint::of(&Meta::of(dir)?));
                seen.folder = Some(below.into());
            }
            Node::LeftOut(reason) => (self.on_left_out)(&above.join(at), *reason),
        }
        Ok(SeenEntry { name, node: Some(node), ..seen })
    }
}

/// Leaves a tree only to folders in which all is still as it was written. Gives whether this is one.
pub fn forget_touched(dir: &Dir, seen: &mut Seen) -> bool {
    let is_untouched = |it: &mut SeenEntry| match (&it.node, &mut it.folder) {
        (Some(Node::Dir { .. }), Some(below)) => match dir.dir(&it.name.0) {
            Ok(dir) => forget_touched(&dir, below),
            Err(_) => it.folder.take().is_none(),
        },
        (Some(Node::File { .. }), _) => {
            dir.meta(&it.name.0).is_ok_and(|now| Some(Fingerprint::of(&now)) == it.file)
        }
        (Some(Node::Symlink { mtime_ns, .. }), _) => {
            dir.meta(&it.name.0).is_ok_and(|now| now.mtime_ns == *mtime_ns)
        }
        _ => false,
    };
    let is_whole = seen.entries.par_iter_mut().map(is_untouched).reduce(|| true, |a, b| a && b)
        && Meta::of(dir).is_ok_and(|now| Some(Fingerprint::of(&now)) == seen.listed);
    seen.tree.take_if(|_| !is_whole);
    is_whole
}
