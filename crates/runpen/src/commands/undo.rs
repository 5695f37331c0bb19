//! `runpen undo` and `runpen redo`

use std::path::{Path, PathBuf};

use runpen_branch::Branch;
use runpen_host::{Error, Machine, Silent};
use runpen_store::{Exit, Store, is_run_id};
use runpen_timeline::runs;
use runpen_undo::{BackTo, Context, Report, UndoOptions};

use crate::args::{RedoArgs, UndoArgs, WriteFlags};
use crate::findings::RunReporter;
use crate::output::Stderr;
use crate::report::undo::{print_report, print_reports};

pub fn undo(machine: &Machine, project: &Path, cwd: &Path, args: &UndoArgs) -> Result<Exit, Error> {
    let (run, paths) = split_run_from_paths(machine, project, cwd, &args.words);
    if let Some(name) = run.filter(|name| *name != "last" && cwd.join(name).exists()) {
        return Err(Error::usage(format!("`{name}` is both a branch and a path")).hint(format!(
            "for the path, write `./{name}`; for the branch, name its run, from `runpen list`"
        )));
    }
    if args.session {
        return undo_session(machine, project, run, paths, &args.flags);
    }
    let options = UndoOptions {
        run,
        back_to: match args.to {
            Some(step) => BackTo::Step(step),
            None if args.last_prompt => BackTo::LastPrompt,
            None => BackTo::Start,
        },
        paths: paths.iter().map(|path| runpen_files::absolute_path(cwd, path)).collect(),
        suggests_earlier_run: args.words.is_empty() && !args.flags.json,
    };
    let report = runpen_undo::undo(&context(machine, &args.flags), project, &options)?;
    print_report_and_warnings(machine, project, &report, &args.flags)
}

fn undo_session(
    machine: &Machine,
    project: &Path,
    run: Option<&str>,
    paths: &[PathBuf],
    flags: &WriteFlags,
) -> Result<Exit, Error> {
    if !paths.is_empty() {
        return Err(Error::usage("`--session` takes back whole runs").hint("leave out the paths"));
    }
    let run = runs::find(machine, project, run.unwrap_or("last"))?;
    let reports = runpen_undo::undo_session(&context(machine, flags), project, run)?;
    let reporter = RunReporter::new(machine, project);
    for report in &reports {
        warn_of_box_made(machine, project, report, &reporter);
    }
    print_reports(&reports, flags)
}

pub fn redo(machine: &Machine, project: &Path, args: &RedoArgs) -> Result<Exit, Error> {
    let folder = match &args.branch {
        Some(name) => Branch::find(&machine.state, project, name)
            .and_then(|branch| branch.copy_of(project))
            .ok_or_else(|| {
                Error::not_found(format!("there is no branch `{name}`")).hint("runpen list")
            })?,
        None => project.into(),
    };
    let report = runpen_undo::redo(&context(machine, &args.flags), folder.components().as_path())?;
    print_report_and_warnings(machine, project, &report, &args.flags)
}

/// Prints the report, and then warns of the written files that are a box's and that the host may run.
pub(super) fn print_report_and_warnings(
    machine: &Machine,
    project: &Path,
    report: &Report,
    flags: &WriteFlags,
) -> Result<Exit, Error> {
    let reporter = RunReporter::new(machine, project);
    warn_of_box_made(machine, project, report, &reporter);
    print_report(report, flags)
}

fn warn_of_box_made(machine: &Machine, project: &Path, report: &Report, reporter: &RunReporter) {
    if report.has_written() {
        // The files are written by now, so a broken settings file must not hide the warnings.
        let settings = runpen_config::settings::load(machine, project, &Silent);
        let watched = settings.map(|settings| settings.watch).unwrap_or_default();
        runpen_audit::warn_of_restored_files(
            machine,
            &report.roots,
            &watched,
            &report.box_made,
            reporter,
        );
    }
}

/// For a command that writes nothing, and so runs no key helper.
pub(super) fn reading_context(machine: &Machine) -> Context<'_> {
    let flags = WriteFlags { dry_run: true, ..WriteFlags::default() };
    Context { provider_keys: &runpen_config::keys_of_run, ..context(machine, &flags) }
}

pub(super) fn context<'a>(machine: &'a Machine, flags: &WriteFlags) -> Context<'a> {
    Context {
        machine,
        provider_keys: &|machine, run| {
            let keys = runpen_config::keys_of_run(machine, run);
            runpen_run::add_helpers_keys(keys, machine, run, &Stderr)
        },
        trusted_places: &runpen_run::trusted_places,
        reporter: &Stderr,
        is_dry_run: flags.dry_run,
        is_forced: flags.force,
        writes_markers: flags.markers,
    }
}

/// The first word names a run if it is `last` or a branch's name, or is the start of a run's id and no
/// file's name.
fn split_run_from_paths<'a>(
    machine: &Machine,
    project: &Path,
    cwd: &Path,
    words: &'a [PathBuf],
) -> (Option<&'a str>, &'a [PathBuf]) {
    let starts_an_id = |word: &str| {
        let ids = Store::open(&machine.store).ok().and_then(|store| store.run_ids().ok());
        word.len() >= 4 && ids.is_some_and(|ids| ids.iter().any(|id| id.starts_with(word)))
    };
    if let Some((first, rest)) = words.split_first()
        && let Some(word) = first.to_str()
        && (word == "last"
            || Branch::find(&machine.state, project, word).is_some()
            || !cwd.join(word).exists() && (is_run_id(word) || starts_an_id(word)))
    {
        (Some(word), rest)
    } else {
        (None, words)
    }
}
