//! The command line, as typed.
//!
//! In these files, the doc comments on clap's types, variants and fields are the text of `--help`.

mod archive;
mod bisect;
mod cli;
mod command_line;
mod commands;
mod cost;
mod duration;
mod eval;
mod help;
mod inspect;
mod invocation;
mod mistakes;
mod network;
#[cfg(test)]
mod reference;
mod replay;
mod resume;
mod setup;
mod since;
mod undo;

pub use archive::{ExportArgs, Format, GcArgs, ImportArgs, ScrubArgs};
pub use bisect::BisectArgs;
pub use cli::documented_cli;
pub use commands::NonRunCommand;
pub use cost::{CostArgs, CostRows};
pub use eval::{EvalArgs, On};
pub use inspect::{DiffArgs, ListArgs, SearchArgs, ShowArgs, UiArgs, WhyArgs};
pub use invocation::{Invocation, Task, parse};
pub use network::{AllowArgs, AttachArgs};
pub use replay::{CompareArgs, ForkArgs, ForkFlags, ReplayArgs};
pub use resume::ResumeArgs;
pub use setup::{DoctorArgs, SetupArgs};
pub use undo::{RedoArgs, UndoArgs, WriteFlags};
