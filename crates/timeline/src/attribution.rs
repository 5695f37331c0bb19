//! The answer to `runpen why`: which run, step, command and prompt changed a file.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use runpen_checkpoint::{Change, Rename};
use runpen_host::{Error, Machine};
use runpen_store::Uncovered;
use serde::Serialize;

use crate::diff::Diff;
use crate::edit::{Cause, ChangeKind, Edit};
use crate::exchange::{CallPosition, Exchange};
use crate::observed_writes::UncoveredEdit;
use crate::runs;
use crate::timeline::Timeline;

/// One change to a file, with all that the record says of how it came about.
#[derive(Clone, Debug, PartialEq)]
pub struct Attribution {
    /// The run's id.
    pub run: String,
    /// The branch on which the run worked.
    pub branch: Option<String>,
    /// When a checkpoint saw the change, in microseconds since the Unix epoch.
    pub at_us: u64,
    pub step: u32,
    /// Relative to the project, or absolute in an added folder.
    pub path: String,
    pub kind: ChangeKind,
    /// Set for an addition or a deletion that is half of a rename within its step.
    pub rename: Option<Rename>,
    pub author: Author,
    /// Whether the write journal vouches for the author.
    pub is_observed: bool,
    /// The commands that may have made the change.
    pub commands: Vec<String>,
    /// The names of the tools that may have made the change.
    pub tools: Vec<String>,
    /// The user's last prompt before the change.
    pub prompt: Option<String>,
    /// What the model said before it asked for the change.
    pub explanation: Option<String>,
    /// The file's two versions. `None` if no checkpoint covers the file.
    pub(crate) change: Option<Change>,
}

/// The kind of a change's [`Cause`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    Run,
    Program,
    Outside,
}

/// Every recorded change at or below the absolute `path`, newest first. Besides the runs that worked in
/// `project` itself, those with the ids in `related` count, each with its own copy of the project.
pub fn attribute(
    machine: &Machine,
    project: &Path,
    path: &Path,
    related: &[String],
) -> Result<Vec<Attribution>, Error> {
    let mut attributions = Vec::new();
    let neighbours = runs::Neighbours::of(machine, project)?;
    let related = related.iter().filter_map(|id| runs::open(machine, id).ok());
    for run in runs::in_project(machine, project)?.chain(related) {
        let history = if run.project() == project {
            neighbours.history(&run)?
        } else {
            runs::history(machine, &run)?
        };
        for step_edits in history.chunk_by(|a, b| a.step == b.step).rev() {
            let renames = LazyCell::new(|| renames_by_path(&run, step_edits));
            for edit in step_edits.iter().rev() {
                if !edit.is_in_git_dir
                    && project.join(run.path_of(edit)).starts_with(path)
                    && let Some(mut attribution) = Attribution::of(&run, edit)
                {
                    if attribution.kind != ChangeKind::Modified {
                        attribution.rename =
                            renames.get(&(run.path_of(edit), attribution.kind)).cloned();
                    }
                    attributions.push(attribution);
                }
            }
        }
        for edit in run.uncovered_edits().iter().rev() {
            let full_path = project.join(&edit.path);
            let is_below = full_path.starts_with(path) && edit.content != Uncovered::Cache;
            if is_below || path.starts_with(full_path) {
                attributions.push(Attribution::of_uncovered(&run, edit));
            }
        }
    }
    attributions.sort_by_key(|attribution| Reverse(attribution.at_us));
    Ok(attributions)
}

/// Each rename among one step's edits, under its deletion and under its addition. Empty if the files
/// cannot be read, since the changes themselves are still known.
fn renames_by_path(run: &Timeline, edits: &[Edit]) -> HashMap<(PathBuf, ChangeKind), Rename> {
    let mut by_path = HashMap::new();
    // As in a diff, a change from outside is never paired with one of the run's.
    for is_outside in [false, true] {
        let edits = edits.iter().filter(|edit| edit.cause.is_outside() == is_outside);
        let diff = Diff::of_changes(run.net_changes(edits), &run.record.objects);
        for rename in diff.renames().unwrap_or_default() {
            by_path.insert((rename.from.clone(), ChangeKind::Deleted), rename.clone());
            by_path.insert((rename.to.clone(), ChangeKind::Added), rename);
        }
    }
    by_path
}

