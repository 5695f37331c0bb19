//! `runpen redo`: takes the project's newest journal back.

use std::io;
use std::path::Path;

use runpen_checkpoint::is_same;
use runpen_host::Error;
use runpen_store::StoredLaunch;
use runpen_timeline::runs;

use crate::context::Context;
use crate::git::layout::{below_dot_git, is_in_object_folder};
use crate::journal::{Entry, Journal};
use crate::operation::Operation;
use crate::plan::{Conflict, Plan};
use crate::report::{Action, Report};
use crate::working_copy::WorkingCopy;

/// Takes the newest undo back, or finishes a redo that was interrupted.
pub fn redo(context: &Context<'_>, project: &Path) -> Result<Report, Error> {
    let journals = context.lock_journals(project)?;
    let Some(journal) = journals.newest()? else {
        return Err(Error::not_found("there is no undo to take back in this project")
            .hint("`redo` follows an `undo`; to run a recording again: `runpen replay`"));
    };
    let run = runs::open(context.machine, &journal.run)?;
    let operation = Operation::begin(context, Action::Redo, &run, journals, context.keys_of(&run))?;
    if journal.is_redo && !journal.is_finished && !context.is_dry_run {
        return operation.resume(journal);
    }
    let plan = plan_inverse(&journal, &run.launch, &operation.working_copy)?;
    operation.carry_out(plan)
}

/// Plans to take back what a journal wrote, except that git's objects stay. `launch` is that of the
/// journal's run.
pub(crate) fn plan_inverse(
    journal: &Journal,
    launch: &StoredLaunch,
    working_copy: &WorkingCopy,
) -> io::Result<Plan> {
    let mut plan = Plan::default();
    for entry in journal.entries.iter().filter(|entry| !is_git_object(entry, launch)) {
        let root = entry.root.path();
        let path = entry.path.path();
        let current = working_copy.node_at(root, path)?;
        // Even `git status` writes the index again.
        let is_as_written = is_same(&current, &entry.to)
            || path.ends_with("index")
                && working_copy.index_meaning(&current)?
                    == working_copy.index_meaning(&entry.to)?;
        let conflict = if is_as_written { Conflict::No } else { Conflict::Yes };
        plan.add(root, path, current, entry.from.clone(), conflict);
    }
    plan.finish(working_copy)
}

fn is_git_object(entry: &Entry, launch: &StoredLaunch) -> bool {
    if entry.is_in_git_root(launch) {
        is_in_object_folder(entry.path.path())
    } else {
        is_in_object_folder(&below_dot_git(entry.path.path()))
    }
}
