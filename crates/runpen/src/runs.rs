//! Finds the run that the user means.

use std::path::{Path, PathBuf};

use runpen_run::{Error, Machine};
use runpen_store::{Status, Store, Summary};
use runpen_timeline::{Edit, Timeline};

pub fn open(machine: &Machine, id: &str) -> Result<Timeline, Error> {
    let timeline = Store::open(&machine.store)?.open_run(id).and_then(Timeline::new);
    timeline.map_err(|error| Error::new(format!("cannot read run {id}: {error}")))
}

/// `wanted` is an id, a unique start of one, or `last` for the project's newest run.
pub fn find(machine: &Machine, project: &Path, wanted: &str) -> Result<Timeline, Error> {
    let runs = Store::open(&machine.store)?.runs()?;
    let mut summaries = runs.iter().map(|(summary, _)| summary);
    if wanted == "last" {
        let Some(last) = summaries.find(|summary| summary.project.path() == project) else {
            let hint = if runs.is_empty() {
                "record one with `runpen claude`, or try `runpen demo`"
            } else {
                "runpen list --all"
            };
            return Err(
                Error::new(format!("there is no run for `{}`", project.display())).hint(hint)
            );
        };
        return open(machine, &last.id);
    }
    let matching: Vec<_> = summaries
        .map(|summary| &*summary.id)
        .filter(|id| !wanted.is_empty() && id.starts_with(wanted))
        .collect();
    match matching[..] {
        [id] => open(machine, id),
        [] if Path::new(wanted).exists() => {
            Err(Error::new(format!("`{wanted}` is a path, where a run is expected"))
                .hint(format!("for what changed it: `runpen why {}`", runpen_run::quoted(wanted))))
        }
        [] => Err(Error::new(format!("there is no run `{wanted}`")).hint("runpen list --all")),
        [first, ..] => Err(Error::new(format!("{} runs start with `{wanted}`", matching.len()))
            .hint(format!("give more of the id, such as `{first}`; see `runpen list --all`"))),
    }
}

/// The runs that worked in the project itself and not on a copy, newest first.
pub fn in_project(
    machine: &Machine,
    project: &Path,
) -> Result<impl Iterator<Item = Timeline>, Error> {
    let runs = Store::open(&machine.store)?
        .runs()?
        .into_iter()
        .filter(move |(it, _)| it.project.path() == project && !it.is_imported);
    Ok(runs
        .filter_map(|(it, _)| open(machine, &it.id).ok())
        .filter(|it| it.launch.parent.is_none()))
}

/// A run's changes, with those that another run made meanwhile marked as outside.
pub fn history(machine: &Machine, run: &Timeline) -> Result<Vec<Edit>, Error> {
    let (mut history, own) = (run.history()?, &run.run.summary);
    let span = |it: &Summary, status| {
        (
            it.started_us,
            if status == Status::Running {
                u64::MAX
            } else {
                it.started_us.saturating_add(it.duration_us)
            },
        )
    };
    let (start, end) = span(own, run.run.status);
    for (other, status) in Store::open(&machine.store)?
        .runs()?
        .into_iter()
        .filter(|(it, _)| run.launch.parent.is_none() && !it.is_imported && !own.is_imported)
    {
        let (its_start, its_end) = span(&other, status);
        if other.id != own.id
            && other.project == own.project
            && its_start < end
            && start < its_end
            && !history.is_empty()
        {
            let other = open(machine, &other.id).ok().filter(|it| it.launch.parent.is_none());
            other.map(|other| run.disown(&mut history, &other)).transpose()?;
        }
    }
    Ok(history)
}

/// Its paths are a stranger's choice, so it is never written into any of this machine's folders.
pub fn refuse_imported(run: &Timeline) -> Result<(), Error> {
    let id = &run.run.summary.id;
    match run.launch.imported {
        Some(_) => Err(Error::new(format!(
            "run {id} came from an import, so runpen will not write its files here"
        ))
        .hint(format!("read `runpen diff {id}`, and give it to `git apply`"))),
        None => Ok(()),
    }
}

/// A path as the user typed it. Its last part may be a link, and none of it need exist.
pub fn absolute(cwd: &Path, typed: &Path) -> PathBuf {
    let path = cwd.join(typed);
    match path.parent().zip(path.file_name()) {
        Some((folder, name)) => crate::folders::real_path(folder).join(name),
        None => crate::folders::real_path(&path),
    }
}

pub fn check_step(run: &Timeline, step: u32) -> Result<(), Error> {
    let (id, steps) = (&run.run.summary.id, run.steps());
    match step <= steps {
        true => Ok(()),
        false => Err(Error::new(format!("run {id} has no step {step}; its last is {steps}"))
            .hint(format!("runpen show {id}"))),
    }
}
