//! What a run did to the branches of the project's repository.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::Path;

use runpen_checkpoint::Tree;
use runpen_checkpoint::git::{Commit, branch_tips};
use runpen_store::{Checkpoint, RootKind};

use crate::edit::Edit;
use crate::timeline::Timeline;

/// A git branch that a run left at another commit.
pub struct BranchMove {
    /// The branch's short name, or `HEAD` if that is detached.
    pub branch: String,
    /// The id of the commit at which the branch ended.
    pub tip: String,
    /// The run's new commits on the branch, the tip first. Those that git has packed are not among them.
    pub commits: Vec<Commit>,
}

impl Timeline {
    /// The branches that the run's own edits in `history` moved, or gave a commit.
    pub fn branch_moves(&self, history: &[Edit]) -> io::Result<Vec<BranchMove>> {
        let git_root = self.launch.covered_roots().position(|root| root.kind == RootKind::Git);
        let root = git_root.unwrap_or(0);
        let folder = Path::new(if git_root.is_some() { "" } else { ".git" });
        let edits = history.iter().filter(|edit| edit.root == root && edit.is_in_git_dir);
        let edits: Vec<_> = edits
            .filter_map(|edit| Some((edit.change.path.strip_prefix(folder).ok()?, edit)))
            .collect();
        let own_paths: HashSet<_> = edits
            .iter()
            .filter(|(_, edit)| !edit.cause.is_outside())
            .map(|(path, _)| *path)
            .collect();
        if own_paths.is_empty() {
            return Ok(Vec::new());
        }
        let before = self.tips_at(self.checkpoints.first(), root, folder)?;
        let mut moved = self.tips_at(self.checkpoints.last(), root, folder)?;
        moved.retain(|branch, tip| before.get(branch) != Some(tip));
        if moved.is_empty() {
            return Ok(Vec::new());
        }

        let new_files =
            edits.iter().copied().filter(|(_, edit)| edit.change.before.is_none()).collect();
        let mut moves = Vec::new();
        for (branch, tip) in moved {
            let commits = self.own_commits_from(&tip, &new_files);
            let has_written_ref = own_paths.contains(&*Path::new("refs/heads").join(&branch))
                || own_paths.contains(Path::new("reftable/tables.list"));
            // A new branch at a commit that was there before holds no work.
            let is_only_a_name =
                !before.contains_key(&branch) && before.values().any(|old| *old == tip);
            let is_packed = !new_files.contains_key(&*Commit::loose_path(&tip))
                && own_paths.contains(Path::new("packed-refs"));
            if !commits.is_empty() || (has_written_ref || is_packed) && !is_only_a_name {
                moves.push(BranchMove { branch, tip, commits });
            }
        }
        Ok(moves)
    }

    fn tips_at(
        &self,
        checkpoint: Option<&Checkpoint>,
        root: usize,
        folder: &Path,
    ) -> io::Result<BTreeMap<String, String>> {
        let objects = &self.record.objects;
        let Some(tree) = checkpoint.and_then(|checkpoint| checkpoint.trees.get(root)) else {
            return Ok(BTreeMap::new());
        };
        match Tree::folder(objects, *tree, folder)? {
            Some(git_folder) => branch_tips(objects, git_folder, self.launch.own_git_folder.path()),
            None => Ok(BTreeMap::new()),
        }
    }

    /// Walks back from `tip` through the commits among `new_files`, which are by their paths in the git folder.
    fn own_commits_from(&self, tip: &str, new_files: &HashMap<&Path, &Edit>) -> Vec<Commit> {
        let mut commits = Vec::new();
        let mut seen = HashSet::new();
        let mut pending = vec![tip.to_owned()];
        while let Some(id) = pending.pop() {
            if seen.insert(id.clone())
                && let Some(edit) = new_files.get(&*Commit::loose_path(&id))
                && let Some(node) = &edit.change.after
                && let Some(commit) = Commit::loose(&self.record.objects, id, node)
            {
                pending.extend(commit.parents.iter().cloned());
                commits.extend((!edit.cause.is_outside()).then_some(commit));
            }
        }
        commits
    }
}
