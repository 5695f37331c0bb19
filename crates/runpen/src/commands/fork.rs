//! `runpen fork`: goes on from a step of a run, and prints how that came out.

use std::io::{IsTerminal, stdin, stdout};
use std::path::PathBuf;

use runpen_checkpoint::TodaysFiles;
use runpen_config::AccessFlags;
use runpen_config::settings::Settings;
use runpen_host::{Error, Machine};
use runpen_report::splice_failure;
use runpen_run::{Access, ForkOptions, ForkOutput, Port, ResourceLimits, SpendingRules};
use runpen_store::Exit;
use runpen_timeline::{Timeline, runs};
use serde_json::json;

use crate::args::{ForkArgs, ForkFlags};
use crate::findings::RunReporter;
use crate::output;
use crate::output::Stderr;
use crate::report::cost::exit_of;
use crate::report::{outcome, summary};

/// The flags and the settings that all forks of one command share.
pub struct ForkConfig<'a> {
    flags: &'a ForkFlags,
    access: Access,
    settings: Settings,
    resources: ResourceLimits,
    spending: SpendingRules,
    with: TodaysFiles,
    check_files: TodaysFiles,
    agent: Option<PathBuf>,
}

impl<'a> ForkConfig<'a> {
    pub fn new(
        machine: &Machine,
        parent: &Timeline,
        flags: &'a ForkFlags,
        ports: &[Port],
    ) -> Result<Self, Error> {
        if flags.prompt.as_ref().is_some_and(|prompt| prompt.trim().is_empty()) {
            return Err(Error::usage("the prompt is empty").hint("leave out `--prompt`"));
        }
        let access_flags = AccessFlags {
            net: flags.net,
            allow_host: &flags.allow_host,
            env: &flags.env,
            secrets: &flags.secret,
            ports,
        };
        let (access, settings) =
            runpen_config::fork_access(machine, parent, &access_flags, &Stderr)?;
        let resources = flags.bounds.for_restart(parent, settings.bounds);
        let spending = runpen_config::spending_rules(machine, &settings, flags.caps);
        let cwd = runpen_host::current_folder()?;
        let with = runpen_config::todays_files(parent.project(), &cwd, &flags.with)?;
        let check_files = runpen_config::todays_files(parent.project(), &cwd, &flags.verify_with)?;
        let agent =
            flags.agent.as_ref().map(|program| runpen_config::program::name_or_path(&cwd, program));
        Ok(Self { flags, access, settings, resources, spending, with, check_files, agent })
    }

    /// The options of one fork.
    pub fn options(&'a self, step: u32, model: Option<&'a str>) -> ForkOptions<'a> {
        let output = if self.flags.json {
            ForkOutput::Stderr
        } else if stdin().is_terminal() && stdout().is_terminal() {
            ForkOutput::Terminal
        } else {
            ForkOutput::Stdout
        };
        ForkOptions {
            // Nothing can differ before the first request, so step 0 means step 1.
            step: step.max(1),
            model,
            prompt: self.flags.prompt.as_deref(),
            providers: &self.settings.providers,
            access: &self.access,
            spending: &self.spending,
            resources: self.resources,
            fallback: runpen_config::fallback_backend,
            with: &self.with,
            agent: self.agent.as_deref(),
            setup: None,
            check: self.flags.verify.as_deref(),
            check_files: &self.check_files,
            cluster: None,
            output,
            comparison: runpen_compare::own_comparison(),
        }
    }
}

pub fn fork(machine: &Machine, parent: Timeline, args: &ForkArgs) -> Result<Exit, Error> {
    let config = ForkConfig::new(machine, &parent, &args.flags, &args.port)?;
    let options = config.options(args.from, args.model.as_deref());
    let reporter = RunReporter::new(machine, parent.project());
    let finished = runpen_run::fork(machine, parent.into(), &options, &reporter)?;
    summary::print(machine, &finished, reporter);
    let exit = exit_of(&finished);
    let id = finished.id.unwrap_or_default();
    // No run is removed now, since the user has yet to look at the fork's siblings.
    runpen_archive::count_toward_quota(machine, &id);
    let run = finished.timeline.map_or_else(|| runs::open(machine, &id), Ok)?;
    output::print_stderr(&outcome::fork_lines(&run)?);
    if args.flags.json {
        let mut report = json!(outcome::Outcome::of(&run)?);
        report["id"] = json!(id);
        report["parent"] = json!(run.launch.parent);
        report["from"] = json!(options.step);
        output::print_json(&report)?;
    }
    Ok(match run.fork_check() {
        None if exit != Exit::SUCCESS => exit,
        // The summary has said why. Whatever the agent did then, it was not asked for.
        _ if splice_failure(&run).is_some() => Exit::Code(1),
        None | Some((_, Exit::SUCCESS, _)) => Exit::SUCCESS,
        Some(_) => Exit::Code(1),
    })
}
