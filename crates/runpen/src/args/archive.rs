//! The arguments of `export`, `import`, `scrub` and `gc`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::args::duration::parse_duration;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// The viewer, as one offline file
    Html,
    /// All that another machine needs to replay and fork it
    Bundle,
    /// OpenTelemetry spans
    Otlp,
    /// A receipt for a pull request, in Markdown
    #[value(alias = "markdown")]
    Md,
    /// A trajectory in the Agent Trajectory Interchange Format
    Atif,
    /// A folder that Harbor runs as a task
    Harbor,
}

#[derive(Args)]
pub struct ExportArgs {
    /// An id, its start, or `last`
    #[arg(default_value = "last")]
    pub run: String,
    /// What to write [default: by the ending of FILE, else `html`]
    #[arg(long)]
    format: Option<Format>,
    /// The file to write; for `harbor`, a folder; for `otlp`, also a collector's URL [default: the run's id, with an ending]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Leave git's history out of a bundle
    #[arg(long)]
    pub no_git: bool,
    /// The check of a Harbor task, which passes with status 0 [default: a fork's own check]
    #[arg(long, value_name = "CMD")]
    pub verify: Option<String>,
    /// The base image of a Harbor task [default: ubuntu:24.04]
    #[arg(long, value_name = "IMAGE")]
    pub image: Option<String>,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

impl ExportArgs {
    /// The format that `--format` names, or else the one that the output's name implies.
    pub fn format(&self) -> Format {
        let name = self.output.as_ref().map(|path| path.to_string_lossy()).unwrap_or_default();
        self.format.unwrap_or(match name.rsplit('.').next() {
            _ if name.contains("://") => Format::Otlp,
            _ if name.ends_with(".atif.json") => Format::Atif,
            Some("json") => Format::Otlp,
            Some("runpen" | "bundle") => Format::Bundle,
            Some("md" | "MD" | "markdown") => Format::Md,
            _ => Format::Html,
        })
    }
}

#[derive(Args)]
pub struct ImportArgs {
    /// A bundle, or a folder such as `.orca/runs/run_9f2c14`
    pub path: PathBuf,
    /// Let its replays and forks read your project's dependency folders, such as `node_modules`
    #[arg(long)]
    pub trust: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ScrubArgs {
    /// The secret; with `-` it is read from standard input, and so stays out of your shell's history
    #[arg(long = "match", value_name = "TEXT", allow_hyphen_values = true)]
    pub text: String,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct GcArgs {
    /// Remove only these runs and branches
    #[arg(value_name = "RUN", conflicts_with_all = ["older_than", "keep"])]
    pub runs: Vec<String>,
    /// Remove a branch even if it has work that the project lacks
    #[arg(long, requires = "runs")]
    pub force: bool,
    /// Remove the runs, of every project, that ended longer ago than this, such as `30d`
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub older_than: Option<Duration>,
    /// Keep each project's newest N runs and its branches' runs, and remove the others
    #[arg(long, value_name = "N")]
    pub keep: Option<usize>,
    /// Say what would go, and remove nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}
