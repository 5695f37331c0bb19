//! A run's heading, with its list of steps and its coverage.

use std::io;

use runpen_report::{limit_reached, splice_failure};
use runpen_store::Exit;
use runpen_timeline::Timeline;
use serde_json::Value;

use super::card::is_waiting_for_user;
use super::coverage::coverage;
use super::rows::rows;
use crate::api::{Badge, Check, Origin, Run, RunCard, Tone};
use crate::run_view::RunView;
use crate::text::terminal::output;

/// `verdict` is as the store keeps it. `has_run` tells whether the page can show the run with an id.
pub fn run(
    view: &RunView,
    card: RunCard,
    verdict: Option<Value>,
    has_run: impl Fn(&str) -> bool,
) -> io::Result<Run> {
    let run = &view.run;
    let fork = run.launch.fork.as_ref().filter(|fork| !fork.adds_prompt);
    let earlier_run = card.parent.as_ref().or(run.launch.continues.as_ref());
    let origin = earlier_run.map(|id| Origin {
        run: id.clone(),
        step: fork.map(|fork| fork.step),
        is_at_hand: has_run(id),
        prompt: fork.and_then(|fork| fork.prompt.clone()),
    });
    Ok(Run {
        card,
        usage: run.usage().into(),
        is_waiting_for_user: is_waiting_for_user(view),
        origin,
        verdict: verdict.and_then(|verdict| serde_json::from_value(verdict).ok()),
        check: check(run)?,
        stopped: stop_reason(run),
        rows: rows(view, view.row_numbers()),
        coverage: coverage(view)?,
    })
}

pub fn stop_reason(run: &Timeline) -> Option<String> {
    limit_reached(run).or_else(|| splice_failure(run))
}

pub fn check(run: &Timeline) -> io::Result<Option<Check>> {
    let Some((command, exit, body)) = run.fork_check() else { return Ok(None) };
    let tone = if exit == Exit::SUCCESS { Tone::Good } else { Tone::Bad };
    Ok(Some(Check {
        command: command.into(),
        status: Badge::new(exit.to_string(), tone),
        output: output(run.record.body(body)?),
    }))
}
