//! A branch's work as a whole: its diff, its apply, and whether it may be removed.

mod commits;
mod files;
mod work;

use runpen_branch::Branch;
use runpen_host::{Error, Scratch};
use runpen_store::Status;
use runpen_timeline::{Timeline, runs};
use serde::Serialize;

pub use self::work::BranchChanges;
use self::work::Work;
use crate::context::Context;
use crate::operation::Operation;
use crate::project_runs::ProjectRuns;
use crate::report::{Action, Report};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BranchState {
    /// A run waits for the model or for a command, or has no screen.
    Working,
    /// A run waits for the user.
    Waiting,
    /// It has work that the project lacks.
    Unapplied,
    /// The project has all of its work, if it has done any.
    Applied,
}

/// The branch on which `run` worked.
pub(crate) fn of_run(context: &Context<'_>, run: &Timeline) -> Result<Branch, Error> {
    Branch::of_run(&context.machine.state, &run.record.summary).ok_or_else(|| {
        let id = run.id();
        Error::not_found(format!("the branch of run {id} has been removed"))
            .hint(format!("`runpen diff {id}` has that run's changes"))
    })
}

/// Merges into the project what the branch has changed since it was made, or last applied.
pub(crate) fn apply(context: &Context<'_>, branch: &Branch) -> Result<Report, Error> {
    let _lock = (!context.is_dry_run).then(|| branch.lock_alone()).transpose()?;
    let runs = ProjectRuns::on_branch(context, branch)?;
    let first = first_run(context, branch)?;
    let journals = context.lock_journals(branch.project())?;
    let operation =
        Operation::begin(context, Action::Apply, &first, journals, context.keys_of(&first)?)?;
    let work = Work::read(context, branch, &first, &operation.working_copy)?;
    let scratch = Scratch::new(&context.machine.state)?;
    let history = commits::History::of(context.machine, branch, &scratch)?;
    let mut plan = files::plan(&work, history.as_ref(), &operation)?.plan;
    files::name_uncovered(context, &work, &runs, &mut plan)?;
    if let Some(history) = &history {
        history.plan(&mut plan, &operation.working_copy)?;
    }
    let plan = plan.finish(&operation.working_copy)?;
    let report = operation.carry_out(plan)?;
    Ok(Report {
        run: runs.0.first().map_or(report.run.clone(), |newest| newest.id.clone()),
        ..report
    })
}

/// All that the branch has changed since it was made.
pub fn changes(context: &Context<'_>, branch: &Branch) -> Result<BranchChanges, Error> {
    let context = &Context { is_dry_run: true, ..*context };
    let first = first_run(context, branch)?;
    BranchChanges::read(context, branch, &first)
}

pub fn state(context: &Context<'_>, branch: &Branch) -> Result<BranchState, Error> {
    let mut state = None;
    for (summary, status) in context.open_store()?.runs()? {
        if status == Status::Running && branch.has_run(&summary) {
            let run = runs::open(context.machine, &summary.id)?;
            if run.is_busy() || !run.launch.interactive {
                return Ok(BranchState::Working);
            }
            state = Some(BranchState::Waiting);
        }
    }
    Ok(match state {
        Some(state) => state,
        None if unapplied_work(context, branch)?.is_empty() => BranchState::Applied,
        None => BranchState::Unapplied,
    })
}

/// Removes the branch's copy. Its runs stay, and so does the git branch.
pub fn remove(context: &Context<'_>, branch: &Branch) -> Result<(), Error> {
    let _lock = branch.lock_alone()?;
    let name = &branch.name;
    let unapplied = if context.is_forced { Vec::new() } else { unapplied_work(context, branch)? };
    if !unapplied.is_empty() {
        let work = runpen_host::first_few(unapplied, 5);
        return Err(Error::usage(format!(
            "the branch `{name}` has work that the project lacks: {work}"
        ))
        .hint(format!("bring it in with `runpen apply {name}`, or drop it with `--force`"))
        .hint(format!("a stash or another ref must first be merged into `{name}`, in `runpen --branch {name} shell`")));
    }
    if context.is_dry_run { Ok(()) } else { branch.remove(&context.machine.state) }
}

/// The names of the files and the git branches that would be lost with the branch's copy.
fn unapplied_work(context: &Context<'_>, branch: &Branch) -> Result<Vec<String>, Error> {
    let context =
        &Context { is_dry_run: true, is_forced: false, writes_markers: false, ..*context };
    if branch.first_run.is_none() {
        return Ok(Vec::new());
    }
    let first = first_run(context, branch)?;
    let journals = context.lock_journals(branch.project())?;
    let operation =
        Operation::begin(context, Action::Apply, &first, journals, context.keys_of(&first)?)?;
    let work = Work::read(context, branch, &first, &operation.working_copy)?;
    let scratch = Scratch::new(&context.machine.state)?;
    let history = commits::History::of(context.machine, branch, &scratch)?;
    let mut paths = files::plan(&work, history.as_ref(), &operation)?.lacking;
    paths.extend(work.large_files()?);
    let mut names: Vec<_> = paths.iter().map(|path| format!("`{}`", path.display())).collect();
    names.extend(history.iter().flat_map(commits::History::only_in_copy));
    Ok(names)
}

/// The branch's first run, whose first checkpoint is the project as it was copied.
fn first_run(context: &Context<'_>, branch: &Branch) -> Result<Timeline, Error> {
    let name = &branch.name;
    let Some(id) = &branch.first_run else {
        return Err(Error::not_found(format!("the branch `{name}` has no run yet")));
    };
    let mut run = runs::open(context.machine, id).map_err(|error| {
        error.hint(format!(
            "without that run, nobody can tell what `{name}` has changed; look with `runpen --branch {name} shell`, and remove it with `runpen gc {name} --force`"
        ))
    })?;
    crate::moved::relocate(&mut run);
    Ok(run)
}