impl Attribution {
    /// `None` for a folder.
    fn of(run: &Timeline, edit: &Edit) -> Option<Self> {
        let kind = ChangeKind::of(&edit.change)?;
        let seen_us = run.checkpoint_times[edit.checkpoint + 1];
        let attribution = Self::new(run, &run.path_of(edit), &edit.cause, edit.step, seen_us);
        let change = Some(edit.change.clone());
        Some(Self { kind, is_observed: edit.is_observed, change, ..attribution })
    }

    fn of_uncovered(run: &Timeline, edit: &UncoveredEdit) -> Self {
        let by_command = |index| Cause::Run { commands: vec![index], calls: Vec::new() };
        let cause = edit.command.map_or(Cause::Program, by_command);
        Self::new(run, &edit.path, &cause, edit.step, edit.at_us)
    }

    /// A modification that the write journal saw, `seen_us` after the run began.
    fn new(run: &Timeline, path: &Path, cause: &Cause, step: u32, seen_us: u64) -> Self {
        let (author, commands, calls): (_, &[usize], &[CallPosition]) = match cause {
            Cause::Run { commands, calls } => (Author::Run, commands, calls),
            Cause::Program => (Author::Program, &[], &[]),
            Cause::Outside(servers) => (Author::Outside, servers, &[]),
        };
        let prompt = match author {
            Author::Outside => None,
            _ => run.prompts().into_iter().rfind(|(prompt_step, _)| *prompt_step <= step),
        };
        let prompt_step = prompt.map_or(0, |(step, _)| step);
        let explanation =
            asking_exchange(run, cause).and_then(|exchange| last_words(run, exchange, prompt_step));
        let tool_name = |(exchange, index): &CallPosition| {
            Some(run.exchange(*exchange)?.answer.calls.get(*index)?.name.clone())
        };
        Self {
            run: run.id().to_owned(),
            branch: run.record.summary.branch.clone(),
            at_us: run.record.summary.started_us.saturating_add(seen_us),
            step,
            path: path.to_string_lossy().into(),
            kind: ChangeKind::Modified,
            rename: None,
            author,
            is_observed: true,
            commands: commands
                .iter()
                .map(|index| run.commands[*index].text.lossy().into())
                .collect(),
            tools: calls.iter().filter_map(tool_name).collect(),
            prompt: prompt.map(|(_, text)| text.into()),
            explanation: explanation.map(Into::into),
            change: None,
        }
    }

    /// Whether the record leaves only one way in which the change can have come about.
    pub fn is_certain(&self) -> bool {
        let suspects = self.commands.len() + self.tools.len();
        match self.author {
            Author::Run => suspects == 1,
            Author::Program => self.is_observed,
            Author::Outside => suspects == 0,
        }
    }
}

/// The exchange in which the model asked for a change.
fn asking_exchange<'a>(run: &'a Timeline, cause: &Cause) -> Option<&'a Exchange> {
    let Cause::Run { commands, calls } = cause else { return None };
    let call_of_command = || commands.iter().find_map(|index| run.commands[*index].call);
    let (number, _) = calls.first().copied().or_else(call_of_command)?;
    run.exchange(number)
}

/// What the model said in `asking`. A call often comes with no words, and then the thread's last
/// words since the prompt at `prompt_step` still hold.
fn last_words<'a>(run: &'a Timeline, asking: &Exchange, prompt_step: u32) -> Option<&'a str> {
    run.exchanges
        .iter()
        .rev()
        .skip_while(|exchange| exchange.request.exchange > asking.request.exchange)
        .take_while(|exchange| exchange.during_step >= prompt_step)
        .filter(|exchange| exchange.request.thread == asking.request.thread)
        .map(|exchange| exchange.answer.text.trim())
        .find(|text| !text.is_empty())
}
