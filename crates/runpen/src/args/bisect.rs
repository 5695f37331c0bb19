//! The arguments of `bisect`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use runpen_config::Bounds;

use crate::args::command_line::command_line;

#[derive(Args)]
pub struct BisectArgs {
    /// An id, its start, a branch, or `last`
    #[arg(default_value = "last")]
    pub run: String,
    /// The check: a command line, or a program and its arguments. Status 0 passes, 125 skips, and any other up to 127 fails
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
    /// Look only at this step and the later ones
    #[arg(long, value_name = "N")]
    pub from: Option<u32>,
    /// Look only at this step and the earlier ones
    #[arg(long, value_name = "N")]
    pub to: Option<u32>,
    /// Give every try today's version of this file or folder, such as a new test
    #[arg(long, value_name = "PATH")]
    pub with: Vec<PathBuf>,
    #[command(flatten)]
    pub bounds: Bounds,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

impl BisectArgs {
    /// The check, for a shell.
    pub fn command_line(&self) -> String {
        command_line(&self.command).to_string_lossy().into()
    }
}
