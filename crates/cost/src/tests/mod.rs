//! The crate's tests, and what they share.

mod budget;
mod ledger;
mod prices;
mod prompt_change;

use jiff::Timestamp;
use runpen_dialect::{Dialect, Usage};
use runpen_store::Ending;

use crate::{Call, Charge, Ledger, Pricing, Reply, estimate_input_tokens};

const ANTHROPIC: &str = "https://api.anthropic.com/v1/messages";
const OPENAI: &str = "https://api.openai.com/v1/responses";

fn micros(time: &str) -> u64 {
    time.parse::<Timestamp>().unwrap().as_microsecond() as u64
}

/// A call on a day of the past, whose prices a newer table still has.
fn call(url: &str, model: &str) -> Call {
    let dialect = Dialect::of_path(url).unwrap_or(Dialect::Messages);
    Call { at_us: micros("2026-11-02T12:00Z"), ..Call::new(url, Some(model), dialect) }
}

fn usage([input, cache_read, cache_write, output]: [u64; 4]) -> Usage {
    Usage { input, output, cache_read, cache_write }
}

/// Enters a call whose request has 4,000 bytes, and whose reply has this `body`.
fn enter(
    ledger: &mut Ledger,
    call: &Call,
    (status, ending): (Option<u16>, Ending),
    body: &str,
) -> Option<Charge> {
    let reading = call.dialect.read_reply(body.as_bytes());
    let reply = Reply::of(status, &ending, &reading);
    ledger.add(&Pricing::default(), call, &reply, || estimate_input_tokens(&[b' '; 4000]))
}

const WHOLE: (Option<u16>, Ending) = (Some(200), Ending::Complete);
