//! The answer to `runpen diff`: the files that a run changed, or in which two runs differ.

use std::collections::BTreeMap;
use std::path::PathBuf;

use runpen_checkpoint::{Change, Patch, is_same};
use runpen_host::{Error, Machine, Reporter};
use runpen_store::{Hash, Objects, Status};

use crate::edit::{ChangeKind, Edit};
use crate::runs::{self, store_error};
use crate::timeline::Timeline;

/// Changed files and links, in the order of their paths. No content is read until a
/// [patch](Diff::patch) is asked for.
pub struct Diff<'a> {
    pub files: Vec<FileDiff>,
    /// How many files are left out, since they were changed from outside the run.
    pub outside_files: usize,
    objects: &'a Objects,
}

pub struct FileDiff {
    pub kind: ChangeKind,
    /// Its path is relative to the project, or absolute in an added folder.
    pub change: Change,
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
        let (outside_edits, own_edits): (Vec<&Edit>, Vec<&Edit>) = history
            .iter()
            .filter(|edit| step.is_none_or(|step| edit.step == step))
            .partition(|edit| edit.cause.is_outside());
        Ok(Self {
            files: without_folders(run.net_changes(own_edits.into_iter())),
            outside_files: without_folders(run.net_changes(outside_edits.into_iter())).len(),
            objects: &run.record.objects,
        })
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
        Self { files: without_folders(changes), outside_files: 0, objects }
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
        self.files.sort_by_key(|file| file.kind != ChangeKind::Deleted);
    }

    pub fn patch(&self, file: &FileDiff) -> Result<Patch, Error> {
        runpen_checkpoint::patch(self.objects, &file.change).map_err(store_error)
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
    let file_diff = |change| Some(FileDiff { kind: ChangeKind::of(&change)?, change });
    changes.into_iter().filter_map(file_diff).collect()
}
