//! Finds runs in the store, and checks what the user asks of them.

use std::io;
use std::ops::Range;
use std::path::Path;

use runpen_host::{Error, ErrorKind, Machine, quoted};
use runpen_store::{Status, Store, Summary};

use crate::edit::Edit;
use crate::timeline::Timeline;

/// Reads the run that has exactly this id.
pub fn open(machine: &Machine, id: &str) -> Result<Timeline, Error> {
    let timeline = Store::open(&machine.store)?.open_run(id).and_then(Timeline::new);
    timeline
        .map_err(|error| Error::new(ErrorKind::Store, format!("cannot read run {id}")).cause(error))
}

/// Reads the run that the user means. `wanted` is an id, a unique start of one, `last` for the
/// project's newest run, or the name of a branch for its newest.
pub fn find(machine: &Machine, project: &Path, wanted: &str) -> Result<Timeline, Error> {
    open(machine, &choose(&list(machine)?, project, wanted)?.0.id)
}

/// The entry of the run that [`find`] would read. `runs` are from [`list`].
pub fn choose<'a>(
    runs: &'a [(Summary, Status)],
    project: &Path,
    wanted: &str,
) -> Result<&'a (Summary, Status), Error> {
    let is_on_branch =
        |run: &Summary| run.branch.as_deref() == Some(wanted) && run.project.path() == project;
    match runs.iter().find(|(summary, _)| is_on_branch(summary)) {
        Some(newest) if wanted != "last" => Ok(newest),
        _ => choose_by_id(runs, project, wanted),
    }
}

/// Like [`find`], but `last` and a branch's name pass over the runs that had no conversation.
pub fn find_conversation(
    machine: &Machine,
    project: &Path,
    wanted: &str,
) -> Result<Timeline, Error> {
    let is_meant = |run: &Summary| {
        run.project.path() == project && (wanted == "last" || run.branch.as_deref() == Some(wanted))
    };
    let summaries = list(machine)?.into_iter().map(|(summary, _)| summary).filter(is_meant);
    let mut candidates = summaries.filter_map(|summary| open(machine, &summary.id).ok());
    let newest = candidates.find(|run| run.steps() > 0 || run.launch.continues.is_some());
    newest.map_or_else(|| find(machine, project, wanted), Ok)
}

/// Like [`find`], but the name of a branch means no run.
pub fn find_by_id(machine: &Machine, project: &Path, wanted: &str) -> Result<Timeline, Error> {
    open(machine, &choose_by_id(&list(machine)?, project, wanted)?.0.id)
}

fn choose_by_id<'a>(
    runs: &'a [(Summary, Status)],
    project: &Path,
    wanted: &str,
) -> Result<&'a (Summary, Status), Error> {
    if wanted == "last" {
        return choose_newest(runs, project);
    }
    let matching: Vec<_> =
        runs.iter().filter(|(run, _)| !wanted.is_empty() && run.id.starts_with(wanted)).collect();
    match matching[..] {
        [run] => Ok(run),
        [] if Path::new(wanted).exists() => {
            Err(Error::usage(format!("`{wanted}` is a path, where a run is expected"))
                .hint(format!("for what changed it: `runpen why {}`", quoted(wanted))))
        }
        [] if let Some((run, _)) =
            runs.iter().find(|(run, _)| run.branch.as_deref() == Some(wanted)) =>
        {
            Err(Error::not_found(format!("`{wanted}` is no branch of this folder's")).hint(
                format!(
                    "if it has not been removed, add `--project {}`",
                    quoted(run.project.path())
                ),
            ))
        }
        [] => {
            Err(Error::not_found(format!("there is no run `{wanted}`")).hint("runpen list --all"))
        }
        [(first, _), ..] => {
            Err(Error::usage(format!("{} runs start with `{wanted}`", matching.len())).hint(
                format!("give more of the id, such as `{}`; see `runpen list --all`", first.id),
            ))
        }
    }
}

fn choose_newest<'a>(
    runs: &'a [(Summary, Status)],
    project: &Path,
) -> Result<&'a (Summary, Status), Error> {
    if let Some(newest) = runs.iter().find(|(summary, _)| summary.project.path() == project) {
        return Ok(newest);
    }
    let hint = if runs.is_empty() {
        "record one with `runpen claude`, or try `runpen demo`"
    } else {
        "runpen list --all"
    };
    Err(Error::not_found(format!("there is no run for `{}`", project.display())).hint(hint))
}

/// The readable runs that worked in the project itself and not on a copy, newest first.
pub fn in_project(
    machine: &Machine,
    project: &Path,
) -> Result<impl Iterator<Item = Timeline>, Error> {
    Ok(list(machine)?
        .into_iter()
        .filter(move |(summary, _)| summary.project.path() == project && summary.is_in_place())
        .filter_map(|(summary, _)| open(machine, &summary.id).ok())
        .filter(|run| run.launch.parent.is_none()))
}

