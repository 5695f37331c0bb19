//! The arguments of `eval`.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use runpen_eval::Shard;
use runpen_proxy::HostRule;

const EXAMPLE: &str = r#"A suite is a file like this:

  repeat = 3
  threshold = 0.8             # exit with 1 if a variant passes less often

  [[task]]
  run = "7c84158fdf"          # or: bundle = "tasks/parser.runpen"
  verify = "pytest -q"
  verify_with = ["tests"]     # the check gets today's version, whatever the agent did

  [[variant]]
  name = "as recorded"

  [[variant]]
  name = "new rules"
  with = ["CLAUDE.md"]        # also: model, agent, prompt"#;

#[derive(Clone, Copy, ValueEnum)]
pub enum On {
    /// In boxes on this machine
    Local,
    /// In pods, through your `kubectl`
    Kubernetes,
}

#[derive(Args)]
#[command(after_help = EXAMPLE)]
pub struct EvalArgs {
    /// The suite's file
    pub suite: PathBuf,
    /// Where the trials run
    #[arg(long, value_name = "PLACE", default_value = "local")]
    pub on: On,
    /// Run only this part of the trials, from `1/N` to `N/N`
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Run nothing, and report on what the shards have printed with `--json`
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["on", "shard", "max_cost", "restart"])]
    pub join: Vec<PathBuf>,
    /// Trials at once
    #[arg(long, value_name = "J", default_value = "4")]
    pub jobs: NonZero<usize>,
    /// Stop once all trials together have cost this much
    #[arg(long, value_name = "DOLLARS", value_parser = runpen_config::parse_dollars)]
    pub max_cost: Option<f64>,
    /// Start anew, and do not go on with an unfinished evaluation
    #[arg(long)]
    pub restart: bool,
    /// Let the suite's bundles read your project's dependency folders
    #[arg(long)]
    pub trust: bool,
    /// Let each trial reach this host too
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow_host: Vec<HostRule>,
    /// Give each trial a variable: yours, or this value
    #[arg(short = 'e', long = "env", value_name = "NAME[=VALUE]")]
    pub env: Vec<OsString>,
    /// Give each trial a placeholder for your variable NAME, which becomes its value on the way to HOST
    #[arg(long, value_name = "NAME=HOST")]
    pub secret: Vec<runpen_run::SecretRule>,
    /// Also write the results as JUnit's XML, for CI
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}
