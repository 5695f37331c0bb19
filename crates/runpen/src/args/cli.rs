//! The top of the command line as clap parses it, and the layout of `--help`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};
use runpen_agents::{KNOWN, shipped};
use runpen_config::RunFlags;

use crate::args::commands::NonRunCommand;
use crate::args::network::AttachArgs;
use crate::args::resume::ResumeArgs;

const HELP: &str = "\
Runs a coding agent in a sandbox with its permission prompts off, and records all that it does.

{usage-heading} runpen [OPTIONS] [record] AGENT [ARGS]...
       runpen [OPTIONS] [-- ARGS...]
       runpen [OPTIONS] exec -- PROGRAM [ARGS]...
       runpen COMMAND

Every day:
  runpen claude      Box and record Claude Code; also `codex`, `opencode`, `gemini`. What follows goes to it
  runpen aider       The same by a profile; also `cline`, `copilot`, `pi`, `qwen`, and your own
  runpen             The same for your default agent
  runpen show        Tell the story of this project's last run
  runpen undo        Take back what it did to your files and to git
  runpen replay      Run it again with no network and no key, and judge the result
  runpen fork        Go on from any step, with another model or another hint

Commands:
{subcommands}

Options:
{options}
";

#[derive(Parser)]
#[command(name = "runpen", version, help_template = HELP)]
#[command(override_usage = "runpen [OPTIONS] AGENT [ARGS]...")]
pub struct Cli {
    /// The project's folder [default: the git work tree, else this folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub project: Option<PathBuf>,
    #[command(flatten)]
    pub flags: RunFlags,
    #[command(subcommand)]
    pub command: Option<CliCommand>,
}

#[derive(Subcommand)]
pub enum CliCommand {
    /// Box and record any program
    Exec {
        #[command(flatten)]
        flags: RunFlags,
        /// The program, and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        command: Vec<OsString>,
    },
    /// Open your own shell in the box, or run one command line there
    Shell {
        #[command(flatten)]
        flags: RunFlags,
        /// Be root, in a container
        #[arg(long)]
        admin: bool,
        /// A command line, or a program and its arguments
        #[arg(trailing_var_arg = true, value_name = "COMMAND")]
        command: Vec<OsString>,
    },
    /// Go on with a run's conversation, in a box, where it worked
    Resume {
        #[command(flatten)]
        args: ResumeArgs,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Box and record an agent, as `runpen AGENT` does
    #[command(hide = true, subcommand_value_name = "AGENT")]
    Record {
        #[command(flatten)]
        flags: RunFlags,
        #[command(subcommand)]
        agent: Option<AgentCommand>,
    },
    /// Hold a proxy open for an agent that runpen cannot start, and record or replay through it
    Attach(AttachArgs),
    #[command(flatten)]
    NonRun(NonRunCommand),
    #[command(external_subcommand)]
    Agent(Vec<OsString>),
}

#[derive(Subcommand)]
pub enum AgentCommand {
    #[command(external_subcommand)]
    Agent(Vec<OsString>),
}

/// The command line for completions and the manual page, where the agents count as commands.
pub fn documented_cli() -> clap::Command {
    let agents = KNOWN.iter().chain(shipped()).map(|agent| {
        clap::Command::new(agent.name()).about("Box and record this agent; what follows goes to it")
    });
    Cli::command().about(HELP.lines().next()).subcommands(agents)
}
