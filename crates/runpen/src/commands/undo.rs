//! `runpen undo` and `runpen redo`

use std::path::{Path, PathBuf};

use runpen_host::{Error, Machine, Silent};
use runpen_store::{Exit, Store, is_run_id};
use runpen_undo::{BackTo, Context, Report, UndoOptions};

use crate::args::{UndoArgs, WriteFlags};
use crate::findings::RunReporter;
use crate::output::Stderr;
use crate::report::undo::print_report;

pub fn undo(machine: &Machine, project: &Path, cwd: &Path, args: &UndoArgs) -> Result<Exit, Error> {
    let (run, paths) = split_run_from_paths(machine, cwd, &args.words);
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

pub fn redo(machine: &Machine, project: &Path, flags: &WriteFlags) -> Result<Exit, Error> {
    let report = runpen_undo::redo(&context(machine, flags), project)?;
    print_report_and_warnings(machine, project, &report, flags)
}

/// Prints the report, and then warns of the written files that are a box's and that the host may run.
pub(super) fn print_report_and_warnings(
    machine: &Machine,
    project: &Path,
    report: &Report,
    flags: &WriteFlags,
) -> Result<Exit, Error> {
    let reporter = RunReporter::new(machine, project);
    if report.has_written() {
        // The files are written by now, so a broken settings file must not hide the warnings.
        let settings = runpen_config::settings::load(machine, project, &Silent);
        let watched = settings.map(|settings| settings.watch).unwrap_or_default();
        runpen_audit::warn_of_restored_files(
            machine,
            &report.roots,
            &watched,
            &report.box_made,
            &reporter,
        );
    }
    print_report(report, flags)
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
    }
}

/// The first word names a run if it is `last`, or is the start of a run's id and no file's name.
fn split_run_from_paths<'a>(
    machine: &Machine,
    cwd: &Path,
    words: &'a [PathBuf],
) -> (Option<&'a str>, &'a [PathBuf]) {
    let starts_an_id = |word: &str| {
        let ids = Store::open(&machine.store).ok().and_then(|store| store.run_ids().ok());
        word.len() >= 4 && ids.is_some_and(|ids| ids.iter().any(|id| id.starts_with(word)))
    };
    if let Some((first, rest)) = words.split_first()
        && let Some(word) = first.to_str()
        && (word == "last" || !cwd.join(word).exists() && (is_run_id(word) || starts_an_id(word)))
    {
        (Some(word), rest)
    } else {
        (None, words)
    }
}
