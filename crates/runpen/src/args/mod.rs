//! The command line, as typed.

mod commands;
mod sharing;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};
use runpen_agents::{Agent, EXEC, NAMED, SHELL};
use runpen_config::{AgentChoice, BoxKind, RunFlags};
use runpen_host::Error;

pub use self::commands::{
    Allow, Attach, Compare, Diff, Doctor, Fork, Forking, List, Other, Replay, Setup, Show, Undo,
    Why, Writing,
};
pub use self::sharing::{Export, Format, Gc, Import, Scrub, Ui};

const HELP: &str = "\
Runs a coding agent in a sandbox with its permission prompts off, and records all that it does.

{usage-heading} runpen [OPTIONS] [record] AGENT [ARGS]...
       runpen [OPTIONS] [-- ARGS...]
       runpen [OPTIONS] exec -- PROGRAM [ARGS]...
       runpen COMMAND

Every day:
  runpen claude      Box and record Claude Code; also `codex`, `opencode`, `gemini`. What follows goes to it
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
struct Cli {
    /// The project's folder [default: the git work tree, else this folder]
    #[arg(long, global = true, value_name = "DIR")]
    project: Option<PathBuf>,
    #[command(flatten)]
    options: RunFlags,
    #[command(subcommand)]
    command: Option<Typed>,
}

