//! One trial, in a process of its own: a fork with its check, and whether its result can be believed.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use runpen_checkpoint::TodaysFiles;
use runpen_config::{AccessFlags, Bounds, CapFlags};
use runpen_cost::{Cost, SharedBudget};
use runpen_host::{Error, ErrorKind, Level, Machine, Reporter, Silent};
use runpen_pod::Cluster;
use runpen_report::evaluation::TrialResult;
use runpen_report::limit_reached;
use runpen_run::{Finished, ForkOptions, ForkOutput};
use runpen_store::{Ending, Exit, GapKind};
use runpen_timeline::{Timeline, runs};
use serde::{Deserialize, Serialize};

/// Names the file with the [`TrialSpec`], in a process that `eval` has started for one.
pub const SPEC_VARIABLE: &str = "RUNPEN_TRIAL";
/// The statuses by which a shell says that it could not start the check's program.
const NOT_STARTED: [Exit; 2] = [Exit::Code(126), Exit::Code(127)];
/// The words in which providers refuse a conversation for its length.
const TOO_LONG: [&str; 5] =
    ["too long", "context length", "context window", "context size", "maximum number of tokens"];
/// A trial that has not ended so long after it was told to is killed.
const END_GRACE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Trial,
    /// Only the set-up and the check.
    CheckAtStart,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TrialSpec {
    pub work: Work,
    pub run: String,
    pub step: u32,
    pub model: Option<String>,
    pub prompt: Option<String>,
    pub with: TodaysFiles,
    pub agent: Option<PathBuf>,
    pub setup: Option<String>,
    pub check: String,
    pub check_files: TodaysFiles,
    pub caps: CapFlags,
    pub budget: SharedBudget,
    pub cluster: Option<Cluster>,
    /// Groups the forks of one task in the viewer.
    pub comparison: String,
}

/// What one try came to.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub result: TrialResult,
    /// Whether another try may not meet the result's error.
    pub is_worth_retrying: bool,
    pub warnings: BTreeSet<String>,
}

impl Report {
    pub fn of_error(error: &Error) -> Self {
        if error.kind() == ErrorKind::Interrupted {
            return Self::default();
        }
        let message = [error.to_string()].into_iter().chain(error.hints().iter().cloned());
        Self {
            result: TrialResult {
                error: Some(Vec::from_iter(message).join("; ")),
                ..TrialResult::default()
            },
            is_worth_retrying: !matches!(
                error.kind(),
                ErrorKind::Usage | ErrorKind::Settings | ErrorKind::NotFound
            ),
            ..Self::default()
        }
    }
}

#[derive(Default)]
struct Warnings(Mutex<BTreeSet<String>>);

impl Reporter for Warnings {
    fn report(&self, level: Level, message: &str) {
        if matches!(level, Level::Warning | Level::Finding) {
            self.0.lock().insert(message.into());
        }
    }
}

/// The file that describes this process's trial, if `eval` has started it for one.
pub fn own_trial() -> Option<PathBuf> {
    std::env::var_os(SPEC_VARIABLE).map(PathBuf::from)
}

/// Carries out the trial in `spec_file`, and returns its report as JSON.
pub fn run_trial(
    machine: &Machine,
    spec_file: &std::path::Path,
    access: &AccessFlags<'_>,
) -> Result<serde_json::Value, Error> {
    std::thread::spawn(end_with_parent);
    let spec: TrialSpec =
        serde_json::from_slice(&fs_err::read(spec_file)?).map_err(std::io::Error::from)?;
    let warnings = Warnings::default();
    let mut report =
        spec.run(machine, access, &warnings).unwrap_or_else(|error| Report::of_error(&error));
    report.warnings.append(&mut warnings.0.lock());
    Ok(serde_json::json!(report))
}

/// The parent holds this process's input open. Once it is gone, nobody counts what a trial spends.
fn end_with_parent() {
    let _ = std::io::stdin().read(&mut [0]);
    let orphaned = std::time::Instant::now();
    loop {
        // Between two programs in the box, a signal may go unheeded.
        let signal = if orphaned.elapsed() < END_GRACE { Signal::SIGTERM } else { Signal::SIGKILL };
        let _ = kill(Pid::this(), signal);
        std::thread::sleep(Duration::from_millis(100));
    }
}

impl TrialSpec {
    /// Returns the errors that the trial would, before it starts anything.
    pub fn check(
        &self,
        machine: &Machine,
        parent: &Timeline,
        access: &AccessFlags<'_>,
    ) -> Result<(), Error> {
        let options = self.resolve(machine, parent, access)?;
        runpen_run::check_fork(machine, parent, &self.fork_options(&options))
    }

    fn run(
        &self,
        machine: &Machine,
        access: &AccessFlags<'_>,
        reporter: &dyn Reporter,
    ) -> Result<Report, Error> {
        let parent = runs::open(machine, &self.run)?;
        let resolved = self.resolve(machine, &parent, access)?;
        let options = self.fork_options(&resolved);
        if self.work == Work::CheckAtStart {
            let exit = runpen_run::check_at_start(machine, parent.into(), &options, reporter)?.exit;
            if NOT_STARTED.contains(&exit) {
                reporter.warn(&format!(
                    "before the agent's work, `{}` cannot be started ({exit}); if it lacks a dependency, add `setup` to the suite, or `--trust` for a bundle",
                    self.check
                ));
            }
            let result =
                TrialResult { passed: Some(exit == Exit::SUCCESS), ..TrialResult::default() };
            return Ok(Report { result, ..Report::default() });
        }
        let Finished { id, timeline, capped, .. } =
            runpen_run::fork(machine, parent.into(), &options, reporter)?;
        let id = id.unwrap_or_default();
        runpen_archive::count_toward_quota(machine, &id);
        if let Some(error) = capped.as_ref().and_then(|capped| capped.stop.error()) {
            return Err(error);
        }
        if capped.is_some() && self.budget.reached_cap().is_some() {
            // The trial had no fair chance, so it is left for a later evaluation.
            return Ok(Report::default());
        }
        Ok(judge(&timeline.map_or_else(|| runs::open(machine, &id), Ok)?))
    }

