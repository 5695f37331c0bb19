//! The arguments of `list`, `show`, `diff`, `why` and `ui`.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct ListArgs {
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
    /// Shorten no text, output or list
    #[arg(long)]
    pub full: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct DiffArgs {
    /// An id, its start, a branch, or `last`
    #[arg(default_value = "last")]
    pub run: String,
    /// Print what leads from the first run's result to this one's
    #[arg(conflicts_with = "step")]
    pub other: Option<String>,
    /// Only what this step changed
    #[arg(long, value_name = "N")]
    pub step: Option<u32>,
    /// What every run of its conversation changed
    #[arg(long, conflicts_with_all = ["other", "step"])]
    pub session: bool,
    /// Print only each file's counts of lines
    #[arg(long)]
    pub stat: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct WhyArgs {
    /// A file, or a folder
    pub path: PathBuf,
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
    /// The port to listen on, on loopback [default: a free one]
    #[arg(long)]
    pub port: Option<u16>,
    /// Only print the address
    #[arg(long)]
    pub no_open: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}
