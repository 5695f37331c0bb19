//! `runpen undo`: takes back a run, a part of one, or an apply.

use std::io;
use std::path::{Path, PathBuf};

use runpen_branch::Branch;
use runpen_checkpoint::{Tree, is_same};
use runpen_host::{Error, ErrorKind, first_few};
use runpen_store::StoredBranch;
use runpen_timeline::{Diff, Edit, Timeline, runs, runs_of_session};

use crate::choice::Choice;
use crate::context::Context;
use crate::journal::{Journal, applies_in_effect};
use crate::operation::Operation;
use crate::plan::Plan;
use crate::project_runs::ProjectRuns;
use crate::redo::plan_inverse;
use crate::report::{Action, Disposition, Report};
use crate::revert::{self, Scope};
use crate::saved_files::{CHANGED_AFTER_CUT_OFF, SavedFiles};
use crate::target::{BackTo, Target};
use crate::working_copy::WorkingCopy;
use crate::{moved, side_effects, uncovered};

/// What to take back. The default is all of the newest run that changed the project.
#[derive(Default)]
pub struct UndoOptions<'a> {
    /// A run's id, the start of one, `last`, or a branch's name.
    pub run: Option<&'a str>,
    pub back_to: BackTo,
    /// The only files and folders to take back, as absolute paths. Empty for all.
    pub paths: Vec<PathBuf>,
    /// If there is nothing to take back, tell the user of the run before that changed a file.
    pub suggests_earlier_run: bool,
}

/// What an undo turns out to be about.
enum Subject {
    Run(Box<Choice>),
    /// The journal of an apply, and the folder into which that wrote.
    Apply(Box<Journal>, PathBuf),
}

pub fn undo(
    context: &Context<'_>,
    project: &Path,
    options: &UndoOptions<'_>,
) -> Result<Report, Error> {
    match choose_subject(context, project, options)? {
        Subject::Run(choice) => {
            let report = undo_run(context, project, &choice.target, options)?;
            Ok(Report { passed_over: choice.passed_over, ..report })
        }
        Subject::Apply(journal, folder) => undo_apply(context, &folder, &journal),
    }
}

/// Takes back each run of the conversation that `run` belongs to, newest first, until one has conflicts.
pub fn undo_session(
    context: &Context<'_>,
    project: &Path,
    run: Timeline,
) -> Result<Vec<Report>, Error> {
    let mut reports: Vec<Report> = Vec::new();
    for run in runs_of_session(context.machine, run)?.iter().rev() {
        if reports
            .last()
            .is_some_and(|report| report.disposition == Disposition::StoppedByConflicts)
        {
            break;
        }
        reports.push(undo(
            context,
            project,
            &UndoOptions { run: Some(run.id()), ..UndoOptions::default() },
        )?);
    }
    Ok(reports)
}

