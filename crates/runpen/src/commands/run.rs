//! `runpen AGENT`, `runpen exec` and `runpen shell`: a live run, or with `--dry-run` its preview.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use runpen_archive::QuotaKeeper;
use runpen_config::{AgentChoice, LiveConfig, Quota, RunFlags};
use runpen_host::{Error, Machine};
use runpen_run::{Continuation, Finished, LiveOptions, MakeRoom};
use runpen_store::Exit;

use crate::findings::RunReporter;
use crate::output::Stderr;
use crate::report::cost::exit_of;
use crate::report::{dry_run, summary};
use crate::{output, verbose_log};

pub fn run(
    machine: &Machine,
    cwd: &Path,
    project: PathBuf,
    flags: &RunFlags,
    choice: AgentChoice,
) -> Result<Exit, Error> {
    let verbose = flags.verbose || runpen_config::is_verbose_by_setting(machine, &project);
    let flags = &RunFlags { verbose, ..flags.clone() };
    start(machine, flags, || {
        runpen_config::resolve_live(machine, cwd, project, flags, choice, &Stderr)
    })
}

/// Carries out the run whose options `resolve` gives, or as `flags` say, only describes it.
pub fn start(
    machine: &Machine,
    flags: &RunFlags,
    resolve: impl FnOnce() -> Result<LiveConfig, Error>,
) -> Result<Exit, Error> {
    if flags.dry_run {
        let options = resolve()?.options;
        output::print(&describe(machine, &options)?)?;
        if let Some(name) = &options.branch {
            output::note(&format!(
                "in the project's place, the box would have the branch `{name}`"
            ));
        }
        return Ok(Exit::SUCCESS);
    }
    if !flags.verbose {
        return Ok(exit_of(&record(machine, &resolve()?)?));
    }

    let log = verbose_log::start(machine);
    let outcome = resolve().and_then(|config| {
        // The agent's arguments are left out of the log, since they may hold a prompt.
        if let Ok(plan) =
            describe(machine, &LiveOptions { args: Vec::new(), ..config.options.clone() })
        {
            tracing::info!("the plan:\n{}", anstream::adapter::strip_str(plan.trim_end()));
        }
        record(machine, &config)
    });
    if let Err(error) = &outcome {
        tracing::info!(kind = ?error.kind(), "error: {error}");
    }
    match log {
        Ok(file) => output::note(&format!("the log for a bug report is `{}`", file.display())),
        Err(error) => output::warning(&format!("cannot write the log: {error}")),
    }
    Ok(exit_of(&outcome?))
}

/// Runs the agent, prints the summary, and keeps the store to its quota.
pub fn record(machine: &Machine, config: &LiveConfig) -> Result<Finished, Error> {
    let reporter = RunReporter::new(machine, &config.options.project);
    let keeper = Arc::new(Mutex::new(QuotaKeeper::new(machine)));
    if let Some(Continuation { run, .. }) = &config.options.continuation {
        let (id, title) = (run.id(), output::one_line(&run.record.summary.title, 60));
        output::note(&format!(
            "going on from run {id} (\"{title}\"); the model has that conversation, but the screen shows only what is new"
        ));
    }
    let make_room = room_maker(machine.clone(), config.quota.clone(), keeper.clone());
    let finished = runpen_run::run_live(machine, &config.options, Some(make_room), &reporter)?;
    summary::print(machine, &finished, reporter);
    if let Some(id) = &finished.id {
        match config.quota.current(machine) {
            Ok(quota) => keeper.lock().finish(id, quota, &Stderr),
            Err(error) => output::warning(&format!("cannot keep the store to its quota: {error}")),
        }
    }
    Ok(finished)
}

/// Settings that cannot be read, as while the user edits them, set no quota.
fn room_maker(machine: Machine, quota: Quota, keeper: Arc<Mutex<QuotaKeeper>>) -> MakeRoom {
    Arc::new(move |id| keeper.lock().make_room(id, quota.current(&machine).ok().flatten()))
}

/// What the run's box could read, write and reach.
fn describe(machine: &Machine, options: &LiveOptions) -> Result<String, Error> {
    Ok(dry_run::render(machine, options, &runpen_run::preview(machine, options)?))
}
