//! What each step did to the files.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use runpen_snapshot::{Change, Reason, is_same};
use runpen_store::{Checkpoint, Moment, Root, RootKind};
use serde::Serialize;

use crate::{Edit, Timeline};

#[derive(Clone, Debug, PartialEq)]
pub struct FileChange {
    pub step: u32,
    /// Relative to the project, or absolute in an added folder.
    pub path: PathBuf,
    pub kind: ChangeKind,
    /// None of the run's commands or tool calls accounts for it.
    pub is_outside: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

impl ChangeKind {
    /// `None` for a folder.
    pub fn of(change: &Change) -> Option<Self> {
        match change.files() {
            (false, true) => Some(Self::Added),
            (true, true) => Some(Self::Modified),
            (true, false) => Some(Self::Deleted),
            (false, false) => None,
        }
    }
}

impl Timeline {
    /// The files as step `step` left them.
    pub fn state_after(&self, step: u32) -> Option<&Checkpoint> {
        let next = self
            .checkpoints
            .iter()
            .find(|checkpoint| checkpoint.moment == Moment::Step(step.saturating_add(1)));
        next.or(self.checkpoints.last())
    }

    pub fn changes(&self) -> io::Result<Vec<FileChange>> {
        Ok(self.changes_in(&self.history()?))
    }

    /// What each step came to, for files and links.
    pub fn changes_in(&self, history: &[Edit]) -> Vec<FileChange> {
        let of_step = |edits: &[Edit]| {
            let mut all = Vec::new();
            for is_outside in [false, true] {
                let net =
                    self.net_changes(edits.iter().filter(|it| it.cause.is_outside() == is_outside));
                all.extend(net.into_iter().filter_map(|it| {
                    Some(FileChange {
                        step: edits[0].step,
                        kind: ChangeKind::of(&it)?,
                        path: it.path,
                        is_outside,
                    })
                }));
            }
            all
        };
        history.chunk_by(|a, b| a.step == b.step).flat_map(of_step).collect()
    }

    /// From each path's first state to its last, under its shown path. Git's own files are left out.
    pub fn net_changes<'a>(&self, edits: impl Iterator<Item = &'a Edit>) -> Vec<Change> {
        let mut net = BTreeMap::new();
        for edit in edits.filter(|it| !it.is_gits) {
            let first = || Change { path: self.path_of(edit), ..edit.change.clone() };
            net.entry((edit.root, &edit.change.path)).or_insert_with(first).after =
                edit.change.after.clone();
        }
        net.into_values().filter(|it| !is_same(&it.before, &it.after)).collect()
    }

    pub fn path_of(&self, edit: &Edit) -> PathBuf {
        self.launch
            .covered_roots()
            .nth(edit.root)
            .map(|root| Self::shown_path(root, &edit.change.path))
            .unwrap_or_default()
    }

    /// What the first or the last checkpoint does not cover.
    pub fn left_out(&self) -> io::Result<Vec<(PathBuf, Reason)>> {
        let mut ends: Vec<_> = self
            .checkpoints
            .first()
            .into_iter()
            .chain(self.checkpoints.last())
            .map(|it| &it.trees)
            .collect();
        ends.dedup();
        let mut found = Vec::new();
        for (root, tree) in
            ends.into_iter().flat_map(|trees| self.launch.covered_roots().zip(trees))
        {
            let paths = runpen_snapshot::left_out(&self.run.objects, *tree)?.into_iter();
            found.extend(paths.map(|(path, reason)| (Self::shown_path(root, &path), reason)));
        }
        found.sort_by(|a, b| a.0.cmp(&b.0));
        found.dedup_by(|a, b| a.0 == b.0);
        Ok(found)
    }

    pub fn shown_path(root: &Root, path: &Path) -> PathBuf {
        if root.kind == RootKind::Project { path.to_owned() } else { root.path.path().join(path) }
    }
}
