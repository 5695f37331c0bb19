//! The private copy: a restored checkpoint, with the paths that it left out supplied from today's
//! folder.
//!
//! Invariant: nothing done to the copy reaches today's folder, so the two share no hard link.

mod freshen;
mod incremental;
mod overlay;
mod todays_files;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use parking_lot::Mutex;
use runpen_files::{Dir, copy_tree, remove_tree};
use runpen_store::{Hash, Objects};

use self::incremental::{Donor, IncrementalRestore, forget_touched};
pub use self::overlay::Overlay;
pub use self::todays_files::TodaysFiles;
use crate::coverage::{is_build_output, is_dependency_folder};
use crate::key_filter::KeyFilter;
use crate::rules::Rules;
use crate::scanner::Scanner;
use crate::size_limit::SizeLimit;
use crate::stat_cache::{CLOCK_TICK, CachedFolder, now_ns};
use crate::tree::Reason;

/// A left-out path this small is copied even where overlays work. A folder above anything that comes
/// from an overlay cannot be renamed in one step, and `__pycache__` is everywhere.
const ALWAYS_COPIED: SizeLimit = SizeLimit { entries: 200, bytes: 16 << 20 };
/// A copy with fewer entries is written in well under a second, so it is not worth keeping.
const MIN_KEPT_ENTRIES: usize = 5000;

/// The folder in `scratch` that holds the copy.
const FILES: &str = "files";
/// The file in `scratch` with the stat cache of [`FILES`], from before anything else could write there.
const STAT_CACHE: &str = "written";

/// A path that the checkpoint left out.
struct LeftOutPath {
    path: PathBuf,
    reason: Reason,
    supply: Supply,
}

/// How a left-out path gets into the copy.
#[derive(Clone, Copy, PartialEq)]
enum Supply {
    Copied,
    /// It is large, so it waits until it is known whether an overlay works.
    Deferred,
    Missing,
}

/// Which of the paths that a checkpoint left out may come from today's folder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lending {
    All,
    /// Only what today's folder itself shows to be dependencies. A stranger's checkpoint may call any
    /// path left out.
    Dependencies,
    Nothing,
}

/// A checkpoint, written out for a replay or a fork to work in.
pub struct PrivateCopy {
    /// The folder that holds every covered file, and receives every write.
    pub files: PathBuf,
    /// The paths that the checkpoint left out, sorted.
    pub left_out: Vec<(PathBuf, Reason)>,
    /// The left-out paths that today's folder could not supply.
    pub missing: Vec<PathBuf>,
    /// Whether this copy can spare the next one much of its work, whatever is done to it meanwhile.
    pub is_worth_keeping: bool,
    scratch: PathBuf,
    today: PathBuf,
    large_paths: Vec<PathBuf>,
    cache: CachedFolder,
}

impl PrivateCopy {
    /// Restores `tree` below `scratch`, and copies in from `today` the small paths that the tree left
    /// out.
    ///
    /// `earlier` is where the `scratch` of a copy that [was worth keeping](Self::is_worth_keeping) is
    /// now. That copy is used up.
    pub fn new(
        objects: &Objects,
        tree: Hash,
        today: &Path,
        lending: Lending,
        scratch: &Path,
        earlier: Option<&Path>,
    ) -> io::Result<Self> {
        let files = scratch.join(FILES);
        fs_err::create_dir_all(&files)?;
        let into = Dir::open(&files)?;
        let today_dir = Dir::open(today).ok();
        let left_out = Mutex::new(Vec::new());
        let on_left_out = |path: &Path, reason| {
            let supply = match (&today_dir, lending) {
                (Some(today_dir), Lending::All) => copy_if_small(today_dir, &into, path),
                (Some(today_dir), Lending::Dependencies)
                    if is_dependency_folder(today_dir, path) =>
                {
                    copy_if_small(today_dir, &into, path)
                }
                _ => Supply::Missing,
            };
            left_out.lock().push(LeftOutPath { path: path.to_owned(), reason, supply });
        };
        let (donor_dir, donor_cache) = earlier.and_then(open_earlier_copy).unzip();
        let donor = donor_dir.as_ref().zip(donor_cache).map(|(dir, cache)| Donor { dir, cache });
        let restore = IncrementalRestore { objects, on_left_out: &on_left_out };
        let mut cache = restore.write_folder(tree, Path::new(""), &into, donor)?;

        let is_worth_keeping = cache.count_entries() >= MIN_KEPT_ENTRIES;
        if is_worth_keeping {
            settle_and_save(&mut cache, scratch)?;
        } else {
            cache.keep_settled(now_ns());
        }

        let mut left_out = left_out.into_inner();
        left_out.sort_by(|a, b| a.path.cmp(&b.path));
        let paths_with = |supply| {
            let entries = left_out.iter().filter(|entry| entry.supply == supply);
            entries.map(|entry| entry.path.clone()).collect()
        };
        Ok(Self {
            files,
            missing: paths_with(Supply::Missing),
            large_paths: paths_with(Supply::Deferred),
            left_out: left_out.into_iter().map(|entry| (entry.path, entry.reason)).collect(),
            is_worth_keeping,
            scratch: scratch.to_owned(),
            today: today.to_owned(),
            cache,
        })
    }

