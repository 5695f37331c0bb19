//! What each step did to the files.

use std::io;
use std::path::{Path, PathBuf};

use runpen_snapshot::Reason;
use runpen_store::{Checkpoint, Moment, Root, RootKind};
use serde::Serialize;

use crate::Timeline;

#[derive(Clone, Debug, PartialEq)]
pub struct FileChange {
    pub step: u32,
    /// Relative to the project, or absolute in an added folder.
    pub path: PathBuf,
    pub kind: ChangeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

impl Timeline {
    /// The files as step `step` left them.
    pub fn state_after(&self, step: u32) -> Option<&Checkpoint> {
        let next =
            self.checkpoints.iter().find(|checkpoint| checkpoint.moment == Moment::Step(step + 1));
        next.or(self.checkpoints.last())
    }

    pub fn changes(&self) -> io::Result<Vec<FileChange>> {
        let last = self.checkpoints.len().saturating_sub(1);
        let bounds = self.checkpoints.iter().enumerate();
        let bounds: Vec<_> =
            bounds.filter(|(at, it)| matches!(it.moment, Moment::Step(_)) || *at == last).collect();
        let mut changes = Vec::new();
        for ((_, before), (_, after)) in bounds.iter().zip(bounds.iter().skip(1)) {
            let Moment::Step(step) = before.moment else { continue };
            for (root, (before, after)) in
                self.launch.covered_roots().zip(before.trees.iter().zip(&after.trees))
            {
                if root.kind == RootKind::Git {
                    continue;
                }
                for change in runpen_snapshot::diff(&self.run.objects, *before, *after)? {
                    let kind = match change.files() {
                        (false, true) => ChangeKind::Added,
                        (true, true) => ChangeKind::Modified,
                        (true, false) => ChangeKind::Deleted,
                        (false, false) => continue,
                    };
                    changes.push(FileChange {
                        step,
                        path: Self::shown_path(root, &change.path),
                        kind,
                    });
                }
            }
        }
        Ok(changes)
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
