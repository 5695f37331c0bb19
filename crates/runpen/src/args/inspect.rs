//! The arguments of `list`, `show`, `diff`, `why`, `search` and `ui`.

use std::num::NonZero;
use std::path::PathBuf;

use clap::Args;

use crate::args::since::parse_since;

#[derive(Args)]
pub struct ListArgs {
    /// List only the newest N runs
    #[arg(short = 'n', long, value_name = "N")]
    pub limit: Option<NonZero<usize>>,
    /// List only the runs that began since then, such as `2h`, `7d`, `today` or `2026-03-01`
    #[arg(long = "since", value_name = "TIME", value_parser = parse_since)]
    pub since_us: Option<u64>,
    /// List the runs of every project
    #[arg(long, short)]
    pub all: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ShowArgs {
    /// An id, its start, a branch, or `last`
    #[arg(default_value = "last")]
    pub run: String,
    /// Print the exact body of this exchange's request, counting from 1
    #[arg(long, value_name = "N", conflicts_with_all = ["response", "json", "full"])]
    pub request: Option<u32>,
    /// Print the exact body of this exchange's answer, counting from 1
    #[arg(long, value_name = "N", conflicts_with_all = ["json", "full"])]
    pub response: Option<u32>,
    /// Show every run of its conversation, oldest first
    #[arg(long, conflicts_with_all = ["request", "response"])]
    pub session: bool,
    /// Show only this step, with all of its output and edits
    #[arg(long, value_name = "N", conflicts_with_all = ["request", "response", "session"])]
    pub step: Option<u32>,
    /// Show one line for each step
    #[arg(long, conflicts_with_all = ["request", "response", "step", "full", "json"])]
    pub oneline: bool,
    /// Shorten no text, output or list
    #[arg(long)]
    pub full: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct DiffArgs {
    /// A run [default: last]; a second run, for what leads from the first one's result to its own; then the only files and folders to show
    #[arg(value_name = "RUN|PATH")]
    pub words: Vec<PathBuf>,
    /// Files and folders, even if a run has the same name
    #[arg(last = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Only what this step changed
    #[arg(long, value_name = "N")]
    pub step: Option<u32>,
    /// What every run of its conversation changed
    #[arg(long, conflicts_with = "step")]
    pub session: bool,
    /// Print only each file's counts of lines
    #[arg(long)]
    pub stat: bool,
    /// Print a renamed file as one deleted and one added
    #[arg(long)]
    pub no_renames: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct WhyArgs {
    /// A file or a folder, or one line of a file as it is now
    #[arg(value_name = "PATH[:LINE]")]
    pub path: PathBuf,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct SearchArgs {
    /// The text, as it is and in any letter case; put `--` before one that starts with a dash
    #[arg(required = true, value_name = "TEXT")]
    pub words: Vec<String>,
    /// Search the runs of every project
    #[arg(long, short)]
    pub all: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct UiArgs {
    /// The run to open: an id, its start, or `last`
    pub run: Option<String>,
    /// List the runs of every project
    #[arg(long, short)]
    pub all: bool,
    /// The port to listen on, on loopback [default: the same as last time, or a free one]
    #[arg(long)]
    pub port: Option<u16>,
    /// Only print the address
    #[arg(long)]
    pub no_open: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}
