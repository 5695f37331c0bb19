//! Finds the runs of one conversation.

use runpen_dialect::{Answer, Message};
use runpen_host::{Error, Machine};

use crate::exchange::Exchange;
use crate::runs;
use crate::timeline::Timeline;

/// How many of an agent's earlier runs are searched for the one that it has resumed by itself.
const MAX_SEARCHED_RUNS: usize = 50;
/// More runs than any conversation has. It ends a loop in a damaged store.
const MAX_RUNS: usize = 1000;

/// The run that `run` goes on from: as runpen noted it, or else the one in which the model gave the last
/// answer that this run's first request holds.
pub fn continued_run(machine: &Machine, run: &Timeline) -> Result<Option<String>, Error> {
    let own = &run.record.summary;
    if run.launch.continues.is_some() || own.parent.is_some() || own.is_imported {
        return Ok(run.launch.continues.clone());
    }
    let first = run.exchanges.iter().find(|exchange| exchange.request.step.is_some());
    let Some(conversation) = first.and_then(|first| run.conversation(first).ok()) else {
        return Ok(None);
    };
    let turns: Vec<_> = conversation.answers().collect();
    let Some(last_turn) = turns.last() else { return Ok(None) };
    // Many runs end with the same words, but no two calls have the same id.
    let last_call = turns.iter().rfind(|turn| !turn.calls.is_empty());
    let summaries = runs::list(machine)?.into_iter().map(|(summary, _)| summary);
    let earlier = summaries.filter(|other| {
        (&other.project, &other.agent) == (&own.project, &own.agent)
            && other.started_us < own.started_us
            && other.parent.is_none()
    });
    let mut candidates =
        earlier.take(MAX_SEARCHED_RUNS).filter_map(|other| runs::open(machine, &other.id).ok());
    let found = candidates.find(|other| {
        let mut steps =
            other.exchanges.iter().rev().filter(|exchange| exchange.request.step.is_some());
        steps.any(|exchange| {
            is_turn(&exchange.answer, last_turn) && knows_call(other, exchange, last_call)
        })
    });
    Ok(found.map(|other| other.id().to_owned()))
}

fn is_turn(answer: &Answer, turn: &Message) -> bool {
    match (answer.calls.first(), turn.calls.first()) {
        (Some(given), Some(sent)) => given.name == sent.name && given.input == sent.input,
        _ => !answer.text.trim().is_empty() && answer.text.trim() == turn.texts.concat().trim(),
    }
}

/// Whether `exchange` has the calls of `turn`, in its request or in its answer.
fn knows_call(run: &Timeline, exchange: &Exchange, turn: Option<&&Message>) -> bool {
    let Some(turn) = turn else { return true };
    let has_turn = |conversation: runpen_dialect::Conversation| {
        conversation.answers().any(|earlier| earlier.calls == turn.calls)
    };
    is_turn(&exchange.answer, turn) || run.conversation(exchange).is_ok_and(has_turn)
}

/// `run` and the runs that it goes on from, as far as they are still stored, oldest first.
pub fn runs_of_session(machine: &Machine, run: Timeline) -> Result<Vec<Timeline>, Error> {
    let mut session = vec![run];
    while session.len() < MAX_RUNS
        && let Some(id) = continued_run(machine, &session[session.len() - 1])?
        && let Ok(earlier) = runs::open(machine, &id)
    {
        session.push(earlier);
    }
    session.reverse();
    Ok(session)
}
