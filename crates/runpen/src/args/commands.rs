//! The arguments of each command other than a run.

use std::ffi::OsString;
use std::net::IpAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use runpen_proxy::HostRule;
use runpen_run::{Net, Port};

use super::{Export, Gc, Import, Scrub, Ui};

/// The commands that start no agent of the user's.
#[derive(Subcommand)]
pub enum Other {
    /// List this project's runs, newest first
    List(List),
    /// Show a run's steps, commands and file changes
    Show(Show),
    /// Print what a run changed, as a patch
    Diff(Diff),
    /// Say which step, command and words changed a file
    Why(Why),
    /// Take back what a run did to your files and to git
    Undo(Undo),
    /// Take the last undo back
    Redo(Writing),
    /// Run a recording again offline, and judge it
    Replay(Replay),
    /// Go on live from a step of a run, on a copy of the project
    Fork(Fork),
    /// Fork a run onto several models, and print a table
    Compare(Compare),
    /// Bring a fork's result into the project
    Apply(Apply),
    /// Look at this project's runs in a browser
    Ui(Ui),
    /// Write a run, with its secrets removed, as a page, a bundle or OpenTelemetry spans
    Export(Export),
    /// Take in a bundle, or a run's folder of OrcaReplay's
    Import(Import),
    /// Remove a secret from all that is stored
    Scrub(Scrub),
    /// Remove old runs, and free what no run needs
    Gc(Gc),
    /// Check all that is stored, and name any damage
    Verify {
        /// Print one JSON value
        #[arg(long)]
        json: bool,
    },
    /// Let a running box reach a host, or let this machine reach a port in it
    Allow(Allow),
    /// Make an SSH key that only boxes use
    SshInit {
        /// Print one JSON value
        #[arg(long)]
        json: bool,
    },
    /// Record, show and replay a small bug fix, with a scripted model
    Demo,
    /// Try each installed agent with a scripted model, and say how to fix what fails
    Doctor(Doctor),
    /// Give a plain agent your aliases, guards and directory rules, with no box or record
    Setup(Setup),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    #[command(hide = true)]
    Man,
}

