//! `runpen show`: one run step by step, or one exchange's exact request or response.

use std::io::IsTerminal;

use runpen_config::CurrentPrices;
use runpen_host::{Error, Machine, counted};
use runpen_report::json;
use runpen_store::{Body, Exit};
use runpen_timeline::{Exchange, Timeline, continued_run, runs, runs_of_session};

use crate::args::ShowArgs;
use crate::output;
use crate::report::story;

pub fn show(machine: &Machine, mut run: Timeline, args: &ShowArgs) -> Result<Exit, Error> {
    let mut prices = CurrentPrices::new(machine, &output::Stderr);
    if args.session {
        let mut session = runs_of_session(machine, run)?;
        for run in &mut session {
            prices.update(&mut run.record.summary);
        }
        return show_session(machine, &session, args);
    }
    prices.update(&mut run.record.summary);
    // Freeing a long run would only delay the exit.
    let timeline = &*std::mem::ManuallyDrop::new(run);
    if let Some(number) = args.request {
        print_body(timeline, find_exchange(timeline, number)?.request.body)?;
    } else if let Some(number) = args.response {
        print_body(timeline, response_body(timeline, number)?)?;
    } else {
        let changes = timeline.changes_in(&runs::history(machine, timeline)?);
        let continued = continued_run(machine, timeline)?;
        if args.json {
            output::print_json(&json::run(timeline, &changes)?.continuing(continued))?;
            return Ok(Exit::SUCCESS);
        }
        output::print(&story::render(timeline, &changes, args.full)?)?;
        if let Some(earlier) = continued {
            let id = timeline.id();
            output::note(&format!(
                "it goes on from run {earlier}; for all of it: `runpen show {id} --session`"
            ));
        }
    }
    Ok(Exit::SUCCESS)
}

fn show_session(machine: &Machine, session: &[Timeline], args: &ShowArgs) -> Result<Exit, Error> {
    let mut as_json = Vec::new();
    let mut earlier = None;
    for run in session {
        let changes = run.changes_in(&runs::history(machine, run)?);
        if args.json {
            as_json.push(json::run(run, &changes)?.continuing(earlier.clone()));
        } else {
            let gap = if earlier.is_some() { "\n" } else { "" };
            output::print(&format!("{gap}{}", story::render(run, &changes, args.full)?))?;
        }
        earlier = Some(run.id().to_owned());
    }
    if args.json {
        output::print_json(&as_json)?;
    }
    Ok(Exit::SUCCESS)
}

fn find_exchange(timeline: &Timeline, number: u32) -> Result<&Exchange, Error> {
    timeline.exchange(number).ok_or_else(|| {
        let id = timeline.id();
        let count = counted(timeline.exchanges.len(), "exchange");
        not_in_run(
            timeline,
            format!("there is no exchange {number}: run {id} has {count}, counted from 1"),
        )
    })
}

fn response_body(timeline: &Timeline, number: u32) -> Result<Body, Error> {
    match &find_exchange(timeline, number)?.response {
        Some(response) if response.status.is_some() => Ok(response.body),
        _ => Err(not_in_run(timeline, format!("exchange {number} has no answer"))),
    }
}

fn not_in_run(timeline: &Timeline, message: String) -> Error {
    Error::not_found(message).hint(format!("runpen show {}", timeline.id()))
}

/// Prints the exact bytes, except to a terminal, which gets them escaped, and Bedrock's frames as text.
fn print_body(timeline: &Timeline, body: Body) -> Result<(), Error> {
    let bytes = timeline.record.body(body)?;
    if std::io::stdout().is_terminal() {
        let text = runpen_dialect::event_stream::to_text(&bytes);
        let text = output::safe(String::from_utf8_lossy(&text).trim_end());
        return output::print(&format!("{text}\n"));
    }
    output::print_bytes(&bytes)
}
