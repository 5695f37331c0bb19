//! The list of commands that take none of a run's flags. `help.rs` gives each its place in `--help`.

use clap::Subcommand;

use crate::args::archive::{ExportArgs, GcArgs, ImportArgs, ScrubArgs};
use crate::args::bisect::BisectArgs;
use crate::args::cost::CostArgs;
use crate::args::eval::EvalArgs;
use crate::args::inspect::{DiffArgs, ListArgs, SearchArgs, ShowArgs, UiArgs, WhyArgs};
use crate::args::network::AllowArgs;
use crate::args::replay::{CompareArgs, ForkArgs, ReplayArgs};
use crate::args::setup::{DoctorArgs, SetupArgs};
use crate::args::undo::{ApplyArgs, RedoArgs, UndoArgs};

#[derive(Subcommand)]
pub enum NonRunCommand {
    /// List this project's runs, newest first
    List(ListArgs),
    /// Show a run's steps, commands and file changes
    Show(ShowArgs),
    /// Print what a run changed, as a patch
    Diff(DiffArgs),
    /// Say which step, command and words changed a file, or wrote a line
    Why(WhyArgs),
    /// Add up what the runs have cost, and name the costliest cache misses
    Cost(CostArgs),
    /// Find a text in the prompts, answers, commands, output and paths of this project's runs
    Search(SearchArgs),
    /// Find the step and the command after which a check fails, with no model call
    Bisect(BisectArgs),
    /// Take back what a run did to your files and to git
    Undo(UndoArgs),
    /// Take the last undo back
    Redo(RedoArgs),
    /// Run a recording again offline, and judge it
    Replay(ReplayArgs),
    /// Go on live from a step of a run, on a copy of the project
    Fork(ForkArgs),
    /// Fork a run onto several models, and print a table
    Compare(CompareArgs),
    /// Try a suite of recorded tasks with other models, instructions or versions of an agent
    Eval(EvalArgs),
    /// Merge a branch's or a fork's result into the project
    Apply(ApplyArgs),
    /// Look at this project's runs in a browser
    Ui(UiArgs),
    /// Write a run, with its secrets removed, as a page, a receipt, a bundle or in another tool's format
    Export(ExportArgs),
    /// Take in a bundle, or a run's folder of OrcaReplay's
    Import(ImportArgs),
    /// Remove a secret from all that is stored
    Scrub(ScrubArgs),
    /// Remove old runs, or the runs and branches named, and free what no run needs
    Gc(GcArgs),
    /// Check all that is stored, and name any damage
    Verify {
        /// Print one JSON value
        #[arg(long)]
        json: bool,
    },
    /// Let a running box reach a host, or let this machine reach a port in it
    Allow(AllowArgs),
    /// Make an SSH key that only boxes use
    SshInit {
        /// Print one JSON value
        #[arg(long)]
        json: bool,
    },
    /// Record, show and replay a small bug fix, with a scripted model
    Demo,
    /// Try each installed agent with a scripted model, and say how to fix what fails
    Doctor(DoctorArgs),
    /// Give a plain agent your aliases, guards and directory rules, with no box or record
    Setup(SetupArgs),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    #[command(hide = true)]
    Man,
}