#[derive(Subcommand)]
enum Typed {
    /// Box and record any program
    Exec {
        #[command(flatten)]
        options: RunFlags,
        /// The program, and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        command: Vec<OsString>,
    },
    /// Open your own shell in the box, or run one command line there
    Shell {
        #[command(flatten)]
        options: RunFlags,
        /// Be root, in a container
        #[arg(long)]
        admin: bool,
        /// A command line, or a program and its arguments
        #[arg(trailing_var_arg = true, value_name = "COMMAND")]
        command: Vec<OsString>,
    },
    /// Box and record an agent, as `runpen AGENT` does
    #[command(hide = true, subcommand_value_name = "AGENT")]
    Record {
        #[command(flatten)]
        options: RunFlags,
        #[command(subcommand)]
        agent: Option<Named>,
    },
    /// Hold a proxy open for an agent that runpen cannot start, and record or replay through it
    Attach(Attach),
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

pub struct Invocation {
    pub project: Option<PathBuf>,
    pub task: Task,
}

pub enum Task {
    Run(RunFlags, AgentChoice),
    Attach(RunFlags, Attach),
    Other(Other),
}

/// For completions and the manual page, where the agents count as commands.
pub fn description() -> clap::Command {
    let agents = NAMED.map(|it| {
        clap::Command::new(it.name()).about("Box and record this agent; what follows goes to it")
    });
    Cli::command().about(HELP.lines().next()).subcommands(agents)
}

/// Help and errors of usage end the process here.
pub fn parse(args: Vec<OsString>) -> Result<Invocation, Error> {
    // A `--` that comes before any agent's name starts the default agent's arguments.
    let for_default = args.iter().position(|arg| arg == "--").and_then(|at| {
        let cli = Cli::try_parse_from(&args[..at]).ok()?;
        matches!(cli.command, None | Some(Typed::Record { agent: None, .. }))
            .then(|| (cli, args[at + 1..].to_vec()))
    });
    let (Cli { project, mut options, command }, args) =
        for_default.map_or_else(|| parse_or_explain(&args).map(|it| (it, Vec::new())), Ok)?;
    let not_a_run =
        || Error::usage("that option is for starting an agent").hint("see `runpen --help`");
    let start = match command {
        Some(Typed::Other(_)) if options != RunFlags::default() => return Err(not_a_run()),
        Some(Typed::Other(other)) => return Ok(Invocation { project, task: Task::Other(other) }),
        Some(Typed::Attach(attach)) => {
            let RunFlags { mut allow_host, no_fs, .. } = options.clone();
            if options
                != (RunFlags { allow_host: allow_host.clone(), no_fs, ..RunFlags::default() })
            {
                return Err(not_a_run());
            }
            allow_host.extend(attach.allow_host.clone());
            let (back_end, no_fs) = (Some(BoxKind::None), no_fs || attach.no_fs);
            let options = RunFlags { allow_host, no_fs, back_end, ..options };
            return Ok(Invocation { project, task: Task::Attach(options, attach) });
        }
        Some(Typed::Exec { options: more, mut command }) => {
            options.extend(more);
            AgentChoice { named: Some((EXEC, command.remove(0))), args: command }
        }
        Some(Typed::Shell { options: more, admin, command }) => {
            options.extend(RunFlags { is_admin: admin, ..more });
            // A name stays bare, so that it can be an alias.
            let words = command.iter().skip(1).map(|it| OsString::from(runpen_host::quoted(it)));
            let line =
                command.iter().take(1).cloned().chain(words).collect::<Vec<_>>().join(" ".as_ref());
            let args = if command.is_empty() { Vec::new() } else { vec!["-c".into(), line] };
            AgentChoice { named: Some((SHELL, OsString::new())), args }
        }
        Some(Typed::Record { options: more, agent }) => {
            options.extend(more);
            agent
                .map_or(Ok(AgentChoice { named: None, args }), |Named::Agent(words)| named(words))?
        }
        Some(Typed::Agent(words)) => named(words)?,
        None => AgentChoice { named: None, args },
    };
    if let Some((agent, _)) = &start.named {
        if options.tool.as_ref().is_some_and(|tool| tool != agent.name()) {
            return Err(Error::usage(format!(
                "`--tool` names another agent than `{}`",
                agent.name()
            ))
            .hint("leave out one of them"));
        } else if agent.is_named() && options == RunFlags::default() && project.is_none() {
            warn_of_misplaced_option(*agent, &start.args);
        }
    }
    Ok(Invocation { project, task: Task::Run(options, start) })
}

fn parse_or_explain(args: &[OsString]) -> Result<Cli, Error> {
    Cli::try_parse_from(args).map_err(|error| {
        let option = error
            .get(ContextKind::InvalidArg)
            .filter(|_| error.kind() == ErrorKind::UnknownArgument);
        let is_command = args.get(1).is_some_and(|it| Cli::command().find_subcommand(it).is_some());
        let agent = args.iter().find_map(|it| runpen_agents::by_program(it.to_str()?));
        match option
            .zip(agent.map(Agent::name))
            .filter(|_| !is_command && error.get(ContextKind::SuggestedArg).is_none())
        {
            Some((option, agent)) => Error::not_found(format!("runpen has no option `{option}`"))
                .hint(format!("an agent's options go after its name: `runpen {agent} {option} …`")),
            None => error.exit(),
        }
    })
}

fn named(words: Vec<OsString>) -> Result<AgentChoice, Error> {
    let mut words = words.into_iter().peekable();
    let program = words.next().unwrap_or_default();
    words.next_if(|word| word == "--");
    let name = program.to_string_lossy();
    let agent = runpen_agents::by_program(&name).ok_or_else(|| unknown(&name, words.clone()))?;
    Ok(AgentChoice { named: Some((agent, program)), args: words.collect() })
}

/// Claude Code has an `--add-dir` of its own, which would take the folder and find it missing.
fn warn_of_misplaced_option(agent: &dyn Agent, args: &[OsString]) {
    let is_given = |option: &&str| {
        args.iter().any(|arg| arg.to_string_lossy().split('=').next() == Some(option))
    };
    if let Some(option) = [
        "--add-dir",
        "--allow-host",
        "--project",
        "--box",
        "--net",
        "--ssh-agent",
        "--dry-run",
        "--gh",
        "--ignore-dot-env",
        "--no-record",
        "--no-shell",
        "--no-fs",
    ]
    .into_iter()
    .find(is_given)
    {
        let agent = agent.name();
        crate::output::warning(&format!(
            "this `{option}` goes to {agent}; for runpen, put it first: `runpen {option} … {agent}`"
        ));
    }
}

fn unknown(word: &str, rest: impl Iterator<Item = OsString>) -> Error {
    let cli = Cli::command();
    let agents = NAMED.map(Agent::name);
    let known = agents.into_iter().chain(cli.get_subcommands().map(clap::Command::get_name));
    let nearest = known.map(|name| (strsim::damerau_levenshtein(word, name), name)).min();
    let error = Error::usage(format!(
        "`{word}` is not a command, or an agent that runpen knows ({})",
        agents.join(", ")
    ));
    match nearest.filter(|(distance, name)| *distance <= name.len() / 3) {
        Some((_, name)) => error.hint(format!("did you mean `runpen {name}`?")),
        None if ["log", "history", "runs"].contains(&word) => {
            error.hint("did you mean `runpen list`?")
        }
        None if word.contains(' ') && !word.contains('/') => error.hint(format!(
            "a prompt follows the agent's name: `runpen claude {}`",
            runpen_host::quoted(word)
        )),
        None => {
            let line =
                Vec::from_iter([word.into()].into_iter().chain(rest).map(runpen_host::quoted))
                    .join(" ");
            error.hint(format!("to box and record any program: `runpen exec -- {line}`"))
        }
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
                    "{} {:?} {:?}",
                    start.named.map_or("default".into(), |(agent, program)| format!(
                        "{} {program:?}",
                        agent.name()
                    )),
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
        assert_eq!(parsed("runpen"), "default [] []");
        assert_eq!(parsed("runpen -e A -- -p list"), r#"default ["-p", "list"] ["A"]"#);
        assert_eq!(parsed("runpen record -- list"), r#"default ["list"] []"#);
        assert_eq!(parsed("runpen exec ls -e"), r#"exec "ls" ["-e"] []"#);
    }
}
