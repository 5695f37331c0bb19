//! The private copy: a checkpoint restored, with what it left out lent from today's folder.
//!
//! Invariant: nothing done to the copy reaches today's folder, so nothing is lent by hard link.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use runpen_files::{Dir, copy_tree};
use runpen_store::{Hash, Objects};

use crate::restore::{Restore, forget_touched};
use crate::rules::exceeds;
use crate::seen::{Seen, TICK, now_ns};
use crate::{Reason, Rules, Scanner};

/// What is this small is copied even where overlays work: a folder above anything lent by
/// overlay cannot be renamed in one step, and `__pycache__` is everywhere.
const MAX_COPIED_ENTRIES: u64 = 200;
const MAX_COPIED_BYTES: u64 = 16 << 20;
/// A smaller copy is written in well under a second.
const MIN_KEPT_ENTRIES: usize = 5000;

const FILES: &str = "files";
/// What [`FILES`] held before anything else could write there.
const WRITTEN: &str = "written";

#[derive(Clone, Copy, PartialEq)]
enum Lent {
    Copied,
    Later,
    Missing,
}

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
    /// Whatever is done to it, it can spare the next copy much of its work.
    pub is_worth_keeping: bool,
    scratch: PathBuf,
    today: PathBuf,
    large: Vec<PathBuf>,
    seen: Seen,
}

impl PrivateCopy {
    /// Restores `tree` below `scratch`, and copies in the small paths that it left out. `earlier` is
    /// where the `scratch` of a copy that [was worth keeping](Self::is_worth_keeping) is now, and is used up.
    pub fn new(
        objects: &Objects,
        tree: Hash,
        today: &Path,
        scratch: &Path,
        earlier: Option<&Path>,
    ) -> io::Result<Self> {
        let files = scratch.join(FILES);
        fs_err::create_dir_all(&files)?;
        let (into, source, lent) =
            (Dir::open(&files)?, Dir::open(today).ok(), Mutex::new(Vec::new()));
        let on_left_out = |path: &Path, reason| {
            let how = match source.as_ref().filter(|source| source.meta(path).is_ok()) {
                Some(source)
                    if exceeds(source, path.as_os_str(), MAX_COPIED_ENTRIES, MAX_COPIED_BYTES) =>
                {
                    Lent::Later
                }
                Some(source) if copy_tree(source, &into, path.as_os_str()).is_ok() => Lent::Copied,
                _ => Lent::Missing,
            };
            lent.lock().unwrap_or_else(PoisonError::into_inner).push((
                path.to_owned(),
                reason,
                how,
            ));
        };
        let (from, untouched) = earlier.and_then(untouched_in).unzip();
        let restore = Restore { objects, on_left_out: &on_left_out };
        let mut seen = restore.folder(tree, Path::new(""), &into, from.as_ref().zip(untouched))?;
        let is_worth_keeping = seen.count() >= MIN_KEPT_ENTRIES;
        // Without a wait, the folders that were just moved could not be trusted the next time.
        let (written, wait) =
            (Instant::now(), if is_worth_keeping { TICK } else { Duration::ZERO });
        seen.keep_settled(now_ns() + wait.as_nanos() as i64);
        if is_worth_keeping {
            fs_err::write(
                scratch.join(WRITTEN),
                postcard::to_stdvec(&seen).map_err(io::Error::other)?,
            )?;
        }
        std::thread::sleep(wait.saturating_sub(written.elapsed()));
        let mut lent = lent.into_inner().unwrap_or_else(PoisonError::into_inner);
        lent.sort_by(|a, b| a.0.cmp(&b.0));
        let those =
            |wanted| lent.iter().filter(|it| it.2 == wanted).map(|it| it.0.clone()).collect();
        Ok(Self {
            files,
            missing: those(Lent::Missing),
            large: those(Lent::Later),
            left_out: lent.into_iter().map(|(path, reason, _)| (path, reason)).collect(),
            is_worth_keeping,
            scratch: scratch.to_owned(),
            today: today.to_owned(),
            seen,
        })
    }

    /// It need not read what was just written.
    pub fn into_scanner(self, rules: Rules) -> Scanner {
        Scanner::new(&self.files, rules.leaving_out(self.left_out)).knowing(self.seen)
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

fn untouched_in(earlier: &Path) -> Option<(Dir, Seen)> {
    let mut seen = postcard::from_bytes(&std::fs::read(earlier.join(WRITTEN)).ok()?).ok()?;
    let files = Dir::open(earlier).ok()?.dir(FILES).ok()?;
    forget_touched(&files, &mut seen);
    Some((files, seen))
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
