//! The top of the command line as clap parses it.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use runpen_agents::{KNOWN, shipped};
use runpen_config::RunFlags;

use crate::args::commands::NonRunCommand;
use crate::args::help;
use crate::args::network::AttachArgs;
use crate::args::resume::ResumeArgs;

#[derive(Parser)]
#[command(name = "runpen", version)]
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

impl Cli {
    pub fn from_words(words: &[OsString]) -> Result<Self, clap::Error> {
        let command = Self::command();
        let template = help::template(&command);
        let mut command = command.help_template(template);
        let mut matches = command.try_get_matches_from_mut(words)?;
        Self::from_arg_matches_mut(&mut matches).map_err(|error| error.format(&mut command))
    }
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
    Cli::command().about(help::ABOUT).subcommands(agents)
}

#[test]
fn the_help_has_every_command_once() {
    let cli = Cli::command();
    let help = help::template(&cli);
    for command in cli.get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = command.get_name();
        assert_eq!(help.matches(&format!("\n  {name} ")).count(), 1, "put `{name}` in `GROUPS`");
    }
}
