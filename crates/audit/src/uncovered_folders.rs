//! Looks for what the host may run in folders that no checkpoint covers, by the time of its change.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use runpen_files::{Dir, Kind};
use runpen_sandbox::HostGit;

use crate::autorun_paths::is_nested_autorun_path;
use crate::git_baseline::is_sample;
use crate::git_config::is_harmless;

/// Nearest first, so what is missed is deep in a huge tree.
const MAX_FOLDERS: usize = 20_000;

/// `folders` are in `root`. Gives paths in it.
pub fn changed_since(
    root: &Path,
    folders: Vec<PathBuf>,
    since_ns: i64,
    git: Option<&HostGit>,
) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), VecDeque::from(folders));
    let Ok(top) = Dir::open(root) else { return found };
    let is_new = |path: &PathBuf| {
        top.meta(path).is_ok_and(|it| it.kind != Kind::Dir && it.ctime_ns >= since_ns)
    };
    let may_run = |config: &PathBuf| {
        let is_file = top.meta(config).is_ok_and(|it| it.kind == Kind::File);
        let settings =
            git.filter(|_| is_file).and_then(|git| git.list(Some(&root.join(config)), false));
        settings
            .is_none_or(|all| all.into_iter().any(|[_, key, value]| !is_harmless(&key, &[value])))
    };
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = pending.pop_front() else { break };
        let entries = top
            .dir(&folder)
            .ok()
            .filter(|_| !folder.ends_with("node_modules"))
            .and_then(|_| std::fs::read_dir(root.join(&folder)).ok());
        for entry in entries.into_iter().flatten().flatten() {
            let path = folder.join(entry.file_name());
            if !entry.file_type().is_ok_and(|it| it.is_dir()) {
                found.extend(Some(path).filter(|it| is_nested_autorun_path(it) && is_new(it)));
            } else if !path.ends_with(".git") {
                pending.push_back(path);
            } else if path != Path::new(".git") {
                let hooks =
                    top.dir(path.join("hooks")).and_then(|it| it.names()).unwrap_or_default();
                found.extend(
                    hooks
                        .iter()
                        .map(|name| path.join("hooks").join(name))
                        .filter(|it| !is_sample(it) && is_new(it)),
                );
                found.extend(Some(path.join("config")).filter(|it| is_new(it) && may_run(it)));
            }
        }
    }
    found
}
