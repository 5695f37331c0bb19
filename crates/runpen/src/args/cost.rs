//! The arguments of `cost`.

use clap::{Args, ValueEnum};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::args::duration::parse_duration;

#[derive(Args)]
pub struct CostArgs {
    /// Count only the calls of the last `7d` or `12h`, or from a day such as `2026-12-01`
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    pub since: Option<Timestamp>,
    /// What each row is for
    #[arg(long, value_name = "WHAT", default_value = "day")]
    pub by: CostRows,
    /// Count the runs of every project
    #[arg(long, short)]
    pub all: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum CostRows {
    Day,
    Project,
    Model,
    Agent,
}

/// A time ago, a moment with its offset, or a day or time in the user's zone.
fn parse_since(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Some(Timestamp::now().checked_sub(parse_duration(text).ok()?).unwrap_or_default());
    let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>().ok()?).ok();
    (text.parse().ok().or_else(local).or_else(ago)).ok_or(
        "expected a time with its unit, such as `12h` or `7d`, or a day such as `2026-12-01`",
    )
}
