//! The command line, as typed.

mod commands;
mod sharing;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::{ContextKind, ErrorKind};
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use runpen_agents::{Agent, EXEC, NAMED, SHELL};
use runpen_proxy::HostRule;
use runpen_run::{Error, Net, Port};

pub use self::commands::*;
pub use self::sharing::*;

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
    options: RunOptions,
    #[command(subcommand)]
    command: Option<Typed>,
}

#[derive(Args, Clone, Default, PartialEq)]
pub struct RunOptions {
    /// The agent to start when none is named [default: $RUNPEN_TOOL, else the settings, else the first installed]
    #[arg(long, value_name = "AGENT")]
    pub tool: Option<String>,
    /// What holds the agent; with `none`, it is recorded with its permission prompts on
    #[arg(long = "box", value_name = "KIND")]
    pub back_end: Option<BackEnd>,
    /// Put another folder in the box; with `:ro`, read-only
    #[arg(long, value_name = "DIR[:ro]")]
    pub add_dir: Vec<OsString>,
    /// Give the box a variable: yours, or this value
    #[arg(short = 'e', long = "env", value_name = "NAME[=VALUE]")]
    pub env: Vec<OsString>,
    /// Do not give commands the project's `.env`
    #[arg(long)]
    pub ignore_dot_env: bool,
    /// What the box can reach: `public` addresses (the default), only the `model`, or all that the `host` can
    #[arg(long, value_name = "KIND")]
    pub net: Option<Net>,
    /// Let the box reach this host too; `*.example.com` works, and so does `localhost:5432`
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow_host: Vec<HostRule>,
    /// Let this machine reach a server in the box
    #[arg(short, long, value_name = "[[ADDRESS:]HOST_PORT:]PORT")]
    pub port: Vec<Port>,
    /// Let the box use your ssh-agent, for git and for signing
    #[arg(long)]
    pub ssh_agent: bool,
    /// Give the box your GitHub login, for `gh` and for git over https
    #[arg(long)]
    pub gh: bool,
    /// Run in a container of this image, as it is
    #[arg(long, value_name = "REF", conflicts_with = "rebuild")]
    pub image: Option<String>,
    /// Build the built-in image again first
    #[arg(long)]
    pub rebuild: bool,
    /// Print what the box could read, write and reach, and start nothing
    #[arg(long)]
    pub dry_run: bool,
    #[arg(skip)]
    pub is_admin: bool,
    /// Keep no record
    #[arg(long)]
    pub no_record: bool,
    /// Record no commands, and give them nothing of your shell
    #[arg(long)]
    pub no_shell: bool,
    /// Record no file changes
    #[arg(long)]
    pub no_fs: bool,
    /// Write a redacted log of the run, to attach to a bug report
    #[arg(long)]
    pub verbose: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BackEnd {
    Auto,
    Bwrap,
    Docker,
    Podman,
    None,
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
    /// Open your own shell in the box, or run one command line there
    Shell {
        #[command(flatten)]
        options: RunOptions,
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
        options: RunOptions,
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

pub struct Start {
    /// With its program, unless the default agent is meant.
    pub named: Option<(&'static dyn Agent, OsString)>,
    pub args: Vec<OsString>,
}

pub struct Invocation {
    pub project: Option<PathBuf>,
    pub task: Task,
}

pub enum Task {
    Run(RunOptions, Start),
    Attach(RunOptions, Attach),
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
        || Error::new("that option is for starting an agent").hint("see `runpen --help`");
    let start = match command {
        Some(Typed::Other(_)) if options != RunOptions::default() => return Err(not_a_run()),
        Some(Typed::Other(other)) => return Ok(Invocation { project, task: Task::Other(other) }),
        Some(Typed::Attach(attach)) => {
            let RunOptions { mut allow_host, no_fs, .. } = options.clone();
            if options
                != (RunOptions { allow_host: allow_host.clone(), no_fs, ..RunOptions::default() })
            {
                return Err(not_a_run());
            }
            allow_host.extend(attach.allow_host.clone());
            let (back_end, no_fs) = (Some(BackEnd::None), no_fs || attach.no_fs);
            let options = RunOptions { allow_host, no_fs, back_end, ..options };
            return Ok(Invocation { project, task: Task::Attach(options, attach) });
        }
        Some(Typed::Exec { options: more, mut command }) => {
            options.extend(more);
            Start { named: Some((EXEC, command.remove(0))), args: command }
        }
        Some(Typed::Shell { options: more, admin, command }) => {
            options.extend(RunOptions { is_admin: admin, ..more });
            // A name stays bare, so that it can be an alias.
            let words = command.iter().skip(1).map(|it| OsString::from(runpen_run::quoted(it)));
            let line =
                command.iter().take(1).cloned().chain(words).collect::<Vec<_>>().join(" ".as_ref());
            let args = if command.is_empty() { Vec::new() } else { vec!["-c".into(), line] };
            Start { named: Some((SHELL, OsString::new())), args }
        }
        Some(Typed::Record { options: more, agent }) => {
            options.extend(more);
            agent.map_or(Ok(Start { named: None, args }), |Named::Agent(words)| named(words))?
        }
        Some(Typed::Agent(words)) => named(words)?,
        None => Start { named: None, args },
    };
    if let Some((agent, _)) = &start.named {
        if options.tool.as_ref().is_some_and(|tool| tool != agent.name()) {
            return Err(Error::new(format!(
                "`--tool` names another agent than `{}`",
                agent.name()
            ))
            .hint("leave out one of them"));
        } else if agent.is_named() && options == RunOptions::default() && project.is_none() {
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
            Some((option, agent)) => Error::new(format!("runpen has no option `{option}`"))
                .hint(format!("an agent's options go after its name: `runpen {agent} {option} …`")),
            None => error.exit(),
        }
    })
}

fn named(words: Vec<OsString>) -> Result<Start, Error> {
    let mut words = words.into_iter().peekable();
    let program = words.next().unwrap_or_default();
    words.next_if(|word| word == "--");
    let name = program.to_string_lossy();
    let agent = runpen_agents::by_program(&name).ok_or_else(|| unknown(&name, words.clone()))?;
    Ok(Start { named: Some((agent, program)), args: words.collect() })
}

impl RunOptions {
    fn extend(&mut self, later: Self) {
        self.add_dir.extend(later.add_dir);
        self.env.extend(later.env);
        self.allow_host.extend(later.allow_host);
        self.tool = later.tool.or(self.tool.take());
        self.back_end = later.back_end.or(self.back_end);
        self.port.extend(later.port);
        self.net = later.net.or(self.net);
        self.image = later.image.or(self.image.take());
        self.ignore_dot_env |= later.ignore_dot_env;
        self.ssh_agent |= later.ssh_agent;
        self.gh |= later.gh;
        self.rebuild |= later.rebuild;
        self.dry_run |= later.dry_run;
        self.is_admin |= later.is_admin;
        self.no_record |= later.no_record;
        self.no_shell |= later.no_shell;
        self.no_fs |= later.no_fs;
        self.verbose |= later.verbose;
    }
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
    let error = Error::new(format!(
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
            runpen_run::quoted(word)
        )),
        None => {
            let line =
                Vec::from_iter([word.into()].into_iter().chain(rest).map(runpen_run::quoted))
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
