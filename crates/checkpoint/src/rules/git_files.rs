//! What git ignores and tracks in a project, from the files that were there at checkpoint 0.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::Mutex;
use runpen_files::{Dir, Kind};

use crate::git::{MAX_INDEX_LEN, staged_entries};

const MAX_IGNORE_FILE_LEN: u64 = 1 << 20;

/// Files by the relative path of the folder that they apply to.
type ByFolder<T> = Mutex<HashMap<PathBuf, Arc<T>>>;

/// The ignore files and indexes of every repository in a root.
#[derive(Default)]
pub struct GitFiles {
    ignore_files: ByFolder<IgnoreFile>,
    indexes: ByFolder<IndexFile>,
}

/// One folder's ignore patterns. They are compiled on first use, which is slow and seldom needed.
struct IgnoreFile {
    text: String,
    matcher: OnceLock<Gitignore>,
}

/// One repository's index. It is parsed on first use, which is seldom needed.
struct IndexFile {
    bytes: Vec<u8>,
    /// The files beside the index that a split index may refer to, by their names.
    shared: HashMap<OsString, Vec<u8>>,
    paths: OnceLock<BTreeSet<Vec<u8>>>,
}

/// Compiles patterns in `.gitignore` syntax. As git does, it skips a line that is no pattern.
pub fn compile_patterns<'a>(lines: impl Iterator<Item = &'a str>) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    for line in lines {
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

impl GitFiles {
    /// Reads the index and the ignore files of the folder at `path`, which is open as `dir`.
    /// `contains` tells whether that folder has an entry of some name.
    pub fn read_folder(&self, path: &Path, dir: &Dir, contains: impl Fn(&str) -> bool) {
        if contains(".git") {
            self.read_index(path, dir, ".git/index");
        }
        let mut text = String::new();
        for (entry, file) in [(".git", ".git/info/exclude"), (".gitignore", ".gitignore")] {
            if contains(entry)
                && let Ok(bytes) = dir.read(file, MAX_IGNORE_FILE_LEN)
            {
                text.push_str(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'));
                text.push('\n');
            }
        }
        if !text.is_empty() {
            let file = Arc::new(IgnoreFile { text, matcher: OnceLock::new() });
            self.ignore_files.lock().insert(path.to_owned(), file);
        }
    }

    /// Reads `file` below `dir` as the index of the working tree at `work_tree`.
    pub fn read_index(&self, work_tree: &Path, dir: &Dir, file: &str) {
        if let Ok(bytes) = dir.read(file, MAX_INDEX_LEN) {
            let mut shared = HashMap::new();
            if let Ok(folder) = dir.dir(Path::new(file).with_file_name("")) {
                for name in folder.names().unwrap_or_default() {
                    if name.as_bytes().starts_with(b"sharedindex.")
                        && let Ok(bytes) = folder.read(&name, MAX_INDEX_LEN)
                    {
                        shared.insert(name, bytes);
                    }
                }
            }
            let index = Arc::new(IndexFile { bytes, shared, paths: OnceLock::new() });
            self.indexes.lock().insert(work_tree.to_owned(), index);
        }
    }

    pub fn is_ignored_folder(&self, path: &Path) -> bool {
        self.is_ignored(path, Kind::Dir)
    }

    /// Whether git ignores this entry. The nearest ignore file with a matching pattern decides.
    pub fn is_ignored(&self, path: &Path, kind: Kind) -> bool {
        for (file, relative) in files_above(&self.ignore_files, path) {
            let matcher = file.matcher.get_or_init(|| compile_patterns(file.text.lines()));
            let matched = matcher.matched(relative, kind == Kind::Dir);
            if !matched.is_none() {
                return matched.is_ignore();
            }
        }
        false
    }

    /// Whether git tracks this path, or one below it.
    pub fn is_tracked(&self, path: &Path) -> bool {
        files_above(&self.indexes, path).into_iter().any(|(index, relative)| index.tracks(relative))
    }
}

impl IndexFile {
    fn tracks(&self, path: &Path) -> bool {
        let tracked = self.paths.get_or_init(|| {
            let read_shared = |name: &str| self.shared.get(OsStr::new(name)).cloned();
            let entries = staged_entries(&self.bytes, read_shared).unwrap_or_default();
            entries.into_iter().map(|entry| entry.path).collect()
        });
        let path = path.as_os_str().as_bytes();
        let prefix = [path, b"/"].concat();
        tracked.contains(path)
            || tracked.range(prefix.clone()..).next().is_some_and(|next| next.starts_with(&prefix))
    }
}

/// The files of the folders above `path`, nearest first, each with the rest of the path.
fn files_above<'a, T>(files: &ByFolder<T>, path: &'a Path) -> Vec<(Arc<T>, &'a Path)> {
    let files = files.lock();
    path.ancestors()
        .skip(1)
        .filter_map(|folder| Some((files.get(folder)?.clone(), path.strip_prefix(folder).ok()?)))
        .collect()
}
