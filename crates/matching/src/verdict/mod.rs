//! Compares a replay with its recording, step by step, and gives the verdict.

mod commands;
mod comparison;
mod drift;
mod files;
mod mcp_calls;
mod requests;

use std::io;
use std::ops::{Range, RangeInclusive};
use std::path::Path;

use runpen_store::Moment;
use runpen_timeline::{Exchange, Timeline};
use serde::Serialize;

use self::comparison::{Comparison, Found, describe_exit};
use crate::difference::{Difference, DifferenceKind};
use crate::normalise::IgnorePattern;

/// How a replay came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Nothing differs, once both sides are normalised.
    Identical,
    /// The agent did the same, but the text of a request or of a command's output differs.
    Drifted,
    /// The agent did something else: its requests, commands, exit codes or files differ.
    Diverged,
}

/// A verdict with its reasons.
#[derive(Clone, Debug)]
pub struct Judgement {
    pub verdict: Verdict,
    /// Every difference up to the step at which the replay diverged, the weightiest first.
    pub differences: Vec<Difference>,
}

/// Compares a replay with its recording. `scratch` is an empty folder. The stored content of both
/// runs must be readable through `replayed`.
pub fn judge(
    recorded: &Timeline,
    replayed: &Timeline,
    ignored: &[IgnorePattern],
    scratch: &Path,
) -> io::Result<Judgement> {
    let mut comparison = Comparison::new(recorded, replayed, ignored);
    let divergences = first_divergences(&mut comparison, scratch)?;
    let drift = comparison.drift.into_differences();
    let verdict = if !divergences.is_empty() {
        Verdict::Diverged
    } else if !drift.is_empty() {
        Verdict::Drifted
    } else {
        Verdict::Identical
    };
    Ok(Judgement { verdict, differences: [divergences, drift].concat() })
}

/// The divergences of the first step that has any. The replay was stopped there.
fn first_divergences(comparison: &mut Comparison<'_>, scratch: &Path) -> Found {
    let Comparison { recorded, replayed, .. } = *comparison;
    // Of an agent that runpen did not start, it sees nothing but the requests.
    let has_only_requests = replayed.agent.name() == runpen_agents::ATTACHED.name();
    let last_step = recorded.steps().max(replayed.steps());
    for steps in step_groups(recorded, last_step) {
        if let Some(difference) = requests::find_unmatched(comparison, &steps)? {
            let causes = files_before(comparison, *steps.start()..difference.step, scratch)?;
            return Ok(if causes.is_empty() { vec![difference] } else { causes });
        }
        let mut found = Vec::new();
        if !has_only_requests {
            found = commands::compare(comparison, &steps)?;
            if recorded.is_settled_at(steps.end().saturating_add(1)) {
                found.extend(files::compare(recorded, replayed, *steps.end(), scratch)?);
            }
        }
        // This comes after the commands, so that their output is not listed again for a request.
        requests::note_drift(comparison, &steps)?;
        if !found.is_empty() {
            return Ok(found);
        }
    }
    if has_only_requests {
        return Ok(Vec::new());
    }
    let mut found = Vec::from_iter(mcp_calls::compare(recorded, replayed));
    if recorded.exit != replayed.exit {
        let exits = [recorded.exit, replayed.exit].map(describe_exit);
        found.push(Difference::new(last_step, DifferenceKind::ExitCode, "the agent", exits));
    }
    Ok(found)
}

/// Finds the files that differ after one of these steps of a group. A replay is stopped there, and
/// that is why its later requests are missing.
fn files_before(comparison: &Comparison<'_>, steps: Range<u32>, scratch: &Path) -> Found {
    let Comparison { recorded, replayed, .. } = *comparison;
    for step in steps {
        let next = Moment::Step(step + 1);
        let was_reached = replayed.checkpoints.iter().any(|checkpoint| checkpoint.moment == next);
        if was_reached && recorded.is_settled_at(step + 1) {
            let found = files::compare(recorded, replayed, step, scratch)?;
            if !found.is_empty() {
                return Ok(found);
            }
        }
    }
    Ok(Vec::new())
}

/// The steps that are compared together. Each stands alone until two run side by side. From there
/// on they form one group, since such steps have no order, and no state of the files between them.
fn step_groups(recorded: &Timeline, last_step: u32) -> impl Iterator<Item = RangeInclusive<u32>> {
    let main_thread: Vec<_> =
        recorded.exchanges.iter().filter(|exchange| exchange.request.step.is_some()).collect();
    let is_concurrent =
        |pair: &[&Exchange]| pair[0].overlaps(pair[1]) && pair[1].request.prompt.is_some();
    let unordered_from = main_thread
        .windows(2)
        .find(|pair| is_concurrent(pair))
        .map_or(last_step, |pair| pair[0].during_step.saturating_sub(1));
    (0..unordered_from).map(|step| step..=step).chain([unordered_from..=last_step])
}
