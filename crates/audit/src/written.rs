//! What a run wrote in one root: from its checkpoints, and from a search of all that those leave out.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Node, diff_all};
use runpen_files::Dir;
use runpen_git_trust::{is_dot_git, is_git_folder};
use runpen_store::{Hash, Objects};
use runpen_timeline::Timeline;

use crate::uncovered_folders::{Found, Search};

/// One root in the first and the last checkpoint of a run.
#[derive(Clone, Copy)]
pub struct RootTrees<'a> {
    pub objects: &'a Objects,
    pub first: Hash,
    pub last: Hash,
}

impl<'a> RootTrees<'a> {
    pub fn of(timeline: &'a Timeline, root: &Path) -> Option<Self> {
        let index = timeline.launch.covered_roots().position(|known| known.path.path() == root)?;
        Some(Self {
            objects: &timeline.record.objects,
            first: *timeline.checkpoints.first()?.trees.get(index)?,
            last: *timeline.checkpoints.last()?.trees.get(index)?,
        })
    }
}

/// Every path is relative to the root. The root's own `.git` is in none of the lists.
#[derive(Default)]
pub struct Written {
    /// The changed files and links outside `.git` folders. Of those that no checkpoint covers, only
    /// the ones that the search looks for.
    pub files: BTreeSet<PathBuf>,
    /// The git folders that may have changed.
    pub git_folders: BTreeSet<PathBuf>,
    /// The work trees of the nested repositories that hold one of `files`.
    pub work_trees: BTreeSet<PathBuf>,
    /// The changed folders into which nobody could look.
    pub unsearchable: BTreeSet<PathBuf>,
    /// The content of each `.git/config` that is gone, perhaps because its repository was moved.
    pub removed_configs: Vec<Hash>,
}

impl Written {
    /// `left_out` has the paths that the last checkpoint lacks. With `None`, or with no `trees`, the
    /// whole root is searched.
    pub fn find(
        search: &Search<'_>,
        trees: Option<RootTrees<'_>>,
        left_out: Option<Vec<PathBuf>>,
    ) -> Self {
        let mut written = Self::default();
        let changes = trees.and_then(|trees| diff_all(trees.objects, trees.first, trees.last).ok());
        let starts = left_out.filter(|_| changes.is_some()).unwrap_or_else(|| vec![PathBuf::new()]);
        let mut touched = starts.clone();
        for change in changes.into_iter().flatten() {
            if matches!(change.after, Some(Node::File { .. } | Node::Symlink { .. })) {
                written.files.insert(change.path.clone());
            }
            if let (Some(Node::File { content, .. }), None) = (&change.before, &change.after)
                && change.path.ends_with(".git/config")
            {
                written.removed_configs.push(*content);
                touched.push(change.path.clone());
            }
            touched.extend(change.after.map(|_| change.path));
        }
        for found in search.run(&starts) {
            match found {
                Found::File(path) => written.files.insert(path),
                Found::GitFolder(path) => written.git_folders.insert(path),
                Found::Unsearchable(path) => written.unsearchable.insert(path),
            };
        }
        written.files.retain(|path| !is_below_dot_git(path) && path != Path::new(".git"));
        if let Ok(dir) = Dir::open(search.root) {
            written.add_repositories_around(&dir, &touched);
        }
        written.git_folders.remove(Path::new(".git"));
        written
    }

    fn add_repositories_around(&mut self, dir: &Dir, touched: &[PathBuf]) {
        let has = |folder: &Path, name: &str| dir.meta(folder.join(name)).is_ok();
        // The walk of a `.git` folder finds the git folders inside it.
        for folder in folders_above(touched).filter(|folder| !is_below_dot_git(folder)) {
            if is_git_folder(folder, |name| has(folder, name)) {
                self.git_folders.insert(folder.to_owned());
            }
        }
        let nested = folders_above(&self.files).filter(|folder| *folder != Path::new(""));
        self.work_trees = nested.filter(|folder| has(folder, ".git")).map(Path::to_owned).collect();
    }
}

/// Each folder above one of `paths`, once.
fn folders_above<'a>(
    paths: impl IntoIterator<Item = &'a PathBuf>,
) -> impl Iterator<Item = &'a Path> {
    let all: HashSet<_> = paths.into_iter().flat_map(|path| path.ancestors().skip(1)).collect();
    all.into_iter()
}

fn is_below_dot_git(path: &Path) -> bool {
    path.iter().rev().skip(1).any(is_dot_git)
}
