//! A run as a trajectory in ATIF, the Agent Trajectory Interchange Format.

mod document;
mod step;
#[cfg(test)]
mod tests;
mod transcripts;

use std::collections::HashMap;
use std::io;

use jiff::Timestamp;
use runpen_cost::{Charge, Cost, Pricing, charges_of};
use runpen_dialect::Answer;
use runpen_matching::continued_answer;
use runpen_store::{Ending, Exit};
use runpen_timeline::{Exchange, Timeline};
use serde_json::{Value, json};

use self::document::{Header, document};
use self::step::{ModelCall, without_nulls};
use self::transcripts::Transcripts;
use super::reply_identity::ReplyIdentity;

const ALWAYS_LEFT_OUT: &str = "a trajectory has no images, hidden reasoning, tool schemas, calls of tools that the provider ran or later changes of a system prompt, and of files and commands only what the model was told";
const TOTALS: &str = "the totals at the top include every embedded trajectory";

pub struct Trajectory {
    pub json: Value,
    /// What the trajectory lacks of the run.
    pub notes: Vec<String>,
}

/// The trajectory of `copy`, which is the redacted copy of `original`. Only prices come from that.
pub fn trajectory(
    copy: &Timeline,
    original: &Timeline,
    pricing: &Pricing,
) -> io::Result<Trajectory> {
    let charges = charges_of(original, pricing).into_iter();
    let charges: HashMap<_, _> =
        charges.map(|paid| (paid.exchange.request.exchange, paid.charge)).collect();
    let mut calls = Vec::new();
    for exchange in &copy.exchanges {
        calls.push(model_call(copy, exchange, charges.get(&exchange.request.exchange)));
    }
    let mut transcripts = Transcripts::default();
    for (exchange, call) in copy.exchanges.iter().zip(&calls) {
        let body = copy.record.body(exchange.request.body)?;
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let request = exchange.request.dialect.read_request(&body);
        transcripts.add(call, &request, continued_answer(&body));
    }

    let summary = &copy.record.summary;
    let header = Header {
        run: &summary.id,
        agent: &summary.agent,
        version: &agent_version(copy).unwrap_or_else(|| "unknown".into()),
        command_line: &copy.launch.command_line(),
    };
    let mut json = document(&header, transcripts, &calls);
    let mut notes = vec![ALWAYS_LEFT_OUT.to_owned()];
    notes.extend(copy.gaps().into_iter().map(|gap| gap.message));
    if charges.values().any(|charge| charge.is_estimate) {
        notes.push("where the provider sent no count of tokens, the count is an estimate".into());
    }
    let cost = Cost::of_run(&original.record.summary);
    if cost.dollars().is_none() {
        notes.push("there is no total cost, since not every call has a price".into());
        if let Some(totals) = json["final_metrics"].as_object_mut() {
            totals.shift_remove("total_cost_usd");
        }
    } else if cost.is_estimate || cost.is_subscription {
        notes.push(format!("the cost is {cost}"));
    }
    json["notes"] = format!("{}\n{TOTALS}", notes.join("\n")).into();
    json["extra"] = without_nulls(json!({
        "exit_code": summary.exit.map(Exit::code),
        "parent_run": summary.parent,
        "continued_run": copy.launch.continues,
    }));
    Ok(Trajectory { json, notes })
}

/// `charge` is `None` for a call that was free.
fn model_call(run: &Timeline, exchange: &Exchange, charge: Option<&Charge>) -> ModelCall {
    let timestamp = |micros: u64| {
        let unix_micros = run.record.summary.started_us.checked_add(micros)?;
        Some(Timestamp::from_microsecond(unix_micros.try_into().ok()?).ok()?.to_string())
    };
    ModelCall {
        exchange: exchange.request.exchange,
        run_step: exchange.request.step,
        thread: exchange.request.thread.clone(),
        model: exchange.request.model.clone(),
        asked_at: timestamp(exchange.started_us),
        answered_at: timestamp(exchange.ended_us.unwrap_or(exchange.started_us)),
        answer: Answer {
            usage: charge.map_or(exchange.answer.usage, |charge| charge.usage),
            ..exchange.answer.clone()
        },
        failure: failure_of(exchange),
        dollars: charge.map_or(Some(0.0), Charge::dollars),
        reply_id: ReplyIdentity::of(run, exchange).id,
    }
}

/// Why an exchange has no answer, or only a part of one.
fn failure_of(exchange: &Exchange) -> Option<String> {
    let Answer { text, calls, error, .. } = &exchange.answer;
    let Some(status) = exchange.status() else { return Some("no reply came".into()) };
    let is_whole = exchange.stop.is_some()
        || exchange.response.as_ref().is_some_and(|response| response.ending == Ending::Complete);
    match error {
        Some(error) => Some(format!("status {status}: {error}")),
        None if !exchange.succeeded() => Some(format!("status {status}")),
        None if !is_whole => Some("the answer was cut off".into()),
        None if exchange.stop.is_none() && text.is_empty() && calls.is_empty() => {
            Some("the answer was empty".into())
        }
        None => None,
    }
}

/// The version in a known agent's `User-Agent`. Any other program's may be that of its SDK.
fn agent_version(run: &Timeline) -> Option<String> {
    let first = run.exchanges.first().filter(|_| run.agent.is_known())?;
    let (_, user_agent) = first.request.headers.iter().find(|(name, _)| name == "user-agent")?;
    let user_agent = user_agent.lossy();
    let mut parts = user_agent.split(' ').next()?.split('/').skip(1);
    parts.find(|part| part.starts_with(|first: char| first.is_ascii_digit())).map(str::to_owned)
}
