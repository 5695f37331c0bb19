//! What a checkpoint covers.
//!
//! Invariant: all that the rules read from the project is read for checkpoint 0. So an agent that
//! edits `.gitignore` or the index cannot move a file out of the record.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use runpen_files::{Dir, Kind, Meta};

use crate::{Reason, git};

const MAX_FILE_SIZE: u64 = 64 << 20;
/// Limits for an ignored folder, when it is first seen.
const MAX_FOLDER_SIZE: u64 = 256 << 20;
const MAX_FOLDER_ENTRIES: u64 = 20_000;

/// Never anyone's source.
const ALWAYS_GENERATED: &[&str] = &[
    "node_modules",
    "__pycache__",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
    ".nox",
    ".gradle",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".pnpm-store",
    ".terraform",
    ".dart_tool",
    ".zig-cache",
    ".stack-work",
    "bower_components",
];
/// Generated only if git ignores them.
const OFTEN_GENERATED: &[&str] = &[
    "target",
    "build",
    "_build",
    ".build",
    "dist",
    "dist-newstyle",
    "out",
    "obj",
    "vendor",
    "deps",
    "Pods",
    "coverage",
    ".cache",
    ".venv",
    "venv",
    "zig-out",
];
/// Files by which a folder declares itself a cache or a Python environment.
const MARKERS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];

/// The user's adjustments, in `.gitignore` syntax. `include` wins.
#[derive(Clone, Debug, Default)]
pub struct Patterns {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

pub fn check_pattern(pattern: &str) -> Result<(), String> {
    GitignoreBuilder::new(".").add_line(None, pattern).map(drop).map_err(|error| error.to_string())
}

/// As git does, this passes over a line that is no pattern.
fn matcher<'a>(lines: impl Iterator<Item = &'a str>) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    for line in lines {
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// One folder's `.gitignore`. Compiling is slow and seldom needed.
struct IgnoreFile {
    text: String,
    matcher: OnceLock<Gitignore>,
}

/// One repository's index. Parsing, too, is seldom needed.
struct IndexFile {
    bytes: Vec<u8>,
    paths: OnceLock<BTreeSet<Vec<u8>>>,
}

/// What the rules decide for one entry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Decision {
    Cover,
    /// Cover it and all below, whatever their names and sizes.
    CoverAll,
    /// A folder that is left out, but for what is tracked or included below it.
    CoverSome(Reason),
    Leave(Reason),
}

pub struct Rules {
    include: Gitignore,
    /// The fixed starts of the `include` patterns, to find them inside folders that are left out.
    include_starts: Vec<PathBuf>,
    exclude: Gitignore,
    /// Decided beforehand, as by the recording that this run replays.
    left_out: HashMap<PathBuf, Reason>,
    ignore_files: Mutex<HashMap<PathBuf, Arc<IgnoreFile>>>,
    indexes: Mutex<HashMap<PathBuf, Arc<IndexFile>>>,
    pub(crate) top: Decision,
}

impl Rules {
    pub fn new(patterns: &Patterns) -> Self {
        let fixed_start = |pattern: &String| {
            let parts = pattern.split('/').filter(|part| !part.is_empty());
            parts.take_while(|part| !part.contains(['*', '?', '['])).collect()
        };
        Self {
            include: matcher(patterns.include.iter().map(String::as_str)),
            include_starts: patterns.include.iter().map(fixed_start).collect(),
            exclude: matcher(patterns.exclude.iter().map(String::as_str)),
            left_out: HashMap::new(),
            ignore_files: Mutex::default(),
            indexes: Mutex::default(),
            top: Decision::Cover,
        }
    }

    /// Rules that leave nothing out, as for a git folder.
    pub fn everything() -> Self {
        Self { top: Decision::CoverAll, ..Self::new(&Patterns::default()) }
    }

    /// Leaves these paths out, whatever they hold.
    pub fn leaving_out(self, left_out: Vec<(PathBuf, Reason)>) -> Self {
        Self { left_out: left_out.into_iter().collect(), ..self }
    }

    /// Takes the index of a repository whose git folder is elsewhere.
    pub fn with_index(self, git_folder: &Path) -> Self {
        if let Ok(folder) = Dir::open(git_folder) {
            self.learn_index(Path::new(""), folder.read("index", git::MAX_INDEX_LEN));
        }
        self
    }