/// A run's changes, with those that another run made meanwhile marked as outside. For many runs, use
/// [`Neighbours`].
pub fn history(machine: &Machine, run: &Timeline) -> Result<Vec<Edit>, Error> {
    let history = run.history().map_err(store_error)?;
    if !may_have_others_edits(run, &history) {
        return Ok(history);
    }
    Neighbours::of(machine, run.project())?.disown(run, history)
}

fn may_have_others_edits(run: &Timeline, history: &[Edit]) -> bool {
    let is_in_place = run.launch.parent.is_none() && !run.record.summary.is_imported;
    is_in_place && history.iter().any(|edit| !edit.is_observed)
}

/// The runs of one project, each with the time in which it was at work.
pub struct Neighbours<'a> {
    machine: &'a Machine,
    spans: Vec<(String, Range<u64>)>,
}

impl<'a> Neighbours<'a> {
    pub fn of(machine: &'a Machine, project: &Path) -> Result<Self, Error> {
        Ok(Self::among(machine, project, &list(machine)?))
    }

    /// Like [`Neighbours::of`], with the list of all runs at hand.
    pub fn among(machine: &'a Machine, project: &Path, runs: &[(Summary, Status)]) -> Self {
        let spans = runs
            .iter()
            .filter(|(summary, _)| summary.project.path() == project && !summary.is_imported)
            .map(|(summary, status)| (summary.id.clone(), time_span(summary, *status)));
        Self { machine, spans: spans.collect() }
    }

    /// Like [`history`], for a run of this project.
    pub fn history(&self, run: &Timeline) -> Result<Vec<Edit>, Error> {
        let history = run.history().map_err(store_error)?;
        if may_have_others_edits(run, &history) { self.disown(run, history) } else { Ok(history) }
    }

    fn disown(&self, run: &Timeline, mut history: Vec<Edit>) -> Result<Vec<Edit>, Error> {
        let span = time_span(&run.record.summary, run.record.status);
        for (id, other_span) in &self.spans {
            let is_concurrent = other_span.start < span.end && span.start < other_span.end;
            if is_concurrent
                && id != run.id()
                && let Ok(other) = open(self.machine, id)
                && other.launch.parent.is_none()
                && other.launch.branch == run.launch.branch
            {
                run.disown(&mut history, &other).map_err(store_error)?;
            }
        }
        Ok(history)
    }
}

/// Fails for an imported run. A stranger chose its paths, so its files are never written into any
/// of this machine's folders.
pub fn refuse_imported(run: &Timeline) -> Result<(), Error> {
    if run.launch.imported.is_none() {
        return Ok(());
    }
    let id = run.id();
    Err(Error::usage(format!(
        "run {id} came from an import, so runpen will not write its files here"
    ))
    .hint(format!("read `runpen diff {id}`, and give it to `git apply`")))
}

/// Fails unless the run has this step.
pub fn check_step(run: &Timeline, step: u32) -> Result<(), Error> {
    let last = run.steps();
    if step <= last {
        return Ok(());
    }
    let id = run.id();
    Err(Error::not_found(format!("run {id} has no step {step}; its last is {last}"))
        .hint(format!("runpen show {id}")))
}

/// Every run of every project, newest first.
pub fn list(machine: &Machine) -> Result<Vec<(Summary, Status)>, Error> {
    Store::open(&machine.store)?.runs().map_err(store_error)
}

/// The project's runs that began before the finished `run` ended. Of all others, only these bear on its
/// history, or can be the run that it goes on from.
pub fn begun_before_end_of<'a>(
    run: &'a Summary,
    runs: &'a [(Summary, Status)],
) -> impl Iterator<Item = &'a (Summary, Status)> {
    let end = time_span(run, Status::Finished).end;
    runs.iter().filter(move |(other, _)| other.project == run.project && other.started_us < end)
}

/// When a run was at work, in microseconds since the Unix epoch.
fn time_span(summary: &Summary, status: Status) -> Range<u64> {
    let end = match status {
        Status::Running => u64::MAX,
        _ => summary.started_us.saturating_add(summary.duration_us),
    };
    summary.started_us..end
}

pub(crate) fn store_error(error: io::Error) -> Error {
    Error::from_cause(ErrorKind::Store, error)
}

/// The run to fork. With none `named` it is the project's newest that is no fork, so that trying
/// another model forks the same run.
pub fn find_fork_parent(
    machine: &Machine,
    project: &Path,
    named: Option<&str>,
) -> Result<Timeline, Error> {
    let runs = Store::open(&machine.store)?.runs()?;
    let mut summaries = runs.iter().map(|(summary, _)| summary);
    let newest =
        summaries.find(|summary| summary.project.path() == project && summary.parent.is_none());
    find(machine, project, named.or(newest.map(|summary| &*summary.id)).unwrap_or("last"))
}
