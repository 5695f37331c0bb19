//! Compares a replay with its recording, step by step, and gives the verdict.

mod commands;
mod comparison;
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

/// A verdict with its reason.
#[derive(Clone, Debug, Serialize)]
pub struct Judgement {
    pub verdict: Verdict,
    /// The first difference that is grave enough for this verdict.
    pub first_difference: Option<Difference>,
}

/// Compares a replay with its recording. `scratch` is an empty folder. The stored content of both
/// runs must be readable through `replayed`.
pub fn judge(recorded: &Timeline, replayed: &Timeline, scratch: &Path) -> io::Result<Judgement> {
    let mut comparison = Comparison::new(recorded, replayed);
    let divergence = first_divergence(&mut comparison, scratch)?;
    let verdict = if divergence.is_some() {
        Verdict::Diverged
    } else if comparison.drift.is_some() {
        Verdict::Drifted
    } else {
        Verdict::Identical
    };
    Ok(Judgement { verdict, first_difference: divergence.or(comparison.drift) })
}

fn first_divergence(comparison: &mut Comparison<'_>, scratch: &Path) -> Found {
    let Comparison { recorded, replayed, .. } = *comparison;
    // Of an agent that runpen did not start, it sees nothing but the requests.
    let has_only_requests = replayed.agent.name() == runpen_agents::ATTACHED.name();
    let last_step = recorded.steps().max(replayed.steps());
    for steps in step_groups(recorded, last_step) {
        if let Some(difference) = requests::compare(comparison, &steps)? {
            let cause = files_before(comparison, *steps.start()..difference.step, scratch)?;
            return Ok(cause.or(Some(difference)));
        }
        if has_only_requests {
            continue;
        }
        if let Some(difference) = commands::compare(comparison, &steps)? {
            return Ok(Some(difference));
        }
        if recorded.is_settled_at(steps.end().saturating_add(1))
            && let Some(difference) = files::compare(recorded, replayed, *steps.end(), scratch)?
        {
            return Ok(Some(difference));
        }
    }
    if has_only_requests {
        return Ok(None);
    }
    if let Some(difference) = mcp_calls::compare(recorded, replayed) {
        return Ok(Some(difference));
    }
    if recorded.exit != replayed.exit {
        let exits = [recorded.exit, replayed.exit].map(describe_exit);
        return Ok(Some(Difference::new(last_step, DifferenceKind::ExitCode, "the agent", exits)));
    }
    Ok(None)
}

/// Finds a file that differs after one of these steps of a group. A replay is stopped there, and
/// that is why its later requests are missing.
fn files_before(comparison: &Comparison<'_>, steps: Range<u32>, scratch: &Path) -> Found {
    let Comparison { recorded, replayed, .. } = *comparison;
    for step in steps {
        let next = Moment::Step(step + 1);
        let was_reached = replayed.checkpoints.iter().any(|checkpoint| checkpoint.moment == next);
        if was_reached
            && recorded.is_settled_at(step + 1)
            && let Some(difference) = files::compare(recorded, replayed, step, scratch)?
        {
            return Ok(Some(difference));
        }
    }
    Ok(None)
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
