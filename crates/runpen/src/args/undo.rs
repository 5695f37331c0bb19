//! The arguments of `undo`, `redo` and `apply`.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct UndoArgs {
    /// A run, a branch or `last` [default: the newest that changed this project], and the only paths to take back
    #[arg(value_name = "RUN] [PATH")]
    pub words: Vec<PathBuf>,
    /// Go back only to the start of this step
    #[arg(long, value_name = "N")]
    pub to: Option<u32>,
    /// Go back only to your last prompt
    #[arg(long, conflicts_with = "to")]
    pub last_prompt: bool,
    /// Take back every run of its conversation
    #[arg(long, conflicts_with_all = ["to", "last_prompt"])]
    pub session: bool,
    #[command(flatten)]
    pub flags: WriteFlags,
}

#[derive(Args)]
pub struct RedoArgs {
    /// The branch in whose files the undo was [default: the project's own]
    pub branch: Option<String>,
    #[command(flatten)]
    pub flags: WriteFlags,
}

#[derive(Args)]
pub struct ApplyArgs {
    /// A branch, a fork's id, its start, or `last`
    #[arg(default_value = "last")]
    pub run: String,
    #[command(flatten)]
    pub flags: WriteFlags,
}

// The flags of every command that writes to the project.
#[derive(Args, Default)]
pub struct WriteFlags {
    /// Say what would change, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Overwrite the edits of yours that cannot be merged; they are saved first
    #[arg(long)]
    pub force: bool,
    /// Write conflict markers where your edits overlap
    #[arg(long, conflicts_with = "force")]
    pub markers: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}