    /// Reads a folder's part of the rules. Called for checkpoint 0 only, before its entries.
    pub(crate) fn learn(&self, path: &Path, dir: &Dir, has: impl Fn(&str) -> bool) {
        let mut text = String::new();
        if has(".git") {
            self.learn_index(path, dir.read(".git/index", git::MAX_INDEX_LEN));
        }
        for (sign, file) in [(".git", ".git/info/exclude"), (".gitignore", ".gitignore")] {
            if let Some(bytes) = has(sign).then(|| dir.read(file, 1 << 20).ok()).flatten() {
                text.push_str(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'));
                text.push('\n');
            }
        }
        if !text.is_empty() {
            let file = Arc::new(IgnoreFile { text, matcher: OnceLock::new() });
            let mut files = self.ignore_files.lock().unwrap_or_else(PoisonError::into_inner);
            files.insert(path.to_owned(), file);
        }
    }

    fn learn_index(&self, path: &Path, bytes: io::Result<Vec<u8>>) {
        if let Ok(bytes) = bytes {
            let file = Arc::new(IndexFile { bytes, paths: OnceLock::new() });
            self.indexes
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(path.to_owned(), file);
        }
    }

    /// The decision for most entries, which needs no path.
    pub(crate) fn obvious(&self, above: Decision, name: &OsStr, meta: &Meta) -> Option<Decision> {
        let is_plain = meta.kind != Kind::Dir && meta.size <= MAX_FILE_SIZE && name != ".git";
        let has_no_rule =
            self.include.is_empty() && self.exclude.is_empty() && self.left_out.is_empty();
        (above == Decision::CoverAll || above == Decision::Cover && is_plain && has_no_rule)
            .then_some(above)
    }

    /// Decides for an entry of `parent` that no checkpoint of this run has covered. `may_hold`
    /// spares it looking for a name in a folder.
    pub(crate) fn decide(
        &self,
        parent: &Dir,
        above: Decision,
        path: &Path,
        meta: &Meta,
        may_hold: &dyn Fn(&str) -> bool,
    ) -> Decision {
        let name = path.file_name().unwrap_or_default();
        let is_dir = meta.kind == Kind::Dir;
        if above == Decision::CoverAll || self.include.matched(path, is_dir).is_ignore() {
            return Decision::CoverAll;
        }
        if let Some(reason) = self.left_out.get(path) {
            return Decision::Leave(*reason);
        }
        let reason = match above {
            Decision::CoverSome(reason) => Some(reason),
            _ if name == ".git" => return Decision::CoverAll,
            _ if self.exclude.matched(path, is_dir).is_ignore() => Some(Reason::Excluded),
            _ if is_dir => self.reason_for_folder(parent, path, name, may_hold),
            _ => (meta.size > MAX_FILE_SIZE).then_some(Reason::TooLarge),
        };
        let Some(reason) = reason else { return Decision::Cover };
        let wanted = self.is_tracked(path)
            || self.include_starts.iter().any(|start| start.starts_with(path));
        match (wanted, is_dir) {
            (false, _) => Decision::Leave(reason),
            (true, false) => Decision::Cover,
            (true, true) => Decision::CoverSome(reason),
        }
    }

    fn reason_for_folder(
        &self,
        parent: &Dir,
        path: &Path,
        name: &OsStr,
        may_hold: &dyn Fn(&str) -> bool,
    ) -> Option<Reason> {
        let named = |names: &[&str]| names.iter().any(|known| name == *known);
        let marked = || {
            MARKERS
                .iter()
                .any(|marker| may_hold(marker) && parent.meta(Path::new(name).join(marker)).is_ok())
        };
        if named(ALWAYS_GENERATED) || marked() {
            return Some(Reason::Dependencies);
        }
        if !self.is_ignored_folder(path) {
            return None;
        }
        if named(OFTEN_GENERATED) {
            return Some(Reason::Dependencies);
        }
        exceeds(parent, name, MAX_FOLDER_ENTRIES, MAX_FOLDER_SIZE).then_some(Reason::TooLarge)
    }

    fn is_ignored_folder(&self, path: &Path) -> bool {
        let verdicts = files_above(&self.ignore_files, path).into_iter().map(|(file, below)| {
            let matched =
                file.matcher.get_or_init(|| matcher(file.text.lines())).matched(below, true);
            (!matched.is_none()).then(|| matched.is_ignore())
        });
        verdicts.flatten().next().unwrap_or(false)
    }

    /// Whether git tracks this path, or one below it.
    fn is_tracked(&self, path: &Path) -> bool {
        files_above(&self.indexes, path).into_iter().any(|(index, below)| {
            let paths = index.paths.get_or_init(|| {
                git::index_entries(&index.bytes)
                    .unwrap_or_default()
                    .into_iter()
                    .map(|entry| entry.path)
                    .collect()
            });
            let below = below.as_os_str().as_bytes();
            let folder = [below, b"/"].concat();
            paths.contains(below)
                || paths
                    .range(folder.clone()..)
                    .next()
                    .is_some_and(|next| next.starts_with(&folder))
        })
    }
}

/// The files of the folders above `path`, nearest first, each with the rest of the path.
fn files_above<'a, T>(
    files: &Mutex<HashMap<PathBuf, Arc<T>>>,
    path: &'a Path,
) -> Vec<(Arc<T>, &'a Path)> {
    let files = files.lock().unwrap_or_else(PoisonError::into_inner);
    let above = path.ancestors().skip(1);
    above
        .filter_map(|folder| Some((files.get(folder)?.clone(), path.strip_prefix(folder).ok()?)))
        .collect()
}

/// Whether the entry `name` holds more than so many entries or bytes. Stops as soon as it knows.
pub(crate) fn exceeds(parent: &Dir, name: &OsStr, mut entries: u64, mut bytes: u64) -> bool {
    let mut pending = vec![PathBuf::from(name)];
    while let Some(path) = pending.pop() {
        let Ok(meta) = parent.meta(&path) else { continue };
        if entries == 0 || meta.size > bytes {
            return true;
        }
        (entries, bytes) = (entries - 1, bytes - meta.size);
        if meta.kind == Kind::Dir {
            let names = parent.dir(&path).and_then(|dir| dir.names()).unwrap_or_default();
            pending.extend(names.iter().map(|name| path.join(name)));
        }
    }
    false
}
