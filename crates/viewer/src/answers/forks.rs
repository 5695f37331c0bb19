//! A run's forks, grouped by the comparison that made them.

use std::io;

use super::changes::changes;
use super::run::{check, stop_reason};
use crate::api::{Fork, ForkGroup, RunCard};
use crate::run_view::RunView;
use crate::text::markdown::markdown;

/// A fork, with what it shares with the rest of its group.
#[derive(Clone)]
pub struct UngroupedFork {
    fork: Fork,
    comparison: Option<String>,
    step: Option<u32>,
    prompt: Option<String>,
}

pub fn fork(view: &RunView, mut card: RunCard) -> io::Result<UngroupedFork> {
    let run = &view.run;
    let point = run.launch.fork.as_ref();
    if let Some(destination) = point.and_then(|point| point.destination.as_ref()) {
        card.model = Some(format!("{}/{}", destination.provider, destination.model));
    }
    let last_step = run
        .exchanges
        .iter()
        .rfind(|exchange| exchange.request.step.is_some() && exchange.response.is_some());
    let fork = Fork {
        card,
        usage: run.usage().into(),
        error: stop_reason(run).or_else(|| last_step?.answer.error.clone()),
        lost: runpen_report::lost_in_translation(run),
        check: check(run)?,
        said: last_step.and_then(|exchange| markdown(&exchange.answer.text)),
        changes: changes(view)?,
    };
    Ok(UngroupedFork {
        fork,
        comparison: point.and_then(|point| point.comparison.clone()),
        step: point.map(|point| point.step),
        prompt: point.and_then(|point| point.prompt.clone()),
    })
}

/// `forks` are oldest first. One that names no comparison is a group by itself.
pub fn grouped(forks: Vec<UngroupedFork>) -> Vec<ForkGroup> {
    let mut groups: Vec<(Option<String>, ForkGroup)> = Vec::new();
    for UngroupedFork { fork, comparison, step, prompt } in forks {
        match groups.iter_mut().find(|(name, _)| name.is_some() && *name == comparison) {
            Some((_, group)) => group.forks.push(fork),
            None => groups.push((comparison, ForkGroup { step, prompt, forks: vec![fork] })),
        }
    }
    groups.into_iter().rev().map(|(_, group)| group).collect()
}
