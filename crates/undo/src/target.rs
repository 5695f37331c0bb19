//! Chooses the run to undo, and the checkpoint to go back to.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runpen_host::{Error, quoted};
use runpen_secrets::Masker;
use runpen_store::{Moment, Status};
use runpen_timeline::{Edit, Timeline, runs};

use crate::context::Context;
use crate::interrupted::add_final_checkpoint;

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
    /// How many of the edits are in the run's record. The rest came after a kill had cut it off.
    pub recorded_edits: usize,
    keys: OnceCell<Arc<Masker>>,
}

impl Target {
    pub fn new(context: &Context<'_>, mut run: Timeline) -> Result<Self, Error> {
        let recorded_checkpoints = run.checkpoints.len();
        let keys = OnceCell::new();
        // After a later run, today's files say little about this one.
        if run.record.status == Status::Interrupted && is_newest_in_project(context, &run)? {
            let keys = keys.get_or_init(|| context.keys_of(&run));
            if let Err(error) = add_final_checkpoint(&context.open_store()?, &mut run, keys) {
                context.reporter.warn(&format!(
                    "cannot look for what changed after the record was cut off: {error}"
                ));
            }
        }
        let history = runs::history(context.machine, &run)?;
        let recorded_edits =
            history.partition_point(|edit| edit.checkpoint + 1 < recorded_checkpoints);
        Ok(Self { run, history, recorded_edits, keys })
    }

    /// The project's newest run that changed one of `paths`, or with none given, any file.
    pub fn newest_that_wrote(
        context: &Context<'_>,
        project: &Path,
        paths: &[PathBuf],
    ) -> Result<Self, Error> {
        for run in runs::in_project(context.machine, project)? {
            let target = Self::new(context, run)?;
            if target.may_have_written(paths) {
                return Ok(target);
            }
        }
        let what = paths.first().map_or("a file".into(), |path| format!("`{}`", path.display()));
        Err(Error::not_found(format!("no recorded run in `{}` changed {what}", project.display()))
            .hint("runpen list --all"))
    }

    fn may_have_written(&self, paths: &[PathBuf]) -> bool {
        // Merely looking at a repository writes its index.
        let is_index = |edit: &Edit| edit.is_in_git_dir && edit.change.path.ends_with("index");
        let mut edits = self.history.iter().filter(|edit| !is_index(edit));
        if paths.is_empty() {
            // What a busy agent is writing is in no checkpoint yet, and no earlier run is meant.
            self.is_busy() || edits.any(|edit| !edit.cause.is_outside())
        } else {
            edits.any(|edit| paths.iter().any(|path| self.is_below(edit, path)))
        }
    }

    /// The run's API keys, which are looked for at most once.
    pub fn keys(&self, context: &Context<'_>) -> Arc<Masker> {
        self.keys.get_or_init(|| context.keys_of(&self.run)).clone()
    }

    /// Whether an edit is at or below the absolute `path`.
    pub fn is_below(&self, edit: &Edit, path: &Path) -> bool {
        self.run.project().join(self.run.path_of(edit)).starts_with(path)
    }

    /// Whether the run is still going, and waits for the model or for a command in the foreground.
    /// A call with no result does not count: an interrupt leaves one, with nothing under way.
    pub fn is_busy(&self) -> bool {
        let run = &self.run;
        if run.record.status != Status::Running {
            return false;
        }
        let last_step = run.exchanges.iter().rfind(|exchange| exchange.request.step.is_some());
        last_step.is_some_and(|exchange| exchange.response.is_none())
            || run
                .commands
                .iter()
                .any(|command| command.exit.is_none() && !run.is_background(command))
    }

    /// Fails unless something at or below each of `paths` changed during the run.
    pub fn check_paths(&self, paths: &[PathBuf]) -> Result<(), Error> {
        for path in paths {
            if !self.history.iter().any(|edit| self.is_below(edit, path)) {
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

fn is_newest_in_project(context: &Context<'_>, run: &Timeline) -> Result<bool, Error> {
    let newest = runs::in_project(context.machine, run.project())?.next();
    Ok(newest.is_some_and(|newest| newest.id() == run.id()))
}
