//! What each step did to the files.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Change, Reason, is_same};
use runpen_store::{Checkpoint, Moment, Root, RootKind};

use crate::edit::{ChangeKind, Edit, FileChange};
use crate::timeline::Timeline;

impl Timeline {
    /// The files as step `step` left them.
    pub fn state_after(&self, step: u32) -> Option<&Checkpoint> {
        let next_step = Moment::Step(step.saturating_add(1));
        let next = self.checkpoints.iter().find(|checkpoint| checkpoint.moment == next_step);
        next.or(self.checkpoints.last())
    }

    /// The net effect of each step on files and links. Only the first call reads the checkpoints.
    pub fn changes(&self) -> io::Result<Vec<FileChange>> {
        if let Some(changes) = self.cached_changes.get() {
            return Ok(changes.clone());
        }
        let changes = self.changes_in(&self.history()?);
        Ok(self.cached_changes.get_or_init(|| changes).clone())
    }

    /// Like [`Timeline::changes`], for a history that is at hand. Within a step, the run's own
    /// changes come before those from outside.
    pub fn changes_in(&self, history: &[Edit]) -> Vec<FileChange> {
        let mut changes = Vec::new();
        for edits in history.chunk_by(|a, b| a.step == b.step) {
            let step = edits[0].step;
            for is_outside in [false, true] {
                let edits = edits.iter().filter(|edit| edit.cause.is_outside() == is_outside);
                for change in self.net_changes(edits) {
                    if let Some(kind) = ChangeKind::of(&change) {
                        changes.push(FileChange { step, path: change.path, kind, is_outside });
                    }
                }
            }
        }
        changes
    }

    /// The change from each path's first state in `edits` to its last, under its
    /// [shown path](Self::shown_path). Git's own files are left out.
    pub fn net_changes<'a>(&self, edits: impl Iterator<Item = &'a Edit>) -> Vec<Change> {
        let mut by_path = BTreeMap::new();
        for edit in edits.filter(|edit| !edit.is_in_git_dir) {
            let net = by_path
                .entry((edit.root, &edit.change.path))
                .or_insert_with(|| Change { path: self.path_of(edit), ..edit.change.clone() });
            net.after = edit.change.after.clone();
        }
        by_path.into_values().filter(|net| !is_same(&net.before, &net.after)).collect()
    }

    /// The [shown path](Self::shown_path) of an edit.
    pub fn path_of(&self, edit: &Edit) -> PathBuf {
        let root = self.launch.covered_roots().nth(edit.root);
        root.map(|root| Self::shown_path(root, &edit.change.path)).unwrap_or_default()
    }

    /// The paths that the first or the last checkpoint does not cover.
    pub fn left_out(&self) -> io::Result<Vec<(PathBuf, Reason)>> {
        let first_and_last = self.checkpoints.first().into_iter().chain(self.checkpoints.last());
        let mut ends: Vec<_> = first_and_last.map(|checkpoint| &checkpoint.trees).collect();
        ends.dedup();
        let mut left_out = Vec::new();
        for trees in ends {
            for (root, tree) in self.launch.covered_roots().zip(trees) {
                for (path, reason) in runpen_checkpoint::left_out(&self.record.objects, *tree)? {
                    left_out.push((Self::shown_path(root, &path), reason));
                }
            }
        }
        left_out.sort_by(|(a, _), (b, _)| a.cmp(b));
        left_out.dedup_by(|(a, _), (b, _)| a == b);
        Ok(left_out)
    }

    /// A path below `root` as the user sees it: relative in the project, and absolute elsewhere.
    pub fn shown_path(root: &Root, path: &Path) -> PathBuf {
        if root.kind == RootKind::Project { path.to_owned() } else { root.path.path().join(path) }
    }
}
