//! Looks for what the host may run in folders that no checkpoint covers, by each file's change time.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use runpen_checkpoint::MAX_DEPTH;
use runpen_files::{Dir, Kind};
use runpen_git_trust::{is_dot_git, is_git_folder};

use crate::autorun_paths::AutorunPaths;

/// Something that the search has come upon. Each path is relative to the root.
pub enum Found {
    /// An autorun file or a `.git` file, which has changed.
    File(PathBuf),
    /// A git folder, which may not have changed.
    GitFolder(PathBuf),
    /// A changed folder that cannot be listed, or that lies too deep.
    Unsearchable(PathBuf),
}

pub struct Search<'a> {
    pub root: &'a Path,
    pub since_ns: i64,
    pub autorun_paths: &'a AutorunPaths,
}

/// Which files count in the folder that is being searched.
#[derive(Clone, Copy, PartialEq)]
enum Interest {
    /// The folder is an autorun path, or lies in one.
    AllFiles,
    AutorunPaths,
    /// Packages ship their editors' settings, and nobody opens an editor in `node_modules`.
    UserPatterns,
}

fn holds_packages(name: &OsStr) -> bool {
    name == "node_modules" || name == "site-packages"
}

impl Search<'_> {
    /// Searches these files and folders. The empty path is the whole root.
    pub fn run(&self, starts: &[PathBuf]) -> Vec<Found> {
        let Ok(top) = Dir::open(self.root) else {
            return Vec::from_iter(self.unsearchable(Path::new("")));
        };
        let search_from = |start: &PathBuf| {
            let Some(parent) = start.parent() else {
                return self.search_folder(&top, start, Interest::AutorunPaths);
            };
            let (Ok(dir), Ok(meta)) = (top.dir(parent), top.meta(start)) else { return Vec::new() };
            let interest = if self.autorun_paths.covers(parent, false) {
                Interest::AllFiles
            } else if parent.iter().any(holds_packages) {
                Interest::UserPatterns
            } else {
                Interest::AutorunPaths
            };
            self.search_entry(&dir, start.clone(), meta.kind, interest)
        };
        starts.par_iter().flat_map_iter(search_from).collect()
    }

    /// `parent` is the open folder that holds `path`.
    fn search_entry(
        &self,
        parent: &Dir,
        path: PathBuf,
        kind: Kind,
        interest: Interest,
    ) -> Vec<Found> {
        let name = path.file_name().unwrap_or_default();
        let counts = interest == Interest::AllFiles
            || self.autorun_paths.is_watched(&path, kind == Kind::Dir)
            || interest == Interest::AutorunPaths
                && self.autorun_paths.is_nested(&path, kind == Kind::Symlink);
        if kind != Kind::Dir {
            let is_found = (counts || is_dot_git(name))
                && parent.meta(name).is_ok_and(|meta| meta.ctime_ns >= self.since_ns);
            return if is_found { vec![Found::File(path)] } else { Vec::new() };
        }
        if is_dot_git(name) {
            return vec![Found::GitFolder(path)];
        }
        let interest = match interest {
            _ if holds_packages(name) && !self.autorun_paths.is_watched(&path, true) => {
                Interest::UserPatterns
            }
            _ if counts => Interest::AllFiles,
            same => same,
        };
        match parent.dir(name) {
            Ok(dir) if path.iter().count() <= 2 * MAX_DEPTH => {
                self.search_folder(&dir, &path, interest)
            }
            _ => Vec::from_iter(self.unsearchable(&path)),
        }
    }

    fn search_folder(&self, dir: &Dir, path: &Path, interest: Interest) -> Vec<Found> {
        let Ok(entries) = dir.entries() else { return Vec::from_iter(self.unsearchable(path)) };
        let has = |wanted: &str| entries.iter().any(|(name, _)| name.eq_ignore_ascii_case(wanted));
        let git_folder = is_git_folder(path, has).then(|| Found::GitFolder(path.to_owned()));
        let mut found: Vec<_> = entries
            .par_iter()
            .flat_map_iter(|(name, kind)| self.search_entry(dir, path.join(name), *kind, interest))
            .collect();
        found.extend(git_folder);
        found
    }

    /// A folder of another user's, such as a database's, is none of the box's doing.
    fn unsearchable(&self, path: &Path) -> Option<Found> {
        let meta = self.root.join(path).symlink_metadata().ok()?;
        let ctime_ns = meta.ctime().saturating_mul(1_000_000_000).saturating_add(meta.ctime_nsec());
        let is_by_box =
            ctime_ns >= self.since_ns && meta.uid() == rustix::process::getuid().as_raw();
        is_by_box.then(|| Found::Unsearchable(path.to_owned()))
    }
}
