//! The arguments of `setup` and `doctor`.

use clap::Args;

#[derive(Args)]
pub struct SetupArgs {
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
pub struct DoctorArgs {
    /// Try only this agent
    #[arg(value_name = "AGENT")]
    pub agent: Option<String>,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}
