//! The arguments of `replay`, `fork` and `compare`.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use runpen_config::{Bounds, CapFlags};
use runpen_proxy::HostRule;
use runpen_run::{Net, Port};

use crate::args::duration::parse_duration;

#[derive(Args, Default)]
pub struct ReplayArgs {
    /// An id, its start, or `last`
    #[arg(default_value = "last")]
    pub run: String,
    /// Exit with 1 also if only text differs
    #[arg(long)]
    pub strict: bool,
    /// Answer commands from the record, with their file changes, and run none
    #[arg(long)]
    pub frozen: bool,
    /// Leave out what this regular expression matches in output and requests; adds to `replay.ignore`
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    pub ignore: Vec<runpen_matching::IgnorePattern>,
    /// Where the recording has no answer, go on live, and record that as a new run
    #[arg(long)]
    pub loose: bool,
    /// Stop when nothing has happened for this long, such as `90s` [default: a minute more than three times the recording's longest silence]
    #[arg(long = "patience", value_name = "TIME", value_parser = parse_duration)]
    pub idle_timeout: Option<Duration>,
    /// Go on live from this step, as `runpen fork` does
    #[arg(long, value_name = "N", conflicts_with_all = ["strict", "frozen", "ignore", "loose", "idle_timeout"])]
    pub from: Option<u32>,
    /// With `--from`, the model
    #[arg(long, requires = "from")]
    pub model: Option<String>,
    /// With `--from`, what to say to it first
    #[arg(long, value_name = "TEXT", requires = "from")]
    pub prompt: Option<String>,
    #[command(flatten)]
    pub caps: CapFlags,
    #[command(flatten)]
    pub bounds: Bounds,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

impl ReplayArgs {
    /// With `--from`, the arguments of the `runpen fork` that this command stands for.
    pub fn as_fork(&self) -> Option<ForkArgs> {
        Some(ForkArgs {
            run: Some(self.run.clone()),
            from: self.from?,
            model: self.model.clone(),
            port: Vec::new(),
            flags: ForkFlags {
                prompt: self.prompt.clone(),
                caps: self.caps,
                bounds: self.bounds,
                json: self.json,
                ..ForkFlags::default()
            },
        })
    }
}

#[derive(Args)]
pub struct ForkArgs {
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
    #[command(flatten)]
    pub flags: ForkFlags,
}

#[derive(Args)]
pub struct CompareArgs {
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
    pub flags: ForkFlags,
}

// The flags that `fork` and `compare` share.
#[derive(Args, Default)]
pub struct ForkFlags {
    /// Say this to the model first
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// Put today's version of this file or folder into the copy and the history, such as `CLAUDE.md`
    #[arg(long, value_name = "PATH")]
    pub with: Vec<PathBuf>,
    /// Start this program in place of the run's agent, such as a newer version of it
    #[arg(long, value_name = "PROGRAM")]
    pub agent: Option<PathBuf>,
    /// Run this command line in the fork's box afterwards; it passes with status 0
    #[arg(long, value_name = "CMD")]
    pub verify: Option<String>,
    /// Give that check today's version of this file or folder, which the agent does not see
    #[arg(long, value_name = "PATH", requires = "verify")]
    pub verify_with: Vec<PathBuf>,
    #[command(flatten)]
    pub caps: CapFlags,
    /// What the box can reach: `public` addresses, or only the `model` [default: as the run]
    #[arg(long, value_name = "KIND")]
    pub net: Option<Net>,
    /// Let the box reach this host too
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow_host: Vec<HostRule>,
    /// Give the box a variable: yours, or this value
    #[arg(short = 'e', long = "env", value_name = "NAME[=VALUE]")]
    pub env: Vec<OsString>,
    /// Give the box a placeholder for your variable NAME, which becomes its value on the way to HOST
    #[arg(long, value_name = "NAME=HOST")]
    pub secret: Vec<runpen_run::SecretRule>,
    #[command(flatten)]
    pub bounds: Bounds,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}
