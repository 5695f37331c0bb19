//! The arguments of `cost`.

use clap::{Args, ValueEnum};

use crate::args::since::parse_since;

#[derive(Args)]
pub struct CostArgs {
    /// Count only the calls of the last `7d` or `12h`, or from a day such as `2026-12-01`
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    pub since: Option<u64>,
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
