//! `runpen apply`: brings a fork's result into the project.

use std::io;
use std::path::Path;

use runpen_checkpoint::removed_uncovered;
use runpen_host::{Error, ErrorKind, Machine};
use runpen_store::{Status, Store};
use runpen_timeline::{Timeline, runs};

use crate::context::Context;
use crate::imaginary_run::{Ancestor, ImaginaryRun, Presence};
use crate::journal::{Journal, JournalStack, applies_in_effect};
use crate::keys::MAX_LINEAGE;
use crate::operation::Operation;
use crate::plan::Plan;
use crate::report::{Action, Report};
use crate::revert::{self, Scope, lacks_git_objects};
use crate::uncovered::DELETED;
use crate::working_copy::WorkingCopy;

/// The ids of the forks that have been applied to `project`, which may be a branch's copy.
pub fn applied_forks(machine: &Machine, project: &Path) -> Result<Vec<String>, Error> {
    let journals = JournalStack::for_reading(&Store::open(&machine.store)?, project).all()?;
    Ok(applies_in_effect(&journals).into_iter().map(|journal| journal.run.clone()).collect())
}

/// Writes the files of a fork, or of the branch on which `run` worked, unless conflicts or a dry run
/// forbid that. A fork of a branch's run is written into that branch.
pub fn apply(context: &Context<'_>, run: Timeline) -> Result<Report, Error> {
    if run.record.summary.branch.is_some() {
        return crate::branch::apply(context, &crate::branch::of_run(context, &run)?);
    }
    check_fork(&run)?;
    let fork = &crate::moved::where_it_worked(run)?;
    let ancestors = ancestors_of(context.machine, fork)?;
    let journals = context.lock_journals(fork.project())?;
    let operation =
        Operation::begin(context, Action::Apply, fork, journals, context.keys_of(fork)?)?;
    let journals = operation.journals()?;
    let presences = presences(&ancestors, &journals, context.machine)?;
    let plan = plan_apply(fork, &ancestors, &presences, &operation.working_copy)?;
    operation.carry_out(plan)
}

fn check_fork(fork: &Timeline) -> Result<(), Error> {
    runs::refuse_imported(fork)?;
    let id = fork.id();
    if fork.launch.parent.is_none() {
        return Err(Error::usage(format!("run {id} is no fork: it worked in the project itself"))
            .hint("`runpen list` shows the forks; `runpen redo` takes an undo back"));
    }
    if fork.record.status == Status::Running {
        return Err(Error::new(ErrorKind::Busy, format!("run {id} is still going"))
            .hint("wait for its end, or interrupt it"));
    }
    Ok(())
}

/// The fork's parent, that run's parent, and so on.
fn ancestors_of(machine: &Machine, fork: &Timeline) -> Result<Vec<Ancestor>, Error> {
    let mut ancestors: Vec<Ancestor> = Vec::new();
    while ancestors.len() + 1 < MAX_LINEAGE {
        let child = ancestors.last().map_or(fork, |ancestor| &ancestor.run);
        let Some(parent_id) = &child.launch.parent else { break };
        let forked_at_step = child.launch.fork.as_ref().map_or(0, |fork| fork.step);
        let run = runs::open(machine, parent_id)?;
        let history = runs::history(machine, &run)?;
        ancestors.push(Ancestor { run, history, forked_at_step });
    }
    Ok(ancestors)
}

fn plan_apply(
    fork: &Timeline,
    ancestors: &[Ancestor],
    presences: &[Presence<'_>],
    working_copy: &WorkingCopy,
) -> io::Result<Plan> {
    let objects = &working_copy.objects;
    let lacks_git_objects = lacks_git_objects(fork)
        || ancestors.iter().any(|ancestor| lacks_git_objects(&ancestor.run));
    let mut plan = Plan::default();
    for (root_index, root) in fork.launch.covered_roots().enumerate() {
        let trees = fork.trees_of_root(root_index);
        let (Some(start), Some(end)) = (trees.first(), trees.last()) else { continue };
        let mut run = ImaginaryRun::new(root, root_index, [*start, *end], objects)?;
        for (ancestor, presence) in ancestors.iter().zip(presences) {
            run.add_ancestor(ancestor, presence, objects)?;
        }
        run.hold_back_git_settings(&mut plan, objects);
        let scope = Scope { lacks_git_objects, unmerged: run.unmerged, ..Scope::default() };
        revert::plan_root(&mut plan, root, &run.trees, run.edits.iter(), &scope, working_copy)?;
        for path in removed_uncovered(objects, *end, *start)? {
            let path = root.path.path().join(path);
            if !path.exists() {
                plan.skip(path, DELETED);
            }
        }
    }
    // All that happens in a private copy is the fork's doing.
    plan.inferred.clear();
    plan.finish(working_copy)
}

/// How much of each ancestor's work the project has, going by its journals.
fn presences<'a>(
    ancestors: &[Ancestor],
    journals: &'a [Journal],
    machine: &Machine,
) -> Result<Vec<Presence<'a>>, Error> {
    let applied = applies_in_effect(journals);
    let mut applied_parents = Vec::new();
    for journal in &applied {
        applied_parents.extend(runs::open(machine, &journal.run)?.launch.parent);
    }
    let presence = |Ancestor { run, .. }: &Ancestor| {
        if applied_parents.iter().any(|parent| parent == run.id()) {
            Presence::UpToFork
        } else if run.launch.parent.is_some()
            && applied.iter().all(|journal| journal.run != run.id())
        {
            Presence::Nothing
        } else {
            let is_undo = |journal: &&Journal| {
                journal.run == run.id() && run.launch.parent.is_none() && !journal.is_redo
            };
            let undone = journals.iter().filter(is_undo).flat_map(|journal| &journal.entries);
            Presence::AllBut(undone.map(|entry| entry.path.path()).collect())
        }
    };
    Ok(ancestors.iter().map(presence).collect())
}
