//! The arguments of `resume`.

use clap::Args;

#[derive(Args)]
pub struct ResumeArgs {
    /// An id, its start, a branch, or `last`
    #[arg(default_value = "last")]
    pub run: String,
    /// Go on with this model: `NAME` at the run's provider, or `PROVIDER/NAME`
    #[arg(long)]
    pub model: Option<String>,
    /// What to tell the agent first [default with no terminal: to go on]
    #[arg(long, value_name = "TEXT")]
    pub prompt: Option<String>,
}
