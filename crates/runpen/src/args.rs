//! The command line, as typed.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use runpen_agents::{Agent, EXEC, NAMED};
use runpen_proxy::HostRule;
use runpen_run::Error;

const HELP: &str = "\
Runs a coding agent in a sandbox with its permission prompts off, and records all that it does.

{usage-heading} runpen [OPTIONS] [record] AGENT [ARGS]...
       runpen [OPTIONS] exec -- PROGRAM [ARGS]...
       runpen COMMAND

Every day:
  runpen claude      Box and record Claude Code; also `opencode`. What follows goes to the agent
  runpen show        Tell the story of this project's last run
  runpen replay      Run it again with no network and no key, and judge the result

Commands:
{subcommands}

Options:
{options}
";

#[derive(Parser)]
#[command(name = "runpen", version, help_template = HELP, arg_required_else_help = true)]
#[command(override_usage = "runpen [OPTIONS] AGENT [ARGS]...")]
struct Cli {
    /// The project's folder [default: the git work tree, else this folder]
    #[arg(long, global = true, value_name = "DIR")]
    project: Option<PathBuf>,
    #[command(flatten)]
    options: RunOptions,
    #[command(subcommand)]
    command: Option<Typed>,
}

#[derive(Args, Clone, Default, PartialEq)]
pub struct RunOptions {
    /// Put another folder in the box; with `:ro`, read-only
    #[arg(long, value_name = "DIR[:ro]")]
    pub add_dir: Vec<OsString>,
    /// Give the box a variable: yours, or this value
    #[arg(short = 'e', long = "env", value_name = "NAME[=VALUE]")]
    pub env: Vec<OsString>,
    /// Let the box reach a host on a private or loopback address
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow_host: Vec<HostRule>,
}

#[derive(Subcommand)]
enum Typed {
    /// Box and record any program
    Exec {
        #[command(flatten)]
        options: RunOptions,
        /// The program, and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        command: Vec<OsString>,
    },
    /// Box and record an agent, as `runpen AGENT` does
    #[command(hide = true, subcommand_value_name = "claude|opencode")]
    Record {
        #[command(flatten)]
        options: RunOptions,
        #[command(subcommand)]
        agent: Named,
    },
    #[command(flatten)]
    Other(Other),
    #[command(external_subcommand)]
    Agent(Vec<OsString>),
}

#[derive(Subcommand)]
enum Named {
    #[command(external_subcommand)]
    Agent(Vec<OsString>),
}

/// The commands that start no agent of the user's.
#[derive(Subcommand)]
pub enum Other {
    /// List this project's runs, newest first
    List(List),
    /// Show a run's steps, commands and file changes
    Show(Show),
    /// Run a headless recording again offline, and judge it
    Replay(Replay),
    /// Record, show and replay a small bug fix, with a scripted model
    Demo,
}

