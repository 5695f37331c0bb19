//! Looks for what the host may run in folders that no checkpoint covers, by each file's change time.

use std::collections::VecDeque;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, Kind};
use runpen_sandbox::HostGit;

use crate::autorun_paths::is_nested_autorun_path;
use crate::git_baseline::is_sample_hook;
use crate::git_config::is_harmless;
use crate::walk::entries_of;

/// The search is breadth-first, so what this limit hides is deep in a huge tree.
const MAX_FOLDERS: usize = 20_000;

/// The autorun files, git hooks and git configs below `folders` that have changed since `since_ns`.
/// All paths are relative to `root`.
pub fn changed_since(
    root: &Path,
    folders: Vec<PathBuf>,
    since_ns: i64,
    git: Option<&HostGit>,
) -> Vec<PathBuf> {
    let Ok(dir) = Dir::open(root) else { return Vec::new() };
    let search = Search { root, dir, since_ns, git };
    let mut changed = Vec::new();
    let mut pending = VecDeque::from(folders);
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = pending.pop_front() else { break };
        for entry in search.read_folder(&folder) {
            let path = folder.join(entry.file_name());
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if is_nested_autorun_path(&path) && search.has_changed(&path) {
                    changed.push(path);
                }
            } else if !path.ends_with(".git") {
                pending.push_back(path);
            } else if path != Path::new(".git") {
                // The root's own repository is left to its `GitBaseline`.
                changed.extend(search.changed_in_git_folder(&path));
            }
        }
    }
    changed
}

struct Search<'a> {
    root: &'a Path,
    /// The open `root`.
    dir: Dir,
    since_ns: i64,
    git: Option<&'a HostGit>,
}

impl Search<'_> {
    /// Lists by `read_dir`, which tells each entry's type with no further call. `read_dir` follows
    /// links, so the folder is first opened in a way that does not.
    fn read_folder(&self, folder: &Path) -> impl Iterator<Item = DirEntry> {
        let is_searched = self.dir.dir(folder).is_ok() && !folder.ends_with("node_modules");
        let entries =
            if is_searched { std::fs::read_dir(self.root.join(folder)).ok() } else { None };
        entries.into_iter().flatten().flatten()
    }

    fn has_changed(&self, path: &Path) -> bool {
        self.dir
            .meta(path)
            .is_ok_and(|meta| meta.kind != Kind::Dir && meta.ctime_ns >= self.since_ns)
    }

    fn changed_in_git_folder(&self, git_folder: &Path) -> Vec<PathBuf> {
        let mut changed = entries_of(&self.dir, &git_folder.join("hooks"));
        changed.retain(|hook| !is_sample_hook(hook) && self.has_changed(hook));
        let config = git_folder.join("config");
        if self.has_changed(&config) && !self.is_harmless_config(&config) {
            changed.push(config);
        }
        changed
    }

    /// A config that git cannot list does not count as harmless.
    fn is_harmless_config(&self, config: &Path) -> bool {
        if self.dir.meta(config).is_ok_and(|meta| meta.kind == Kind::File)
            && let Some(git) = self.git
            && let Some(settings) = git.list(Some(&self.root.join(config)), false)
        {
            return settings.into_iter().all(|[_, key, value]| is_harmless(&key, &[value]));
        }
        false
    }
}
