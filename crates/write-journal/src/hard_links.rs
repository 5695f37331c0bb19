//! Keeps a write from reaching a file's names outside the writable roots, such as in uv's or pnpm's cache.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use runpen_checkpoint::MAX_DEPTH;
use runpen_files::{Dir, Kind};
use rustix::fs::{AtFlags, linkat};

use crate::write::Location;

/// The copy is made under this name, and then renamed.
const DRAFT: &str = ".runpen-own-copy";

/// The names that files with several have inside the roots.
#[derive(Default)]
pub struct HardLinks {
    /// By inode. It is filled when it is first needed, and may have names that are out of date.
    names: Option<HashMap<u64, BTreeSet<Location>>>,
}

impl HardLinks {
    /// Notes that the file with this inode has, or is about to get, the name `location`.
    pub fn note(&mut self, inode: u64, location: &Location) {
        if let Some(names) = &mut self.names {
            names.entry(inode).or_default().insert(location.clone());
        }
    }

    /// All names inside the roots of the file at `location`, that one included.
    pub fn names_of(&mut self, roots: &[Dir], location: &Location, inode: u64) -> Vec<Location> {
        let names = self.names.get_or_insert_with(|| search(roots)).entry(inode).or_default();
        names.insert(location.clone());
        let is_still = |name: &Location| {
            roots[name.root].meta(&name.path).is_ok_and(|meta| meta.inode == inode)
        };
        names.retain(is_still);
        names.iter().cloned().collect()
    }

    /// If the file has more names than these, gives these one copy to share.
    pub fn detach(&mut self, roots: &[Dir], names: &[Location]) -> io::Result<()> {
        let Some((first, others)) = names.split_first() else { return Ok(()) };
        let (mut file, meta) = roots[first.root].file(&first.path)?;
        let stat = file.metadata()?;
        if stat.nlink() <= names.len() as u64 {
            return Ok(());
        }
        let (folder, name) = folder_and_name(roots, first)?;
        let _ = folder.remove_file(DRAFT);
        let copied = folder.create(DRAFT, meta.mode).and_then(|mut copy| {
            io::copy(&mut file, &mut copy)?;
            copy.set_modified(stat.modified()?)?;
            folder.rename(DRAFT.as_ref(), name.as_ref())?;
            Ok(copy.metadata()?.ino())
        });
        let inode = copied.inspect_err(|_| drop(folder.remove_file(DRAFT)))?;
        for other in others {
            let (other_folder, other_name) = folder_and_name(roots, other)?;
            linkat(&folder, name, &other_folder, DRAFT, AtFlags::empty())?;
            other_folder.rename(DRAFT.as_ref(), other_name.as_ref())?;
        }
        for name in names {
            self.note(inode, name);
        }
        Ok(())
    }
}

pub fn folder_and_name<'a>(roots: &[Dir], location: &'a Location) -> io::Result<(Dir, &'a Path)> {
    let folder = roots[location.root].dir(location.path.parent().unwrap_or(Path::new("")))?;
    Ok((folder, location.path.file_name().unwrap_or_default().as_ref()))
}

fn search(roots: &[Dir]) -> HashMap<u64, BTreeSet<Location>> {
    let mut names: HashMap<_, BTreeSet<_>> = HashMap::new();
    for (root, top) in roots.iter().enumerate() {
        visit_below(top, Path::new(""), &mut |folder, path, kind| {
            if kind == Kind::File
                && let Ok(meta) = folder.meta(path.file_name().unwrap_or_default())
                && meta.has_hard_links
            {
                names.entry(meta.inode).or_default().insert(Location { root, path });
            }
        });
    }
    names
}

/// Calls `visit` for each entry at any depth in `folder`, with the open folder that holds it and with
/// its path, which starts with `path`.
pub fn visit_below(folder: &Dir, path: &Path, visit: &mut dyn FnMut(&Dir, PathBuf, Kind)) {
    for (name, kind) in folder.entries().unwrap_or_default() {
        let below = path.join(&name);
        if kind == Kind::Dir
            && below.iter().count() <= MAX_DEPTH
            && let Ok(subfolder) = folder.dir(&name)
        {
            visit_below(&subfolder, &below, visit);
        }
        visit(folder, below, kind);
    }
}