#[derive(Args)]
pub struct List {
    /// List the runs of every project
    #[arg(long, short)]
    pub all: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Show {
    /// An id, its start, or `last`
    #[arg(default_value = "last")]
    pub run: String,
    /// Print the exact body of this exchange's request, counting from 1
    #[arg(long, value_name = "N", conflicts_with_all = ["response", "json", "full"])]
    pub request: Option<u32>,
    /// Print the exact body of this exchange's answer, counting from 1
    #[arg(long, value_name = "N", conflicts_with_all = ["json", "full"])]
    pub response: Option<u32>,
    /// Shorten no text, output or list
    #[arg(long)]
    pub full: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Replay {
    /// An id, its start, or `last`
    #[arg(default_value = "last")]
    pub run: String,
    /// Exit with 1 also if only text differs
    #[arg(long)]
    pub strict: bool,
    /// Print one JSON value
    #[arg(long)]
    pub json: bool,
}

pub struct Start {
    pub agent: &'static dyn Agent,
    pub program: OsString,
    pub args: Vec<OsString>,
}

pub struct Invocation {
    pub project: Option<PathBuf>,
    pub task: Task,
}

pub enum Task {
    Run(RunOptions, Start),
    Other(Other),
}

/// Help and errors of usage end the process here.
pub fn parse(args: Vec<OsString>) -> Result<Invocation, Error> {
    let matches = Cli::command().try_get_matches_from(args).unwrap_or_else(|error| error.exit());
    let Cli { project, mut options, command } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let (agent, words) = match command {
        Some(Typed::Other(other)) => {
            if options != RunOptions::default() {
                return Err(
                    Error::new("that option is for starting an agent").hint("see `runpen --help`")
                );
            }
            return Ok(Invocation { project, task: Task::Other(other) });
        }
        Some(Typed::Exec { options: more, command }) => {
            options.extend(more);
            (Some(EXEC), command)
        }
        Some(Typed::Record { options: more, agent: Named::Agent(words) }) => {
            options.extend(more);
            (None, words)
        }
        Some(Typed::Agent(words)) => (None, words),
        None => (None, Vec::new()),
    };
    let mut words = words.into_iter().peekable();
    let program = words
        .next()
        .ok_or_else(|| Error::new("no agent was named").hint("add one, as in `runpen claude`"))?;
    let agent = match agent {
        Some(agent) => agent,
        None => {
            words.next_if(|word| word == "--");
            NAMED
                .into_iter()
                .find(|agent| program == agent.name())
                .ok_or_else(|| unknown(&program.to_string_lossy()))?
        }
    };
    let args: Vec<_> = words.collect();
    if agent.name() != EXEC.name() && options == RunOptions::default() && project.is_none() {
        warn_of_misplaced_option(agent, &args);
    }
    Ok(Invocation { project, task: Task::Run(options, Start { agent, program, args }) })
}

impl RunOptions {
    fn extend(&mut self, later: Self) {
        self.add_dir.extend(later.add_dir);
        self.env.extend(later.env);
        self.allow_host.extend(later.allow_host);
    }
}

/// Claude Code has an `--add-dir` of its own, which would take the folder and find it missing.
fn warn_of_misplaced_option(agent: &dyn Agent, args: &[OsString]) {
    let is_given = |option: &&str| {
        args.iter().any(|arg| arg.to_string_lossy().split('=').next() == Some(option))
    };
    if let Some(option) = ["--add-dir", "--allow-host", "--project"].into_iter().find(is_given) {
        let agent = agent.name();
        crate::output::warning(&format!(
            "this `{option}` goes to {agent}; for the box, put it first: `runpen {option} … {agent}`"
        ));
    }
}

fn unknown(word: &str) -> Error {
    let cli = Cli::command();
    let agents = NAMED.map(Agent::name);
    let known = agents.into_iter().chain(cli.get_subcommands().map(clap::Command::get_name));
    let nearest = known.map(|name| (strsim::damerau_levenshtein(word, name), name)).min();
    let error = Error::new(format!(
        "`{word}` is not a command, or an agent that runpen knows ({})",
        agents.join(", ")
    ));
    match nearest.filter(|(distance, name)| *distance <= name.len() / 3) {
        Some((_, name)) => error.hint(format!("did you mean `runpen {name}`?")),
        None => error.hint(format!(
            "to box and record any program: `runpen exec -- {}`",
            runpen_run::quoted(word)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_after_the_agents_name_is_the_agents_less_one_separator() {
        let parsed = |line: &str| match parse(line.split(' ').map(OsString::from).collect()) {
            Ok(Invocation { task: Task::Run(options, start), .. }) => {
                format!(
                    "{} {:?} {:?} {:?}",
                    start.agent.name(),
                    start.program,
                    start.args,
                    options.env
                )
            }
            _ => panic!("{line}"),
        };
        assert_eq!(
            parsed("runpen claude --help -e A"),
            r#"claude "claude" ["--help", "-e", "A"] []"#
        );
        assert_eq!(parsed("runpen -e A claude -- -- x"), r#"claude "claude" ["--", "x"] ["A"]"#);
        assert_eq!(
            parsed("runpen -e A record -e B opencode run -- x"),
            r#"opencode "opencode" ["run", "--", "x"] ["A", "B"]"#
        );
        assert_eq!(parsed("runpen exec -- ls -- -e"), r#"exec "ls" ["--", "-e"] []"#);
        assert_eq!(parsed("runpen exec ls -e"), r#"exec "ls" ["-e"] []"#);
    }
}
