//! Compares the requests that the agent sent to the model.

use std::io;
use std::ops::RangeInclusive;

use runpen_agents::AUXILIARY_THREAD;
use runpen_store::Ending;
use runpen_timeline::Exchange;
use serde_json::Value;

use super::comparison::Comparison;
use super::drift::Origin;
use crate::difference::{Difference, DifferenceKind, excerpt, excerpts, first_in_json};

/// Notes as drift each place in which the text of a request in these steps differs.
pub fn note_drift(comparison: &mut Comparison<'_>, steps: &RangeInclusive<u32>) -> io::Result<()> {
    for expected in during(&comparison.recorded.exchanges, steps) {
        let Some(asked) = comparison.replay_of(expected) else { continue };
        let request = format!("request {}", expected.request.exchange);
        let origin =
            Origin { step: expected.during_step, kind: DifferenceKind::Request, place: &request };
        let of_url = Origin { place: &format!("{request}: URL"), ..origin };
        comparison.drift.compare_texts(of_url, &expected.request.url, &asked.request.url);
        let [expected_body, asked_body] = normalised_bodies(comparison, expected, asked)?;
        comparison.drift.compare_json(origin, "", &expected_body, &asked_body);
    }
    Ok(())
}

fn during<'a>(
    exchanges: &'a [Exchange],
    steps: &RangeInclusive<u32>,
) -> impl Iterator<Item = &'a Exchange> {
    exchanges.iter().filter(|exchange| steps.contains(&exchange.during_step))
}

/// Finds a request in these steps that only one side made.
pub fn find_unmatched(
    comparison: &Comparison<'_>,
    steps: &RangeInclusive<u32>,
) -> io::Result<Option<Difference>> {
    let unsent = during(&comparison.recorded.exchanges, steps)
        .find(|exchange| comparison.replay_of(exchange).is_none() && must_be_sent(exchange));
    let unanswered = during(&comparison.replayed.exchanges, steps).find(|exchange| {
        exchange.request.answered_by.is_none() && exchange.request.thread != AUXILIARY_THREAD
    });
    Ok(Some(match (unsent, unanswered) {
        (Some(expected), Some(asked)) if expected.request.thread == asked.request.thread => {
            match compare_texts(comparison, expected, asked)? {
                Some(difference) => Difference { kind: DifferenceKind::Step, ..difference },
                None => {
                    let sides = [Some(describe(expected)), Some(describe(asked))];
                    Difference::new(
                        asked.during_step,
                        DifferenceKind::Step,
                        "the next request",
                        sides,
                    )
                }
            }
        }
        (_, Some(asked)) => {
            let place = "a request with no recorded answer";
            Difference::new(
                asked.during_step,
                DifferenceKind::Step,
                place,
                [None, Some(describe(asked))],
            )
        }
        (Some(expected), None) => {
            let place = format!("request {}, never sent again", expected.request.exchange);
            let sides = [Some(describe(expected)), None];
            Difference::new(expected.during_step, DifferenceKind::Step, place, sides)
        }
        (None, None) => return Ok(None),
    }))
}

/// A side request that the agent did not wait for in the recording need not be sent in a replay.
fn must_be_sent(recorded: &Exchange) -> bool {
    let was_awaited =
        recorded.response.as_ref().is_some_and(|response| response.ending != Ending::ClientLeft);
    was_awaited || recorded.request.step.is_some()
}

fn describe(exchange: &Exchange) -> String {
    let thread = &exchange.request.thread;
    match &exchange.request.prompt {
        Some(prompt) => format!("a request on the {thread} thread: {}", excerpt(prompt)),
        None => format!("a request on the {thread} thread"),
    }
}

/// Compares the URLs and the normalised bodies of two requests.
fn compare_texts(
    comparison: &Comparison<'_>,
    expected: &Exchange,
    asked: &Exchange,
) -> io::Result<Option<Difference>> {
    let difference_in = |field: &str, sides| {
        let place = format!("request {}: {field}", expected.request.exchange);
        Difference::new(expected.during_step, DifferenceKind::Request, place, sides)
    };
    if expected.request.url != asked.request.url {
        return Ok(Some(difference_in("URL", excerpts(&expected.request.url, &asked.request.url))));
    }
    let [expected_body, asked_body] = normalised_bodies(comparison, expected, asked)?;
    Ok(first_in_json(Some(&expected_body), Some(&asked_body))
        .map(|(path, sides)| difference_in(path.strip_prefix('.').unwrap_or("body"), sides)))
}

fn normalised_bodies(
    comparison: &Comparison<'_>,
    expected: &Exchange,
    asked: &Exchange,
) -> io::Result<[Value; 2]> {
    let Comparison { recorded, replayed, normalisers, .. } = comparison;
    let bodies =
        [recorded.record.body(expected.request.body)?, replayed.record.body(asked.request.body)?];
    Ok(bodies.map(|body| normalisers.request(&body)))
}