/// An apply is taken back only whole, and only if it is named or no later run has changed a file.
fn choose_subject(
    context: &Context<'_>,
    project: &Path,
    options: &UndoOptions<'_>,
) -> Result<Subject, Error> {
    let is_whole = options.paths.is_empty() && options.back_to == BackTo::Start;
    let newest_apply = |folder: &Path, is_meant: &dyn Fn(&str) -> bool| {
        let journals = if is_whole { context.lock_journals(folder)?.all()? } else { Vec::new() };
        let apply =
            applies_in_effect(&journals).into_iter().rfind(|journal| is_meant(&journal.run));
        Ok::<_, Error>(apply.cloned())
    };
    let branch = options.run.and_then(|name| Branch::find(&context.machine.state, project, name));
    let (candidates, apply, paths) = match (branch, options.run) {
        (Some(branch), _) => {
            let runs = ProjectRuns::on_branch(context, &branch)?;
            let apply = newest_apply(project, &|id| runs.0.iter().any(|run| run.id == id))?;
            (runs, apply, in_branch(&branch.to_stored(), project, &options.paths))
        }
        (None, Some(name)) => {
            let run = runs::find(context.machine, project, name)?;
            let folder = run.folder_on_host();
            if run.launch.parent.is_some()
                && let Some(journal) = newest_apply(folder, &|id| id == run.id())?
            {
                return Ok(Subject::Apply(journal.into(), folder.into()));
            }
            let beside = ProjectRuns::beside(context, &run)?;
            let target = Target::new(context, run, &beside)?.settle(context)?;
            return Ok(Subject::Run(Choice { target, passed_over: Vec::new() }.into()));
        }
        (None, None) => (
            ProjectRuns::list(context, project)?,
            newest_apply(project, &|_| true)?,
            options.paths.clone(),
        ),
    };
    let since_us = apply.as_ref().and_then(|journal| journal.applied_us).unwrap_or(0);
    match (candidates.newest_that_changed(context, &paths, since_us)?, apply) {
        (Some(choice), _) => Ok(Subject::Run(choice.into())),
        (None, Some(journal)) => Ok(Subject::Apply(journal.into(), project.into())),
        (None, None) => {
            let first = options.paths.first();
            let what = first.map_or("a file".into(), |path| format!("`{}`", path.display()));
            let place = options.run.map_or(project.display().to_string(), str::to_owned);
            Err(Error::not_found(format!("no recorded run in `{place}` changed {what}"))
                .hint("runpen list --all"))
        }
    }
}

/// Where a branch has the user's `paths`.
fn in_branch(branch: &StoredBranch, project: &Path, paths: &[PathBuf]) -> Vec<PathBuf> {
    let copy = branch.copies.first().map_or(project, |copy| copy.path());
    paths.iter().map(|path| moved::rebased(path, project, copy)).collect()
}

fn undo_apply(context: &Context<'_>, folder: &Path, journal: &Journal) -> Result<Report, Error> {
    let run = moved::at_folder(runs::open(context.machine, &journal.run)?, folder)?;
    let journals = context.lock_journals(folder)?;
    let operation =
        Operation::begin(context, Action::Undo, &run, journals, context.keys_of(&run)?)?;
    operation.working_copy.add_masked(journal.masked.iter().flatten().copied());
    let plan = plan_inverse(journal, &run.launch, &operation.working_copy)?;
    operation.put_back(Plan { ends_apply: true, ..plan })
}

fn undo_run(
    context: &Context<'_>,
    project: &Path,
    target: &Target,
    options: &UndoOptions<'_>,
) -> Result<Report, Error> {
    let run = &target.run;
    runs::refuse_imported(run)?;
    let checkpoint = target.checkpoint(options.back_to)?;
    let paths = match &run.launch.branch {
        Some(branch) => in_branch(branch, project, &options.paths),
        None => options.paths.clone(),
    };
    target.check_paths(&paths)?;
    if run.is_busy() && !context.is_forced && !context.is_dry_run {
        return Err(Error::new(
            ErrorKind::Busy,
            format!("the agent of run {} is at work", run.id()),
        )
        .hint("wait until it is idle, or interrupt it"));
    }

    let journals = context.lock_journals(run.project())?;
    let operation = Operation::begin(context, Action::Undo, run, journals, target.keys(context)?)?;
    let plan = plan_undo(context, target, checkpoint, &paths, &operation.working_copy)?;
    if options.suggests_earlier_run && plan.entries.is_empty() && plan.skipped.is_empty() {
        suggest_earlier_run(context, project, run)?;
    }
    let mut report = operation.carry_out(plan)?;
    if options.paths.is_empty() {
        report.side_effects = side_effects::since(run, checkpoint);
    }
    Ok(report)
}

