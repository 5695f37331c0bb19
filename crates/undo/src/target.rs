//! The run to undo, and the checkpoint to go back to.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use runpen_host::state_layout::saved_folder;
use runpen_host::{Error, Scratch, quoted};
use runpen_store::{Moment, Uncovered};
use runpen_timeline::{Edit, Timeline, runs};
use runpen_write_journal::{Location, SavedList};

use crate::context::Context;
use crate::keys::Keys;
use crate::project_runs::ProjectRuns;
use crate::uncovered::JournalReach;
use crate::{cut_off, moved, uncovered, unreadable};

/// How far back an undo goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BackTo {
    /// The start of the run.
    #[default]
    Start,
    /// The start of this step.
    Step(u32),
    /// The start of the step that the user's last prompt began.
    LastPrompt,
}

/// A run to take back.
pub(crate) struct Target {
    pub run: Timeline,
    pub history: Vec<Edit>,
    pub saved_list: SavedList,
    /// The dependencies and large files that the box changed.
    saved_paths: Vec<Location>,
    /// How many of the checkpoints are in the run's record. Another makes up for a missing last one.
    recorded_checkpoints: usize,
    /// The record was cut off, and nothing says what the files were like after the run.
    pub is_end_unknown: bool,
    keys: OnceCell<Keys>,
    /// In a dry run, the folder that holds the checkpoint which was made up.
    scratch: Option<Scratch>,
}

impl Target {
    /// Reads the run's history. It is good only for choosing a run until [`Target::settle`] is called.
    pub fn new(context: &Context<'_>, run: Timeline, runs: &ProjectRuns) -> Result<Self, Error> {
        let is_on_branch = run.record.summary.branch.is_some();
        let run = if is_on_branch { moved::where_it_worked(run)? } else { run };
        let saved_list = SavedList { folder: saved_folder(&context.machine.state, run.id()) };
        let mut target = Self {
            saved_paths: saved_list.changes_since(0)?.into_keys().collect(),
            saved_list,
            history: Vec::new(),
            recorded_checkpoints: run.checkpoints.len(),
            is_end_unknown: false,
            keys: OnceCell::new(),
            scratch: None,
            run,
        };
        let worked_in_place =
            target.run.launch.parent.is_none() && target.run.launch.imported.is_none();
        if worked_in_place
            && cut_off::is_cut_off(&target.run)
            && let Err(error) = target.add_final_checkpoint(context, runs)
        {
            target.is_end_unknown = true;
            context.reporter.warn(&format!(
                "cannot look for what changed after the record of run {} was cut off: {error}",
                target.run.id()
            ));
        }
        target.history = target.run.history()?;
        unreadable::add_edits(&target.run, &mut target.history)?;
        Ok(target)
    }

    /// Sets apart what other runs did meanwhile, and finds the roots where they are today.
    pub fn settle(mut self, context: &Context<'_>) -> Result<Self, Error> {
        self.history = runs::history(context.machine, &self.run)?;
        unreadable::add_edits(&self.run, &mut self.history)?;
        moved::relocate(&mut self.run);
        Ok(self)
    }

    fn add_final_checkpoint(
        &mut self,
        context: &Context<'_>,
        runs: &ProjectRuns,
    ) -> Result<(), Error> {
        for later in runs.after(&self.run) {
            let later = runs::open(context.machine, later)?.in_its_branch();
            if !later.has_nothing_but_its_start() {
                return Ok(cut_off::end_with_start_of(&mut self.run, &later)?);
            }
        }
        let keys = self.keys(context)?;
        let (objects, scratch) = context.new_pack(&self.run)?;
        self.scratch = scratch;
        Ok(cut_off::end_with_todays_files(&mut self.run, &context.open_store()?, objects, &keys)?)
    }

    pub fn journal_reach(&self) -> JournalReach {
        if self.recorded_checkpoints < self.run.checkpoints.len() {
            JournalReach::CutOff
        } else if self.run.has_seen_all_writes() {
            JournalReach::Whole
        } else {
            JournalReach::Lacking
        }
    }

    /// How many of the edits are in the run's record. The rest came after it was cut off.
    pub fn recorded_edits(&self) -> usize {
        self.history.partition_point(|edit| edit.checkpoint + 1 < self.recorded_checkpoints)
    }

    /// Whether something at or below the absolute `path` changed during the run.
    pub fn has_changed(&self, path: &Path) -> bool {
        let mut edits = self.history.iter().filter(|edit| self.is_below(edit, path));
        edits.any(|edit| !crate::git::only_refreshes_index(&self.run, edit))
            || self.has_changed_uncovered(Some(path))
    }

    /// Whether the box changed something that no checkpoint covers and that is no cache: at or below
    /// the absolute `path`, or with `None`, anywhere.
    pub fn has_changed_uncovered(&self, path: Option<&Path>) -> bool {
        let roots: Vec<_> = self.run.launch.covered_roots().collect();
        let is_saved_there = |saved: &Location| {
            let full_path = roots.get(saved.root).map(|root| root.path.path().join(&saved.path));
            full_path.is_some_and(|saved| path.is_none_or(|path| saved.starts_with(path)))
        };
        let is_named_there = |(content, named): &(Uncovered, PathBuf)| {
            let is_only_named = *content == Uncovered::Output
                || *content == Uncovered::Saved && !self.saved_list.exists();
            is_only_named && path.is_none_or(|path| runpen_files::paths_overlap(named, path))
        };
        self.saved_paths.iter().any(is_saved_there)
            || uncovered::written_since(&self.run, 0).iter().any(is_named_there)
    }

    /// The run's API keys, which are looked for at most once.
    pub fn keys(&self, context: &Context<'_>) -> Result<Keys, Error> {
        let keys = self.keys.get().cloned().map_or_else(|| context.keys_of(&self.run), Ok)?;
        Ok(self.keys.get_or_init(|| keys).clone())
    }

    /// Whether an edit is at or below the absolute `path`.
    pub fn is_below(&self, edit: &Edit, path: &Path) -> bool {
        self.run.project().join(self.run.path_of(edit)).starts_with(path)
    }

    /// Fails unless something at or below each of `paths` changed during the run.
    pub fn check_paths(&self, paths: &[PathBuf]) -> Result<(), Error> {
        for path in paths {
            let is_edited = self.history.iter().any(|edit| self.is_below(edit, path));
            if !self.is_end_unknown && !is_edited && !self.has_changed_uncovered(Some(path)) {
                let id = self.run.id();
                return Err(Error::usage(format!("run {id} did not change `{}`", path.display()))
                    .hint(format!("runpen why {}", quoted(path))));
            }
        }
        Ok(())
    }

    /// The index of the checkpoint to go back to.
    pub fn checkpoint(&self, back_to: BackTo) -> Result<usize, Error> {
        let run = &self.run;
        let id = run.id();
        if let Some(parent) = &run.launch.parent {
            return Err(Error::usage(format!(
                "run {id} worked on a copy, so it changed none of your files"
            ))
            .hint(format!("runpen undo {parent}")));
        }
        let step = match back_to {
            BackTo::Start => 0,
            BackTo::Step(step) => step,
            BackTo::LastPrompt => run.prompts().last().map_or(0, |(step, _)| *step),
        };
        runs::check_step(run, step)?;
        let index = run.checkpoints.iter().position(|checkpoint| {
            checkpoint.moment == Moment::Step(step) && !checkpoint.trees.is_empty()
        });
        index.ok_or_else(|| {
            Error::not_found(format!("run {id} has no checkpoint of its files at step {step}"))
                .hint(format!("runpen show {id}"))
        })
    }
}
