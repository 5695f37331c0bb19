//! `runpen show`

use std::io::IsTerminal;

use runpen_run::{Error, Machine};
use runpen_store::Exit;
use runpen_timeline::Timeline;

use super::SUCCESS;
use crate::args::Show;
use crate::output::{self, counted};
use crate::report::{json, story};

pub fn show(machine: &Machine, timeline: &Timeline, args: &Show) -> Result<Exit, Error> {
    let changes = || crate::runs::history(machine, timeline).map(|it| timeline.changes_in(&it));
    match args.request.or(args.response) {
        Some(number) => print_body(timeline, number, args.request.is_some())?,
        None if args.json => output::print_json(&json::run(timeline, &changes()?)?)?,
        None => output::print(&story::tell(timeline, &changes()?, args.full)?)?,
    }
    Ok(SUCCESS)
}

fn print_body(timeline: &Timeline, number: u32, is_request: bool) -> Result<(), Error> {
    let id = &timeline.run.summary.id;
    let missing = |message: String| Error::new(message).hint(format!("runpen show {id}"));
    let exchange = timeline.exchange(number).ok_or_else(|| {
        missing(format!(
            "there is no exchange {number}: run {id} has {}, counted from 1",
            counted(timeline.exchanges.len(), "exchange")
        ))
    })?;
    let body = match &exchange.response {
        _ if is_request => exchange.request.body,
        Some(response) if response.status.is_some() => response.body,
        _ => return Err(missing(format!("exchange {number} has no answer"))),
    };
    let bytes = timeline.run.body(body)?;
    if std::io::stdout().is_terminal() {
        return output::print(&format!(
            "{}\n",
            output::safe(String::from_utf8_lossy(&bytes).trim_end())
        ));
    }
    output::print_bytes(&bytes)
}
