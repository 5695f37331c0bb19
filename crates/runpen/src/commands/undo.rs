//! `runpen undo` and `runpen redo`

use std::path::{Path, PathBuf};

use runpen_run::{Error, Machine, keys_today, quoted};
use runpen_store::{Exit, Moment, Status, Store};
use runpen_timeline::{Edit, Timeline};
use runpen_undo::{Outcome, Plan, Present, Scope, Undos};

use crate::args::{Undo, Writing};
use crate::report::undo::{Deed, Report, beyond_reach};
use crate::{output, runs};

/// A run to take back.
struct Target {
    run: Timeline,
    history: Vec<Edit>,
    /// So many of those are in its record. The rest came after a kill had cut that off.
    recorded: usize,
}

impl Target {
    fn of(machine: &Machine, mut run: Timeline) -> Result<Self, Error> {
        let (own, taken) = (run.run.summary.clone(), run.checkpoints.len());
        // After a later run, today's files say little of this one.
        if run.run.status == Status::Interrupted
            && runs::in_project(machine, own.project.path())?
                .next()
                .is_some_and(|it| it.run.summary.id == own.id)
            && let Err(error) =
                runpen_run::end_with_today(machine, &Store::open(&machine.store)?, &mut run)
        {
            output::warning(&format!(
                "cannot look for what changed after the record was cut off: {error}"
            ));
        }
        let history = runs::history(machine, &run)?;
        Ok(Self { recorded: history.partition_point(|it| it.checkpoint + 1 < taken), run, history })
    }
}

pub fn undo(machine: &Machine, project: &Path, cwd: &Path, args: &Undo) -> Result<Exit, Error> {
    let is_id = |word: &&str| {
        *word == "last"
            || word.len() >= 4
                && word.bytes().all(|it| it.is_ascii_hexdigit())
                && !cwd.join(word).exists()
    };
    let named = args.words.first().and_then(|it| it.to_str()).filter(is_id);
    let paths: Vec<_> =
        args.words[named.iter().len()..].iter().map(|it| runs::absolute(cwd, it)).collect();
    if paths.is_empty()
        && args.to.is_none()
        && !args.last_prompt
        && let Some(status) = undo_apply(machine, project, named, &args.how)?
    {
        return Ok(status);
    }
    let Target { run, mut history, recorded } = match named.filter(|it| *it != "last") {
        Some(id) => Target::of(machine, runs::find(machine, project, id)?)?,
        None => newest_that_wrote(machine, project, &paths)?,
    };
    runs::refuse_imported(&run)?;
    let (id, checkpoint) = (&run.run.summary.id, checkpoint_of(&run, args)?);
    let is_touched = |path: &&PathBuf| history.iter().any(|it| touches(&run, it, path));
    if let Some(path) = paths.iter().find(|it| !is_touched(it)) {
        return Err(Error::new(format!("run {id} did not change `{}`", path.display()))
            .hint(format!("runpen why {}", quoted(path))));
    } else if run.run.status == Status::Running
        && !is_idle(&run)
        && !args.how.force
        && !args.how.dry_run
    {
        return Err(Error::new(format!("the agent of run {id} is at work"))
            .hint("wait until it is idle, or interrupt it"));
    }

    let store = Store::open(&machine.store)?;
    let (objects, keys) =
        (store.pack_on_top_of(run.run.objects.clone()), keys_today(machine, &run));
    let (present, undos) = (
        Present { objects: &objects, keys: &keys },
        Undos::open(&store, run.run.summary.project.path())?,
    );
    finish_interrupted(&undos, &present, &args.how)?;
    // Nobody saw who made these, so they go back only by force.
    let unseen = if args.how.force { Vec::new() } else { history.split_off(recorded) };
    let mut plan = runpen_undo::plan(
        &run,
        &history,
        &Scope { checkpoint, paths: &paths, is_forced: args.how.force },
        &present,
    )?;
    let is_wanted =
        |it: &&Edit| paths.is_empty() || paths.iter().any(|path| touches(&run, it, path));
    let unseen =
        run.net_changes(unseen.iter().filter(|it| !it.cause.is_outside()).filter(is_wanted));
    plan.left.extend(unseen.iter().map(|it| {
        let why = "it changed after the record was cut off; `--force` takes back all that did, in git too";
        (run.run.summary.project.path().join(&it.path), why.into())
    }));
    if plan.entries.is_empty()
        && plan.left.is_empty()
        && named.is_none()
        && paths.is_empty()
        && !args.how.json
    {
        let mut earlier =
            runs::in_project(machine, project)?.skip_while(|it| it.run.summary.id != *id).skip(1);
        if let Some(earlier) = earlier.find(|it| it.changes().is_ok_and(|all| !all.is_empty())) {
            output::note(&format!(
                "for the run before this one: `runpen undo {}`",
                earlier.run.summary.id
            ));
        }
    }
    let beyond = if paths.is_empty() { beyond_reach(&run, checkpoint) } else { Vec::new() };
    let report = Report { run: &run, deed: Deed::Undo, how: &args.how, beyond };
    write(&report, plan, |plan| undos.undo(id, plan, &present))
}

