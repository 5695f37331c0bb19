//! The arguments of `allow` and `attach`.

use std::net::IpAddr;
use std::time::Duration;

use clap::Args;
use runpen_config::CapFlags;
use runpen_config::RunFlags;
use runpen_proxy::HostRule;

use crate::args::duration::parse_duration;

#[derive(Args)]
pub struct AllowArgs {
    /// A host, as for `--allow-host`
    #[arg(value_name = "HOST[:PORT]")]
    pub hosts: Vec<HostRule>,
    /// The run's id, its start, or its branch [default: this project's newest that is running]
    #[arg(long)]
    pub run: Option<String>,
    /// Keep it for this project's later runs; all options but hosts and `-p` need this
    #[arg(long)]
    pub save: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
    #[command(flatten, next_help_heading = "Options of a run")]
    pub flags: Box<RunFlags>,
}

#[derive(Args)]
pub struct AttachArgs {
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
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// Let `/forward/` reach a host on a private or loopback address
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow_host: Vec<HostRule>,
    #[command(flatten)]
    pub caps: CapFlags,
    /// Record no file changes
    #[arg(long)]
    pub no_fs: bool,
    /// Print the variables as one JSON value
    #[arg(long)]
    pub json: bool,
}
