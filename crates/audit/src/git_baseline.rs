//! A git folder's configs and hooks, as they were before the run.

use std::path::{Path, PathBuf};

use runpen_checkpoint::git::changed_folders;
use runpen_checkpoint::{Node, Tree};
use runpen_files::{Dir, OsText};
use runpen_store::{Hash, Objects, Root, RootKind};
use runpen_timeline::Timeline;
use serde::{Deserialize, Serialize};

use crate::fingerprints::fingerprints;
use crate::walk::entries_of;

const MAX_CONFIG_LEN: u64 = 4 << 20;
const MAX_FOLDERS: usize = 500;
/// What git itself writes into the `commondir` of a worktree's record.
const USUAL_COMMONDIR: &[u8] = b"../..\n";

/// One git folder before the run, with the folders of its submodules and worktrees. Every path but
/// `root` is relative to `root`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct GitBaseline {
    pub(crate) root: OsText,
    pub(crate) folder: OsText,
    /// The path and the content of each config.
    pub(crate) configs: Vec<(OsText, OsText)>,
    /// The hooks, the files that lead git to another folder, and the configs that cannot be read.
    #[serde(rename = "others")]
    pub(crate) fingerprints: Vec<(OsText, Hash)>,
}

impl GitBaseline {
    /// The baseline of each writable root's own repository, in the roots' order.
    pub fn of_roots(roots: &[Root]) -> Vec<Self> {
        let writable = roots.iter().filter(|root| root.kind != RootKind::ReadOnly);
        writable.map(|root| Self::take(root.path.path(), git_folder_in(root))).collect()
    }

    /// Reads the git folder as it is now.
    pub(crate) fn take(root: &Path, folder: &Path) -> Self {
        let mut baseline = Self { root: root.into(), folder: folder.into(), ..Self::default() };
        let Ok(dir) = Dir::open(root) else { return baseline };
        let mut to_fingerprint = Vec::new();
        for git_folder in with_inner_git_folders(&dir, folder) {
            for config in ["config", "config.worktree"].map(|name| git_folder.join(name)) {
                match dir.read(&config, MAX_CONFIG_LEN) {
                    Ok(bytes) => baseline.configs.push((config.into(), OsText::from_bytes(bytes))),
                    Err(_) => to_fingerprint.push(config),
                }
            }
            to_fingerprint.push(git_folder.join("hooks"));
            let commondir = git_folder.join("commondir");
            let is_usual = git_folder != folder
                && dir.read(&commondir, 64).is_ok_and(|bytes| bytes == USUAL_COMMONDIR);
            if !is_usual {
                to_fingerprint.push(commondir);
            }
        }
        if dir.dir(folder).is_ok() {
            baseline.fingerprints = fingerprints(root, to_fingerprint)
                .into_iter()
                .filter(|(path, _)| !is_sample_hook(path))
                .map(|(path, hash)| (path.into(), hash))
                .collect();
        }
        baseline
    }

    /// The baselines of the repositories inside the roots that the run changed. They are worked out
    /// afterwards, from the run's first and last checkpoints.
    pub(crate) fn of_nested_repositories(timeline: &Timeline) -> Vec<Self> {
        let objects = &timeline.record.objects;
        let (Some(first), Some(last)) = (timeline.checkpoints.first(), timeline.checkpoints.last())
        else {
            return Vec::new();
        };
        let mut baselines = Vec::new();
        let trees = first.trees.iter().zip(&last.trees);
        for (root, (&before, &after)) in timeline.launch.covered_roots().zip(trees) {
            for (folder, _) in changed_folders(objects, [before, after]).unwrap_or_default() {
                if folder != Path::new(".git") {
                    let now = Self::take(root.path.path(), &folder);
                    baselines.push(now.rewound(objects, before, after));
                }
            }
        }
        baselines
    }

    /// Turns a baseline taken after the run into one from before the run. `before` and `after` are
    /// the root's trees in the first and the last checkpoint.
    fn rewound(mut self, objects: &Objects, before: Hash, after: Hash) -> Self {
        let find = |tree, path: &OsText| Tree::find(objects, tree, path.path()).ok().flatten();
        let as_before = |(path, _): (OsText, OsText)| {
            let Node::File { content, .. } = find(before, &path)? else { return None };
            Some((path, OsText::from_bytes(objects.get(content).ok()?)))
        };
        self.configs = self.configs.into_iter().filter_map(as_before).collect();
        self.fingerprints.retain(|(path, _)| {
            let node_before = find(before, path);
            node_before.is_some() && node_before == find(after, path)
        });
        self
    }

    /// The content of the config at `path`, which is empty if there was no such config.
    pub(crate) fn config(&self, path: &OsText) -> &[u8] {
        let config = self.configs.iter().find(|(known, _)| known == path);
        config.map_or(&[], |(_, content)| content.bytes())
    }
}

/// `top`, and the git folders of its submodules and worktrees at any depth.
fn with_inner_git_folders(dir: &Dir, top: &Path) -> Vec<PathBuf> {
    let mut git_folders = Vec::new();
    let mut pending = vec![top.to_owned()];
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = pending.pop() else { break };
        if folder != top && dir.meta(folder.join("HEAD")).is_err() {
            // A submodule's name may have several parts.
            pending.extend(entries_of(dir, &folder));
            continue;
        }
        pending.extend(entries_of(dir, &folder.join("modules")));
        pending.extend(entries_of(dir, &folder.join("worktrees")));
        git_folders.push(folder);
    }
    git_folders
}

/// Whether this is one of the examples that `git init` writes, which git never runs.
pub fn is_sample_hook(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "sample")
}

/// Where a root's git folder is, relative to the root.
pub fn git_folder_in(root: &Root) -> &'static Path {
    Path::new(if root.kind == RootKind::Git { "" } else { ".git" })
}