/// `None` unless the newest thing done to the project is to apply a fork, and that one if it is `named`.
fn undo_apply(
    machine: &Machine,
    project: &Path,
    named: Option<&str>,
    how: &Writing,
) -> Result<Option<Exit>, Error> {
    let store = Store::open(&machine.store)?;
    let undos = Undos::open(&store, project)?;
    let Some((applied_us, journal)) = undos.newest()?.and_then(|it| Some((it.applied_us?, it)))
    else {
        return Ok(None);
    };
    let is_meant = match named.filter(|it| *it != "last") {
        Some(id) => journal.run.starts_with(id),
        None => !newest_that_wrote(machine, project, &[])
            .is_ok_and(|it| it.run.run.summary.started_us > applied_us),
    };
    if !is_meant {
        return Ok(None);
    }
    let run = runs::open(machine, &journal.run)?;
    let (objects, keys) =
        (store.pack_on_top_of(run.run.objects.clone()), keys_today(machine, &run));
    let present = Present { objects: &objects, keys: &keys };
    finish_interrupted(&undos, &present, how)?;
    let report = Report { run: &run, deed: Deed::Undo, how, beyond: Vec::new() };
    write(&report, Undos::plan_redo(&journal, &present)?, |plan| {
        undos.undo(&journal.run, plan, &present)
    })
    .map(Some)
}

pub fn redo(machine: &Machine, project: &Path, how: &Writing) -> Result<Exit, Error> {
    let store = Store::open(&machine.store)?;
    let undos = Undos::open(&store, project)?;
    let Some(journal) = undos.newest()? else {
        return Err(Error::new("there is no undo to take back in this project")
            .hint("`redo` follows an `undo`; to run a recording again: `runpen replay`"));
    };
    let run = runs::open(machine, &journal.run)?;
    let (objects, keys) =
        (store.pack_on_top_of(run.run.objects.clone()), keys_today(machine, &run));
    let present = Present { objects: &objects, keys: &keys };
    let report = Report { run: &run, deed: Deed::Redo, how, beyond: Vec::new() };
    if journal.is_redo && !journal.is_finished && !how.dry_run {
        return report.tell(&Plan::default(), &undos.finish(journal, &present)?);
    }
    write(&report, Undos::plan_redo(&journal, &present)?, |plan| {
        undos.redo(&journal.run, plan, &present)
    })
}

pub fn write(
    report: &Report<'_>,
    mut plan: Plan,
    carry_out: impl FnOnce(Plan) -> std::io::Result<Outcome>,
) -> Result<Exit, Error> {
    let entries = std::mem::take(&mut plan.entries);
    let outcome = match report.is_stopped_by(&plan) || report.how.dry_run {
        true => Outcome { done: entries, left: Vec::new() },
        false => carry_out(Plan { entries, conflicts: plan.conflicts.clone(), ..Plan::default() })?,
    };
    report.tell(&plan, &outcome)
}

pub fn finish_interrupted(
    undos: &Undos,
    present: &Present<'_>,
    how: &Writing,
) -> Result<(), Error> {
    if let Some(journal) = undos.newest()?.filter(|it| !it.is_finished && !how.dry_run) {
        let (run, outcome) = (journal.run.clone(), undos.finish(journal, present)?);
        output::note(&format!(
            "finished what was interrupted for run {run}: {}",
            output::counted(outcome.done.len(), "path")
        ));
    }
    Ok(())
}

fn touches(run: &Timeline, edit: &Edit, path: &Path) -> bool {
    run.run.summary.project.path().join(run.path_of(edit)).starts_with(path)
}

fn newest_that_wrote(
    machine: &Machine,
    project: &Path,
    paths: &[PathBuf],
) -> Result<Target, Error> {
    for run in runs::in_project(machine, project)? {
        let target = Target::of(machine, run)?;
        let Target { run, history, .. } = &target;
        // What it is writing is in no checkpoint yet, and an earlier run is not what is meant.
        let is_at_work = run.run.status == Status::Running && !is_idle(run);
        // Looking at a repository writes its index.
        let counts = |it: &&Edit| {
            !(it.is_gits && it.change.path.ends_with("index")
                || paths.is_empty() && it.cause.is_outside())
        };
        if is_at_work && paths.is_empty()
            || history
                .iter()
                .filter(counts)
                .any(|it| paths.is_empty() || paths.iter().any(|path| touches(run, it, path)))
        {
            return Ok(target);
        }
    }
    let what = paths.first().map_or("a file".into(), |it| format!("`{}`", it.display()));
    Err(Error::new(format!("no recorded run in `{}` changed {what}", project.display()))
        .hint("runpen list --all"))
}

/// Its place among the run's checkpoints.
fn checkpoint_of(run: &Timeline, args: &Undo) -> Result<usize, Error> {
    let id = &run.run.summary.id;
    if let Some(parent) = &run.launch.parent {
        return Err(Error::new(format!(
            "run {id} worked on a copy, so it changed none of your files"
        ))
        .hint(format!("runpen undo {parent}")));
    }
    let last_prompt = run.prompts().last().map(|(step, _)| *step).filter(|_| args.last_prompt);
    let step = args.to.or(last_prompt).unwrap_or(0);
    runs::check_step(run, step)?;
    let found = run
        .checkpoints
        .iter()
        .position(|it| it.moment == Moment::Step(step) && !it.trees.is_empty());
    found.ok_or_else(|| {
        Error::new(format!("run {id} has no checkpoint of its files at step {step}"))
            .hint(format!("runpen show {id}"))
    })
}

/// The model has had its last word, and no command is running but in the background.
fn is_idle(run: &Timeline) -> bool {
    let last = run.exchanges.iter().rfind(|it| it.request.step.is_some());
    let is_busy = run.commands.iter().any(|it| it.exit.is_none() && !run.is_background(it));
    // An interrupt leaves a call with no result, and nothing under way.
    !is_busy && last.is_none_or(|it| it.response.is_some())
}
