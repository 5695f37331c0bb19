//! `runpen redo`: takes the project's newest journal back.

use std::io;
use std::path::Path;

use runpen_checkpoint::is_same;
use runpen_host::Error;
use runpen_store::StoredLaunch;
use runpen_timeline::runs;

use crate::context::Context;
use crate::git::{
    self, GitFolders,
    layout::{Role, role_of},
};
use crate::journal::Journal;
use crate::merge::{Contested, Step, merge};
use crate::operation::Operation;
use crate::plan::{Conflict, Plan};
use crate::report::{Action, Report};
use crate::unreadable::UNREADABLE;
use crate::working_copy::WorkingCopy;

/// Takes the newest undo back, or finishes a redo that was interrupted. `project` may be a branch's copy.
pub fn redo(context: &Context<'_>, project: &Path) -> Result<Report, Error> {
    let journals = context.lock_journals(project)?;
    let Some(journal) = journals.newest()? else {
        return Err(Error::not_found("there is no undo to take back in this project")
            .hint("`redo` follows an `undo`; to run a recording again: `runpen replay`"));
    };
    let run = crate::moved::at_folder(runs::open(context.machine, &journal.run)?, project)?;
    let operation =
        Operation::begin(context, Action::Redo, &run, journals, context.keys_of(&run)?)?;
    if journal.is_redo && !journal.is_finished && !context.is_dry_run {
        return operation.resume(journal);
    }
    let plan = plan_inverse(&journal, &run.launch, &operation.working_copy)?;
    operation.carry_out(plan)
}

/// Plans to take back what a journal wrote, except that git's objects stay and its locks stay away. `launch` is that of the
/// journal's run.
pub(crate) fn plan_inverse(
    journal: &Journal,
    launch: &StoredLaunch,
    working_copy: &WorkingCopy,
) -> io::Result<Plan> {
    let mut plan = Plan::default();
    let mut git_folders = GitFolders::around(&journal.entries, launch);
    for entry in &journal.entries {
        let root = entry.root.path();
        let path = entry.path.path();
        let role = git_folders.locate(entry).map(|(_, inner_path)| role_of(inner_path));
        match role {
            Some(Role::Object | Role::Lock) => {}
            Some(Role::Index) => git::take_back_index(&mut plan, entry, working_copy)?,
            _ => {
                let current = working_copy.node_at(root, path)?;
                let conflict =
                    if is_same(&current, &entry.to) { Conflict::No } else { Conflict::Yes };
                if conflict == Conflict::Yes
                    && role.is_none()
                    && !entry.is_uncovered
                    && current != UNREADABLE
                {
                    let step = Step { from: entry.to.clone(), to: entry.from.clone() };
                    let merged = merge(working_copy, &current, &[step])?;
                    let contested = Contested { root, path, current, forced: entry.from.clone() };
                    contested.plan(&mut plan, merged, working_copy);
                    continue;
                }
                let planned = plan.entries.len();
                plan.add(root, path, current, entry.from.clone(), conflict);
                if let Some(inverse) = plan.entries.get_mut(planned) {
                    inverse.is_uncovered = entry.is_uncovered;
                }
            }
        }
    }
    git::keep_moved_repositories(&mut plan, &mut git_folders, working_copy)?;
    plan.finish(working_copy)
}
