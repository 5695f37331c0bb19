//! A git folder's configs and hooks, as they were before the run.

use std::path::{Path, PathBuf};

use runpen_files::{Dir, OsText};
use runpen_snapshot::{Node, Tree};
use runpen_store::{Hash, Root, RootKind};
use runpen_timeline::Timeline;
use serde::{Deserialize, Serialize};

use crate::fingerprints::fingerprints;

const MAX_CONFIG_LEN: u64 = 4 << 20;
const MAX_FOLDERS: usize = 500;

/// One git folder before the run.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct GitBaseline {
    pub(crate) root: OsText,
    /// In the root.
    pub(crate) folder: OsText,
    /// By path in the root: its configs, its submodules' and its worktrees'.
    pub(crate) configs: Vec<(OsText, OsText)>,
    /// Their hooks, and the files that lead git to another folder.
    pub(crate) others: Vec<(OsText, Hash)>,
}

impl GitBaseline {
    /// The baseline of each writable root's own repository, in the roots' order.
    pub fn of_roots(roots: &[Root]) -> Vec<Self> {
        let writable = roots.iter().filter(|root| root.kind != RootKind::ReadOnly);
        writable.map(|root| Self::take(root.path.path(), git_folder_in(root))).collect()
    }

    pub(crate) fn take(root: &Path, folder: &Path) -> Self {
        let mut baseline = Self { root: root.into(), folder: folder.into(), ..Self::default() };
        let Ok(dir) = Dir::open(root) else { return baseline };
        let (mut pending, mut others) = (vec![folder.to_owned()], Vec::new());
        let below = |path: PathBuf| {
            dir.dir(&path)
                .and_then(|it| it.names())
                .unwrap_or_default()
                .into_iter()
                .map(move |name| path.join(name))
        };
        for _ in 0..MAX_FOLDERS {
            let Some(git) = pending.pop() else { break };
            if git != folder && dir.meta(git.join("HEAD")).is_err() {
                // A submodule's name may have several parts.
                pending.extend(below(git));
                continue;
            }
            for config in ["config", "config.worktree"].map(|it| git.join(it)) {
                match dir.read(&config, MAX_CONFIG_LEN) {
                    Ok(bytes) => baseline.configs.push((config.into(), OsText::from_bytes(bytes))),
                    Err(_) => others.push(config),
                }
            }
            let is_usual = dir.read(git.join("commondir"), 64).is_ok_and(|it| it == b"../..\n")
                && git != folder;
            others.extend(
                [git.join("hooks")].into_iter().chain((!is_usual).then(|| git.join("commondir"))),
            );
            pending.extend(["modules", "worktrees"].into_iter().flat_map(|it| below(git.join(it))));
        }
        let found =
            fingerprints(root, others.into_iter().filter(|_| dir.dir(folder).is_ok())).into_iter();
        baseline.others = found
            .filter(|(path, _)| !is_sample(path))
            .map(|(path, hash)| (path.into(), hash))
            .collect();
        baseline
    }

    /// The repositories inside the roots that the run changed, as its first checkpoint has them.
    pub(crate) fn of_nested_repositories(timeline: &Timeline) -> Vec<GitBaseline> {
        let (objects, mut all) = (&timeline.record.objects, Vec::new());
        let Some((first, last)) = timeline.checkpoints.first().zip(timeline.checkpoints.last())
        else {
            return all;
        };
        for (root, (&before, &after)) in
            timeline.launch.covered_roots().zip(first.trees.iter().zip(&last.trees))
        {
            let changed =
                runpen_snapshot::git::changed_folders(objects, [before, after]).unwrap_or_default();
            for (folder, _) in changed.into_iter().filter(|(it, _)| it != Path::new(".git")) {
                let then = |path: &OsText| Tree::find(objects, before, path.path()).ok().flatten();
                let content = |path: &OsText| match then(path)? {
                    Node::File { content, .. } => objects.get(content).ok().map(OsText::from_bytes),
                    _ => None,
                };
                let mut baseline = GitBaseline::take(root.path.path(), &folder);
                baseline.configs = baseline
                    .configs
                    .iter()
                    .filter_map(|(path, _)| Some((path.clone(), content(path)?)))
                    .collect();
                baseline.others.retain(|(path, _)| {
                    then(path).is_some()
                        && then(path) == Tree::find(objects, after, path.path()).ok().flatten()
                });
                all.push(baseline);
            }
        }
        all
    }

    /// What the user would not expect to find gone.
    pub(crate) fn losses(&self) -> Vec<String> {
        let (root, folder) = (self.root.path(), self.folder.path());
        let Ok(dir) = Dir::open(root) else { return Vec::new() };
        if !self.configs.is_empty() && dir.meta(folder.join("HEAD")).is_err() {
            return vec![format!(
                "the run deleted the repository `{}`; `runpen undo` brings back one that was recorded",
                root.join(folder).display()
            )];
        }
        let names = dir.dir(folder.join("worktrees")).and_then(|it| it.names()).unwrap_or_default();
        let links = names.iter().filter_map(|name| {
            dir.read(folder.join("worktrees").join(name).join("gitdir"), 4096).ok()
        });
        let trees = links.filter_map(|it| {
            Some(Path::new(str::from_utf8(&it).ok()?.trim()).parent()?.to_owned())
        });
        let lost = trees.filter(|it| it.parent() == Some("/tmp".as_ref()) && !it.exists());
        lost.map(|it| format!("the worktree `{}` is gone, as all in the box's /tmp is; its commits are kept, and `git worktree prune` frees its branch", it.display())).collect()
    }
}

pub fn is_sample(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "sample")
}

/// Where a root's git folder is, relative to the root.
pub fn git_folder_in(root: &Root) -> &'static Path {
    Path::new(if root.kind == RootKind::Git { "" } else { ".git" })
}
