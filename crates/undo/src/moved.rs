//! Follows a project that was moved or renamed after its runs.

use std::path::{Path, PathBuf};

use runpen_branch::Branch;
use runpen_host::{Error, Machine, Reporter};
use runpen_store::{Event, Store};
use runpen_timeline::Timeline;

use crate::journal::JournalStack;

/// If `project` was elsewhere when it was last seen, brings its runs, branches and undos along.
pub fn follow_moved_project(
    machine: &Machine,
    project: &Path,
    reporter: &dyn Reporter,
) -> Result<(), Error> {
    let store = Store::open(&machine.store)?;
    let Some(old) = store.follow_moved_project(project)? else { return Ok(()) };
    reporter.note(&format!("this project was at `{}`; its runs have come along", old.display()));
    for branch in Branch::all(&machine.state).iter().filter(|branch| branch.project() == old) {
        branch.follow_project(project)?;
    }
    let old_journals = JournalStack::lock(&store, &old)?;
    let journals = JournalStack::lock(&store, project)?;
    for number in old_journals.numbers()? {
        let mut journal = old_journals.get(number)?;
        if store.open_run(&journal.run).is_ok_and(|run| run.summary.project.path() == project) {
            for entry in journal.entries.iter_mut().chain(&mut journal.sources) {
                entry.root = (&rebased(entry.root.path(), &old, project)).into();
            }
            journals.write(journals.newest_number()? + 1, &journal)?;
            old_journals.remove(number)?;
        }
    }
    Ok(())
}

/// The run with the paths at which the host has its files today: its branch's, or else the project's.
pub(crate) fn where_it_worked(mut run: Timeline) -> Result<Timeline, Error> {
    if let Some(branch) = run.launch.branch.as_ref().filter(|branch| !branch.exists()) {
        let message = format!(
            "run {} worked on the branch `{}`, which has been removed",
            run.id(),
            branch.name
        );
        return Err(
            Error::not_found(message).hint(format!("`runpen diff {}` has its changes", run.id()))
        );
    }
    runpen_branch::mount(run.launch.branch.as_ref())?;
    relocate(&mut run);
    Ok(run.in_its_branch())
}

/// The run of a journal that wrote into `folder`, which is its project or its branch's copy.
pub(crate) fn at_folder(mut run: Timeline, folder: &Path) -> Result<Timeline, Error> {
    relocate(&mut run);
    if run.project() == folder {
        return Ok(run);
    }
    runpen_branch::mount(run.launch.branch.as_ref())?;
    Ok(run.in_its_branch())
}

/// Gives the run's roots the paths that they have today.
pub(crate) fn relocate(run: &mut Timeline) {
    let mut roots = std::mem::take(&mut run.launch.roots);
    for root in &mut roots {
        root.path = (&todays_path(run, root.path.path())).into();
    }
    run.launch.roots = roots;
}

/// Where a path that the run recorded is today.
pub(crate) fn todays_path(run: &Timeline, path: &Path) -> PathBuf {
    match run.record.records.first().map(|record| &record.event) {
        Some(Event::Start(launch)) if !launch.roots.is_empty() => {
            rebased(path, launch.roots[0].path.path(), run.project())
        }
        _ => path.to_owned(),
    }
}

pub(crate) fn rebased(path: &Path, old: &Path, new: &Path) -> PathBuf {
    path.strip_prefix(old).map_or(path.to_owned(), |rest| new.iter().chain(rest).collect())
}
