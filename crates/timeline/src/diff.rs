//! The answer to `runpen diff`: the files that a run changed, or in which two runs differ.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use runpen_checkpoint::{Change, Node, Patch, Rename, find_renames, is_same, rename_patch};
use runpen_host::{Error, Machine, Reporter};
use runpen_store::{Hash, Objects, Status};

use crate::edit::{ChangeKind, Edit};
use crate::runs::{self, store_error};
use crate::timeline::Timeline;

/// Changed files and links, in the order of their paths. No content is read until a
/// [patch](Diff::patch) is asked for.
pub struct Diff<'a> {
    pub files: Vec<FileDiff>,
    /// The files that are left out, since they were changed from outside the run.
    pub outside_files: Vec<FileDiff>,
    objects: &'a Objects,
}

pub struct FileDiff {
    pub kind: ChangeKind,
    /// Its path is relative to the project, or absolute in an added folder.
    pub change: Change,
    /// Set by [`Diff::join_renames`]. The file then counts as modified, and has its new path.
    pub rename: Option<Rename>,
}

impl FileDiff {
    /// The file's path, and its old one if it was renamed.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let old_path = self.rename.iter().map(|rename| &*rename.from);
        [&*self.change.path].into_iter().chain(old_path)
    }

    /// The length of the longer of the file's two versions.
    pub fn size(&self) -> u64 {
        let size_of = |node: &Option<Node>| match node {
            Some(Node::File { size, .. }) => *size,
            _ => 0,
        };
        size_of(&self.change.before).max(size_of(&self.change.after))
    }
}

impl<'a> Diff<'a> {
    /// What a run changed: in all, or only in `step`.
    pub fn of_run(
        machine: &Machine,
        run: &'a Timeline,
        step: Option<u32>,
        reporter: &dyn Reporter,
    ) -> Result<Self, Error> {
        if let Some(step) = step {
            runs::check_step(run, step)?;
        }
        warn_if_interrupted(run, reporter);
        let history = runs::history(machine, run)?;
        let edits = history.iter().filter(|edit| step.is_none_or(|step| edit.step == step));
        Ok(Self::of_edits(run, edits))
    }

    fn of_edits<'e>(run: &'a Timeline, edits: impl IntoIterator<Item = &'e Edit>) -> Self {
        let (outside_edits, own_edits): (Vec<&Edit>, Vec<&Edit>) =
            edits.into_iter().partition(|edit| edit.cause.is_outside());
        Self {
            files: without_folders(run.net_changes(own_edits.into_iter())),
            outside_files: without_folders(run.net_changes(outside_edits.into_iter())),
            objects: &run.record.objects,
        }
    }

    /// The net effect of some of a run's edits, with the renames joined as far as the files can be read.
    pub fn with_renames<'e>(run: &'a Timeline, edits: impl IntoIterator<Item = &'e Edit>) -> Self {
        let mut diff = Self::of_edits(run, edits);
        let _ = diff.join_renames();
        diff
    }

    /// Calls `describe` with the diff of each step in `history`, on several threads.
    pub fn map_steps<T: Send>(
        run: &'a Timeline,
        history: &[Edit],
        describe: impl Fn(Self) -> T + Sync,
    ) -> BTreeMap<u32, T> {
        let steps: Vec<_> = history.chunk_by(|a, b| a.step == b.step).collect();
        let steps = steps.into_par_iter().with_min_len(16);
        steps.map(|edits| (edits[0].step, describe(Self::with_renames(run, edits)))).collect()
    }

    /// What these runs changed together. They are in the order in which they ran.
    pub fn of_runs(machine: &Machine, session: &'a [Timeline]) -> Result<Self, Error> {
        let newest = session.last().ok_or_else(|| Error::not_found("there is no run"))?;
        let mut net: BTreeMap<PathBuf, Change> = BTreeMap::new();
        for run in session {
            let history = runs::history(machine, run)?;
            for change in run.net_changes(history.iter().filter(|edit| !edit.cause.is_outside())) {
                let after = change.after.clone();
                net.entry(change.path.clone()).or_insert(change).after = after;
            }
        }
        let changes = net.into_values().filter(|net| !is_same(&net.before, &net.after));
        Ok(Self::of_changes(changes.collect(), &newest.record.objects))
    }

    pub fn of_changes(changes: Vec<Change>, objects: &'a Objects) -> Self {
        Self { files: without_folders(changes), outside_files: Vec::new(), objects }
    }

    /// What leads from the project at the end of one run to the project at the end of another.
    pub fn between(
        from: &'a Timeline,
        to: &Timeline,
        reporter: &dyn Reporter,
    ) -> Result<Self, Error> {
        warn_if_interrupted(from, reporter);
        let objects = &from.record.objects;
        let changes = runpen_checkpoint::diff(objects, final_tree(from)?, final_tree(to)?);
        Ok(Self::of_changes(changes.map_err(store_error)?, objects))
    }

    /// Orders the files so that their patches apply. A file must go before a folder can take its
    /// name, and the other way round.
    pub fn put_deletions_first(&mut self) {
        self.files.sort_by_key(|file| (file.kind != ChangeKind::Deleted, file.rename.is_none()));
    }

    /// The deleted files that are much like an added one.
    pub fn renames(&self) -> Result<Vec<Rename>, Error> {
        find_renames(self.objects, self.files.iter().map(|file| &file.change)).map_err(store_error)
    }

    /// Makes one file of the deletion and the addition of each of the [renames](Self::renames).
    pub fn join_renames(&mut self) -> Result<(), Error> {
        let renames = self.renames()?;
        if renames.is_empty() {
            return Ok(());
        }
        let mut files: BTreeMap<_, _> =
            self.files.drain(..).map(|file| (file.change.path.clone(), file)).collect();
        for rename in renames {
            if let Some(old) = files.remove(&rename.from)
                && let Some(new) = files.get_mut(&rename.to)
            {
                new.kind = ChangeKind::Modified;
                new.change.before = old.change.before;
                new.rename = Some(rename);
            }
        }
        self.files = files.into_values().collect();
        Ok(())
    }

    /// Keeps only the files that have, or before a rename had, a path that `is_wanted`.
    pub fn keep_paths(&mut self, is_wanted: impl Fn(&Path) -> bool) {
        for files in [&mut self.files, &mut self.outside_files] {
            files.retain(|file| file.paths().any(&is_wanted));
        }
    }

    pub fn patch(&self, file: &FileDiff) -> Result<Patch, Error> {
        let patch = match &file.rename {
            Some(rename) => rename_patch(self.objects, &file.change, rename),
            None => runpen_checkpoint::patch(self.objects, &file.change),
        };
        patch.map_err(store_error)
    }
}

fn warn_if_interrupted(run: &Timeline, reporter: &dyn Reporter) {
    if run.record.status == Status::Interrupted {
        reporter.warn(
            "the record was cut off, so what changed last may be missing; `runpen undo --dry-run` looks for it",
        );
    }
}

/// The project's tree in the run's last checkpoint.
fn final_tree(run: &Timeline) -> Result<Hash, Error> {
    let tree = run.checkpoints.last().and_then(|checkpoint| checkpoint.trees.first());
    tree.copied().ok_or_else(|| Error::not_found(format!("run {} recorded no files", run.id())))
}

fn without_folders(changes: Vec<Change>) -> Vec<FileDiff> {
    let file_diff =
        |change| Some(FileDiff { kind: ChangeKind::of(&change)?, change, rename: None });
    changes.into_iter().filter_map(file_diff).collect()
}
