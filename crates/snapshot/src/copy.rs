//! The private copy: a checkpoint restored, with what it left out lent from today's folder.
//!
//! Invariant: nothing done to the copy reaches today's folder, so nothing is lent by hard link.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, copy_tree};
use runpen_store::{Hash, Objects};

use crate::rules::exceeds;
use crate::{Reason, left_out, restore};

/// What is this small is copied even where overlays work: a folder above anything lent by
/// overlay cannot be renamed in one step, and `__pycache__` is everywhere.
const MAX_COPIED_ENTRIES: u64 = 200;
const MAX_COPIED_BYTES: u64 = 16 << 20;

/// The layers that go under [`PrivateCopy::files`], lowest first, and the overlay's work folder.
#[derive(Clone, Debug)]
pub struct Overlay {
    pub lower: [PathBuf; 2],
    pub work: PathBuf,
}

pub struct PrivateCopy {
    /// Holds every covered file, and receives every write.
    pub files: PathBuf,
    /// What the checkpoint left out.
    pub left_out: Vec<(PathBuf, Reason)>,
    /// Those of them that could not be lent.
    pub missing: Vec<PathBuf>,
    scratch: PathBuf,
    today: PathBuf,
    large: Vec<PathBuf>,
}

impl PrivateCopy {
    /// Restores `tree` below `scratch`, and copies in the small paths that it left out.
    pub fn new(objects: &Objects, tree: Hash, today: &Path, scratch: &Path) -> io::Result<Self> {
        let files = scratch.join("files");
        fs_err::create_dir_all(&files)?;
        let into = Dir::open(&files)?;
        let left_out = left_out(objects, tree)?;
        let (mut missing, mut large) = (Vec::new(), Vec::new());
        let source = Dir::open(today).ok();
        for (path, _) in &left_out {
            match source.as_ref().filter(|source| source.meta(path).is_ok()) {
                Some(source)
                    if exceeds(source, path.as_os_str(), MAX_COPIED_ENTRIES, MAX_COPIED_BYTES) =>
                {
                    large.push(path.clone());
                }
                Some(source) if copy_tree(source, &into, path.as_os_str()).is_ok() => {}
                _ => missing.push(path.clone()),
            }
        }
        // Last, so that folders end up with their recorded times and modes.
        restore(objects, tree, &into)?;
        Ok(Self {
            files,
            left_out,
            missing,
            scratch: scratch.to_owned(),
            today: today.to_owned(),
            large,
        })
    }

    /// Lends the large paths: by one overlay if `works` accepts it, else by copying them.
    pub fn lend(
        &mut self,
        works: impl FnOnce(&Path, &Overlay) -> bool,
    ) -> io::Result<Option<Overlay>> {
        if self.large.is_empty() {
            return Ok(None);
        }
        let source = Dir::open(&self.today)?;
        if let Ok(overlay) = self.overlay(&source)
            && works(&self.files, &overlay)
        {
            return Ok(Some(overlay));
        }
        let into = Dir::open(&self.files)?;
        for path in &self.large {
            match copy_tree(&source, &into, path.as_os_str()) {
                Err(error) if error.kind() == io::ErrorKind::StorageFull => return Err(error),
                Err(_) => self.missing.push(path.clone()),
                Ok(()) => {}
            }
        }
        Ok(None)
    }

    /// Today's folder is the lowest layer. Over it goes a mask with a whiteout for each name that
    /// is not lent. One overlay for the whole folder lets `rm -rf node_modules` work, which a
    /// mount for each lent folder would not.
    fn overlay(&self, source: &Dir) -> io::Result<Overlay> {
        let scratch = Dir::open(&self.scratch)?;
        let mask = scratch.make_dir("mask")?;
        scratch.make_dir("work")?;
        let shown: BTreeSet<&Path> = self.large.iter().flat_map(|path| path.ancestors()).collect();
        for folder in shown.iter().filter(|path| !self.large.iter().any(|lent| lent == *path)) {
            let layer = mask.make_dir(folder)?;
            for name in source.dir(folder)?.names()? {
                if !shown.contains(folder.join(&name).as_path()) {
                    white_out(&layer, &name)?;
                }
            }
        }
        Ok(Overlay {
            lower: [self.today.clone(), self.scratch.join("mask")],
            work: self.scratch.join("work"),
        })
    }
}

#[cfg(target_os = "linux")]
fn white_out(layer: &Dir, name: &std::ffi::OsStr) -> io::Result<()> {
    use rustix::fs::{FileType, Mode, mknodat};
    Ok(mknodat(layer, name, FileType::CharacterDevice, Mode::empty(), 0)?)
}

/// So what is lent is copied.
#[cfg(not(target_os = "linux"))]
fn white_out(_: &Dir, _: &std::ffi::OsStr) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