    /// Makes the files that are not as they are today newer than any build output that today's folder
    /// supplies, so that a build does not take that output for up to date. `tree` is the restored one.
    pub fn freshen(&mut self, objects: &Objects, tree: Hash) -> io::Result<()> {
        let Ok(today) = Dir::open(&self.today) else { return Ok(()) };
        freshen::freshen(objects, tree, &Dir::open(&self.files)?, &today)
    }

    /// Python knows a compiled file's source only by its size and its time in whole seconds.
    pub fn remove_compiled_python(&mut self) -> io::Result<()> {
        let files = Dir::open(&self.files)?;
        let is_compiled_python = |path: &PathBuf| path.ends_with("__pycache__");
        self.large_paths.retain(|path| !is_compiled_python(path));
        for (path, _) in &self.left_out {
            if is_compiled_python(path) && files.dir(path).is_ok() {
                remove_tree(&self.files.join(path))?;
            }
        }
        Ok(())
    }

    /// Whether today's folder supplies any build output, which may be of later sources than the copy's.
    pub fn has_todays_build_output(&self) -> bool {
        let Ok(today) = Dir::open(&self.today) else { return false };
        self.left_out
            .iter()
            .any(|(path, _)| !self.missing.contains(path) && is_build_output(&today, path))
    }

    /// A scanner of the copy, which need not read the files that were just written.
    pub fn into_scanner(self, rules: Rules, filter: KeyFilter) -> Scanner {
        Scanner::new(&self.files, rules.leaving_out(self.left_out), filter).with_cache(self.cache)
    }

    /// Supplies the large left-out paths. If `can_mount` accepts an overlay under the copy's files,
    /// that overlay is returned, for the caller to mount. Otherwise the paths are copied.
    pub fn supply_large_paths(
        &mut self,
        can_mount: impl FnOnce(&Path, &Overlay) -> bool,
    ) -> io::Result<Option<Overlay>> {
        if self.large_paths.is_empty() {
            return Ok(None);
        }
        let today_dir = Dir::open(&self.today)?;
        if let Ok(overlay) =
            Overlay::create(&self.scratch, &self.today, &today_dir, &self.large_paths)
            && can_mount(&self.files, &overlay)
        {
            return Ok(Some(overlay));
        }
        let into = Dir::open(&self.files)?;
        for path in &self.large_paths {
            match copy_tree(&today_dir, &into, path.as_os_str()) {
                Err(error) if error.kind() == io::ErrorKind::StorageFull => return Err(error),
                Err(_) => self.missing.push(path.clone()),
                Ok(()) => {}
            }
        }
        Ok(None)
    }
}

fn copy_if_small(today: &Dir, into: &Dir, path: &Path) -> Supply {
    if today.meta(path).is_err() {
        Supply::Missing
    } else if ALWAYS_COPIED.is_exceeded_by(today, path) {
        Supply::Deferred
    } else if copy_tree(today, into, path.as_os_str()).is_ok() {
        Supply::Copied
    } else {
        Supply::Missing
    }
}

/// Saves the cache for the next copy, and returns no sooner than one tick of the file clock. Without
/// that wait, the next copy could not trust the folders that were just moved.
fn settle_and_save(cache: &mut CachedFolder, scratch: &Path) -> io::Result<()> {
    let started = Instant::now();
    cache.keep_settled(now_ns() + CLOCK_TICK.as_nanos() as i64);
    let bytes = postcard::to_stdvec(cache).map_err(io::Error::other)?;
    fs_err::write(scratch.join(STAT_CACHE), bytes)?;
    std::thread::sleep(CLOCK_TICK.saturating_sub(started.elapsed()));
    Ok(())
}

/// Opens the files of an earlier copy. In the returned cache, only untouched folders have a tree.
fn open_earlier_copy(scratch: &Path) -> Option<(Dir, Box<CachedFolder>)> {
    let bytes = std::fs::read(scratch.join(STAT_CACHE)).ok()?;
    let mut cache = postcard::from_bytes(&bytes).ok()?;
    let files = Dir::open(scratch).ok()?.dir(FILES).ok()?;
    forget_touched(&files, &mut cache);
    Some((files, Box::new(cache)))
}