#[derive(Args)]
pub struct Allow {
    /// A host, as for `--allow-host`
    #[arg(value_name = "HOST[:PORT]", required_unless_present = "port")]
    pub hosts: Vec<HostRule>,
    /// A port of the box, as for `-p`
    #[arg(short, long, value_name = "[[ADDRESS:]HOST_PORT:]PORT")]
    pub port: Vec<Port>,
    /// The run's id, or its start [default: this project's newest that is running]
    #[arg(long)]
    pub run: Option<String>,
    /// Keep it for this project's later runs
    #[arg(long)]
    pub save: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Setup {
    /// `claude`, `codex`, `opencode` or `gemini`
    #[arg(value_name = "AGENT")]
    pub agent: String,
    /// Put the agent's files back as they were
    #[arg(long)]
    pub remove: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Doctor {
    /// Try only this agent
    #[arg(value_name = "AGENT")]
    pub agent: Option<String>,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Attach {
    /// Serve this recording, with no network
    #[arg(long, value_name = "RUN", num_args = 0..=1, default_missing_value = "last")]
    pub replay: Option<String>,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    pub bind: IpAddr,
    /// The port to listen on [default: a free one]
    #[arg(long, value_name = "PORT")]
    pub port: Option<u16>,
    /// Stop after this long, such as `90s` or `2h` [default: at Ctrl-C]
    #[arg(long = "for", value_name = "TIME", value_parser = duration)]
    pub duration: Option<Duration>,
    /// Let `/forward/` reach a host on a private or loopback address
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow_host: Vec<HostRule>,
    /// Record no file changes
    #[arg(long)]
    pub no_fs: bool,
    /// Print the variables as one JSON value
    #[arg(long)]
    pub json: bool,
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    let days = jiff::SpanRelativeTo::days_are_24_hours();
    let parsed = text
        .parse::<jiff::Span>()
        .and_then(|it| it.to_duration(days))
        .ok()
        .and_then(|it| it.try_into().ok());
    parsed.ok_or("expected a time with its unit, such as `90s`, `2h` or `30d`")
}

#[derive(Args)]
pub struct List {
    /// List the runs of every project
    #[arg(long, short)]
    pub all: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Show {
    /// An id, its start, or `last`
    #[arg(default_value = "last")]
    pub run: String,
    /// Print the exact body of this exchange's request, counting from 1
    #[arg(long, value_name = "N", conflicts_with_all = ["response", "json", "full"])]
    pub request: Option<u32>,
    /// Print the exact body of this exchange's answer, counting from 1
    #[arg(long, value_name = "N", conflicts_with_all = ["json", "full"])]
    pub response: Option<u32>,
    /// Shorten no text, output or list
    #[arg(long)]
    pub full: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Fork {
    /// An id, its start, or `last` [default: the newest that is no fork]
    pub run: Option<String>,
    /// The step that the model answers anew
    #[arg(long, value_name = "N")]
    pub from: u32,
    /// `NAME` at the run's provider, or `PROVIDER/NAME`
    #[arg(long)]
    pub model: Option<String>,
    /// Let this machine reach a server in the box
    #[arg(short, long, value_name = "[[ADDRESS:]HOST_PORT:]PORT")]
    pub port: Vec<Port>,
    /// For `compare`: also write an error to this file, as JSON
    #[arg(long = runpen_compare::ERROR_FILE_FLAG, hide = true)]
    pub error_file: Option<PathBuf>,
    #[command(flatten)]
    pub how: Forking,
}

#[derive(Args, Default)]
pub struct Forking {
    /// Say this to the model first
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// Run this command line in the fork's box afterwards; it passes with status 0
    #[arg(long, value_name = "CMD")]
    pub verify: Option<String>,
    /// Stop a fork after this many steps
    #[arg(long, value_name = "N")]
    pub max_steps: Option<u32>,
    /// Stop a fork once it has used this many tokens, in and out
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<u64>,
    /// What the box can reach: `public` addresses, or only the `model` [default: as the run]
    #[arg(long, value_name = "KIND")]
    pub net: Option<Net>,
    /// Let the box reach this host too
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow_host: Vec<HostRule>,
    /// Give the box a variable: yours, or this value
    #[arg(short = 'e', long = "env", value_name = "NAME[=VALUE]")]
    pub env: Vec<OsString>,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Compare {
    /// An id, its start, or `last` [default: the newest that is no fork]
    pub run: Option<String>,
    /// Each is `NAME` at the run's provider, or `PROVIDER/NAME`
    #[arg(long, required = true, value_delimiter = ',', value_name = "A,B")]
    pub models: Vec<String>,
    /// The step that each model answers anew
    #[arg(long, value_name = "N", default_value = "1")]
    pub from: u32,
    /// Forks for each model
    #[arg(long, value_name = "K", default_value = "1")]
    pub repeat: NonZero<usize>,
    /// Forks at once
    #[arg(long, value_name = "J", default_value = "4")]
    pub jobs: NonZero<usize>,
    #[command(flatten)]
    pub how: Forking,
}

#[derive(Args)]
pub struct Apply {
    /// A fork's id, its start, or `last`
    #[arg(default_value = "last")]
    pub run: String,
    #[command(flatten)]
    pub how: Writing,
}

#[derive(Args)]
pub struct Diff {
    /// An id, its start, or `last`
    #[arg(default_value = "last")]
    pub run: String,
    /// Print what leads from the first run's result to this one's
    #[arg(conflicts_with = "step")]
    pub other: Option<String>,
    /// Only what this step changed
    #[arg(long, value_name = "N")]
    pub step: Option<u32>,
    /// Print only each file's counts of lines
    #[arg(long)]
    pub stat: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Why {
    /// A file, or a folder
    pub path: PathBuf,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Undo {
    /// A run [default: the newest that changed this project], and the only paths to take back
    #[arg(value_name = "RUN] [PATH")]
    pub words: Vec<PathBuf>,
    /// Go back only to the start of this step
    #[arg(long, value_name = "N")]
    pub to: Option<u32>,
    /// Go back only to your last prompt
    #[arg(long, conflicts_with = "to")]
    pub last_prompt: bool,
    #[command(flatten)]
    pub how: Writing,
}

#[derive(Args)]
pub struct Writing {
    /// Say what would change, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Also overwrite what was edited since; it is saved first
    #[arg(long)]
    pub force: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Default)]
pub struct Replay {
    /// An id, its start, or `last`
    #[arg(default_value = "last")]
    pub run: String,
    /// Exit with 1 also if only text differs
    #[arg(long)]
    pub strict: bool,
    /// Answer commands from the record, with their file changes, and run none
    #[arg(long)]
    pub frozen: bool,
    /// Where the recording has no answer, go on live, and record that as a new run
    #[arg(long)]
    pub loose: bool,
    /// Stop when nothing has happened for this long, such as `90s` [default: a minute more than three times the recording's longest silence]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub patience: Option<Duration>,
    /// Go on live from this step, as `runpen fork` does
    #[arg(long, value_name = "N", conflicts_with_all = ["strict", "frozen", "loose", "patience"])]
    pub from: Option<u32>,
    /// With `--from`, the model
    #[arg(long, requires = "from")]
    pub model: Option<String>,
    /// With `--from`, what to say to it first
    #[arg(long, value_name = "TEXT", requires = "from")]
    pub prompt: Option<String>,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}