fn plan_undo(
    context: &Context<'_>,
    target: &Target,
    checkpoint: usize,
    paths: &[PathBuf],
    working_copy: &WorkingCopy,
) -> io::Result<Plan> {
    let run = &target.run;
    // Nobody saw who made the edits after the record was cut off, so those go back only by force.
    let trusted = if context.is_forced { target.history.len() } else { target.recorded_edits() };
    let (edits, unrecorded_edits) = target.history.split_at(trusted);
    let scope = Scope {
        checkpoint,
        paths,
        includes_outside_changes: context.is_forced && !paths.is_empty(),
        lacks_git_objects: revert::lacks_git_objects(run),
        ..Scope::default()
    };
    let mut plan = revert::plan_run(run, edits, &scope, working_copy)?;
    let list = &target.saved_list;
    let is_forced = context.is_forced;
    SavedFiles { run, history: edits, list, scope: &scope, working_copy, is_forced }
        .plan(&mut plan)?;
    uncovered::name_changes(&mut plan, run, list, target.journal_reach(), &scope)?;
    let mut plan = plan.finish(working_copy)?;

    if target.is_end_unknown {
        plan.fail(run.project().into(), "the record was cut off, so later changes are not known");
    }
    let is_named = |edit| paths.is_empty() || paths.iter().any(|path| target.is_below(edit, path));
    let mut own_edits = edits.iter().filter(|edit| !edit.cause.is_outside());
    plan.is_partial = own_edits
        .any(|edit| (edit.checkpoint < checkpoint || !is_named(edit)) && is_notable(run, edit));
    if !paths.is_empty() {
        plan.advice.extend(advice_on_moves(run, edits, checkpoint, paths));
    }
    for edit in unrecorded_edits.iter().filter(|edit| !edit.cause.is_outside() && is_named(edit)) {
        let Some(root) = run.launch.covered_roots().nth(edit.root) else { continue };
        let path = &edit.change.path;
        let aim =
            Tree::find(&working_copy.objects, run.checkpoints[checkpoint].trees[edit.root], path)?;
        if is_notable(run, edit) && !is_same(&working_copy.node_at(root.path.path(), path)?, &aim) {
            plan.fail(root.path.path().join(path), CHANGED_AFTER_CUT_OFF);
        }
    }
    Ok(plan)
}

/// Says which files the run had moved into `paths` since `checkpoint`, and so are now in neither place.
fn advice_on_moves(
    run: &Timeline,
    edits: &[Edit],
    checkpoint: usize,
    paths: &[PathBuf],
) -> Option<String> {
    let is_named =
        |file: &Path| paths.iter().any(|path| run.project().join(file).starts_with(path));
    let diff = Diff::with_renames(run, edits.iter().filter(|edit| edit.checkpoint >= checkpoint));
    let renames = diff.files.iter().filter_map(|file| file.rename.as_ref());
    let missing = renames.filter(|rename| {
        is_named(&rename.to)
            && !is_named(&rename.from)
            && !run.project().join(&rename.from).exists()
    });
    let old_paths = first_few(missing.map(|rename| rename.from.display().to_string()), 3);
    (!old_paths.is_empty()).then(|| {
        format!("the run had moved files there; to have them back, also undo their old paths: {old_paths}")
    })
}

/// Whether an edit is one that the user would miss: of a file, a ref or what is staged.
fn is_notable(run: &Timeline, edit: &Edit) -> bool {
    match edit.is_in_git_dir {
        true => crate::git::moves_ref_or_index(run, edit),
        false => edit.change.files() != (false, false),
    }
}

fn suggest_earlier_run(context: &Context<'_>, project: &Path, run: &Timeline) -> Result<(), Error> {
    let earlier = runs::in_project(context.machine, project)?
        .skip_while(|other| other.id() != run.id())
        .skip(1)
        .find(|other| other.changes().is_ok_and(|changes| !changes.is_empty()));
    if let Some(earlier) = earlier {
        let id = earlier.id();
        context.reporter.note(&format!("for the run before this one: `runpen undo {id}`"));
    }
    Ok(())
}