    fn resolve(
        &self,
        machine: &Machine,
        parent: &Timeline,
        access: &AccessFlags<'_>,
    ) -> Result<Resolved, Error> {
        let (access, settings) = runpen_config::fork_access(machine, parent, access, &Silent)?;
        let mut spending = runpen_config::spending_rules(machine, &settings, self.caps);
        // With a cap of its own, a trial refuses a model that has no price.
        spending.caps.dollars = spending.caps.dollars.or(self.budget.max_dollars);
        spending.shared = Some(self.budget.clone());
        let resources = Bounds::default().for_restart(parent, settings.bounds);
        Ok(Resolved { access, settings, spending, resources })
    }

    fn fork_options<'a>(&'a self, resolved: &'a Resolved) -> ForkOptions<'a> {
        ForkOptions {
            step: self.step,
            model: self.model.as_deref(),
            prompt: self.prompt.as_deref(),
            providers: &resolved.settings.providers,
            access: &resolved.access,
            spending: &resolved.spending,
            resources: resolved.resources,
            fallback: runpen_config::fallback_backend,
            with: &self.with,
            agent: self.agent.as_deref(),
            setup: self.setup.as_deref(),
            check: Some(&self.check),
            check_files: &self.check_files,
            cluster: self.cluster.as_ref(),
            output: ForkOutput::Stderr,
            comparison: Some(self.comparison.clone()),
        }
    }
}

/// What today's settings give a trial.
struct Resolved {
    access: runpen_run::Access,
    settings: runpen_config::settings::Settings,
    spending: runpen_run::SpendingRules,
    resources: runpen_run::ResourceLimits,
}

/// A trial has passed or failed only if its agent had the history, a model that answered, and its box to the end.
fn judge(run: &Timeline) -> Report {
    let times = run.checkpoint_times.first().zip(run.checkpoint_times.last());
    let mut result = TrialResult {
        run: Some(run.id().into()),
        stopped: limit_reached(run),
        cost: Cost::of_run(&run.record.summary).dollars(),
        steps: run.steps(),
        duration_ms: times.map_or(0, |(first, last)| last.saturating_sub(*first) / 1000),
        ..TrialResult::default()
    };
    let gaps = run.gaps();
    let gap_of = |kinds: &[GapKind]| {
        gaps.iter().find(|gap| kinds.contains(&gap.kind)).map(|gap| gap.message.clone())
    };
    let lost_box = gap_of(&[GapKind::Box, GapKind::Checkpoint, GapKind::Interrupted])
        .map(|message| (message, true));
    let hung_call = || {
        let last = run.exchanges.iter().rfind(|exchange| exchange.request.step.is_some())?;
        let is_whole =
            last.response.as_ref().is_some_and(|answer| answer.ending == Ending::Complete);
        gap_of(&[GapKind::Stalled]).filter(|_| !is_whole)
    };
    let no_chance = || {
        let never_began = || gap_of(&[GapKind::OnlyErrors, GapKind::NoExchange, GapKind::Fork]);
        provider_failure(run).or_else(|| Some((hung_call().or_else(never_began)?, true)))
    };
    let (error, is_worth_retrying) = match (lost_box.or_else(no_chance), run.fork_check()) {
        (Some(failure), _) => failure,
        (None, None) => ("its check was not recorded".into(), true),
        (None, Some((_, exit, _))) => {
            result.passed = Some(exit == Exit::SUCCESS);
            return Report { result, ..Report::default() };
        }
    };
    result.error = Some(error);
    Report { result, is_worth_retrying, ..Report::default() }
}

/// How the provider failed at the last step, and whether that may pass.
fn provider_failure(run: &Timeline) -> Option<(String, bool)> {
    // The end of the run may have cut off one more try.
    let mut last_step =
        run.exchanges.iter().rev().filter(|exchange| exchange.request.step == Some(run.steps()));
    let (last, response, status) = last_step
        .find_map(|exchange| Some((exchange, exchange.response.as_ref()?, exchange.status()?)))?;
    if let Ending::Unreachable(cause) | Ending::Broken(cause) = &response.ending {
        return Some((format!("the provider failed: {cause}"), true));
    }
    let words = last.answer.error.as_deref();
    let message =
        format!("the provider answered with status {status}: {}", words.unwrap_or_default());
    Some((message, may_pass(status, words)?))
}

/// Whether a provider's failure may pass. `None` if there is none, or if the conversation has grown too
/// long, which is the agent's own doing.
fn may_pass(status: u16, error: Option<&str>) -> Option<bool> {
    let words = error.unwrap_or_default().to_lowercase();
    match status {
        413 => None,
        200 | 400 | 422 if TOO_LONG.iter().any(|phrase| words.contains(phrase)) => None,
        200..300 => error.map(|_| true),
        400..=404 | 422 => Some(false),
        _ => Some(true),
    }
}

#[test]
fn only_a_conversation_that_has_grown_too_long_counts_against_a_task() {
    for (status, error, expected) in [
        (200, None, None),
        (200, Some("Overloaded"), Some(true)),
        (400, Some("prompt is too long: 201000 tokens"), None),
        (400, Some("Your credit balance is too low"), Some(false)),
        (401, None, Some(false)),
        (429, None, Some(true)),
        (418, None, Some(true)),
    ] {
        assert_eq!(may_pass(status, error), expected, "{status} {error:?}");
    }
}
