//! How a fork came out: its check, its tokens and cost, and the size of its changes.

use std::io;

use runpen_checkpoint::patch;
use runpen_cost::Cost;
use runpen_dialect::Usage;
use runpen_store::{Event, Exit, GapKind};
use runpen_timeline::{ChangeKind, Timeline};
use serde::{Deserialize, Serialize};

/// What `fork --json` and `compare --json` print. Scripts rely on these keys.
#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    pub model: Option<String>,
    /// The fork's id. `None` if the fork never started.
    pub run: Option<String>,
    /// Whether the user's check passed. `None` if there was no check.
    pub passed: Option<bool>,
    pub exit_code: Option<i32>,
    pub steps: u32,
    pub usage: Usage,
    /// In dollars. `None` if a model has no price.
    pub cost: Option<f64>,
    /// `None` if the fork never started.
    pub cost_details: Option<Cost>,
    pub duration_ms: u64,
    /// The number of lines added.
    pub added: usize,
    /// The number of lines removed.
    pub removed: usize,
    /// Why the fork did not run to its end.
    pub error: Option<String>,
    /// What was left out of the requests, to fit them to their model and provider.
    pub lost: Vec<String>,
}

impl Outcome {
    /// The cost is that in the run's summary.
    pub fn of(run: &Timeline) -> io::Result<Self> {
        let last_step = run.exchanges.iter().rfind(|exchange| exchange.request.step.is_some());
        let model = match run.launch.fork.as_ref().and_then(|fork| fork.destination.as_ref()) {
            Some(destination) => Some(format!("{}/{}", destination.provider, destination.model)),
            None => last_step.and_then(|exchange| exchange.request.model.clone()),
        };
        let [added, removed] = changed_lines(run)?;
        let failure = splice_failure(run);
        let cost = Cost::of_run(&run.record.summary);
        Ok(Self {
            model,
            run: Some(run.id().into()),
            passed: run.fork_check().map(|(_, exit, _)| exit == Exit::SUCCESS && failure.is_none()),
            exit_code: run.exit.map(Exit::code),
            steps: run.steps(),
            usage: run.usage(),
            cost: cost.dollars(),
            cost_details: Some(cost),
            duration_ms: run.checkpoint_times.last().map_or(0, |micros| micros / 1000),
            added,
            removed,
            error: limit_reached(run).or(failure).or_else(|| last_step?.answer.error.clone()),
            lost: lost_in_translation(run),
        })
    }
}

/// How many lines the whole run added, and how many it removed.
fn changed_lines(run: &Timeline) -> io::Result<[usize; 2]> {
    let [mut all_added, mut all_removed] = [0, 0];
    let changes = run.net_changes(run.history()?.iter());
    for change in changes.iter().filter(|change| ChangeKind::of(change).is_some()) {
        let [added, removed] = patch(&run.record.objects, change)?.counts.unwrap_or_default();
        all_added += added;
        all_removed += removed;
    }
    Ok([all_added, all_removed])
}

/// What was left out of a fork's requests, to fit them to their model and provider.
pub fn lost_in_translation(run: &Timeline) -> Vec<String> {
    let lost = run.record.records.iter().filter_map(|record| match &record.event {
        Event::Lost { what } => Some(what.clone()),
        _ => None,
    });
    lost.collect()
}

/// Says which cap stopped a run, if one did.
pub fn limit_reached(run: &Timeline) -> Option<String> {
    run.record.records.iter().find_map(|record| match &record.event {
        Event::Limit { option, problem: None } => Some(format!("stopped at `{option}`")),
        Event::Limit { option, problem: Some(problem) } => {
            Some(format!("stopped by `{option}`, since {problem}"))
        }
        _ => None,
    })
}

/// Says why a fork did not go on from its parent's history, if it did not.
pub fn splice_failure(run: &Timeline) -> Option<String> {
    run.record.records.iter().find_map(|record| match &record.event {
        Event::Gap(gap) if gap.kind == GapKind::Fork => Some(gap.message.clone()),
        _ => None,
    })
}
