//! Turns the words of the command line into the task that they ask for.

use std::ffi::OsString;
use std::path::PathBuf;

use runpen_agents::{AgentKind, EXEC, SHELL};
use runpen_config::{AgentChoice, BoxKind, RunFlags};
use runpen_host::{Error, Machine};

use crate::args::cli::{AgentCommand, Cli, CliCommand};
use crate::args::command_line::command_line;
use crate::args::commands::NonRunCommand;
use crate::args::mistakes;
use crate::args::network::AttachArgs;
use crate::args::resume::ResumeArgs;

pub struct Invocation {
    /// The folder from `--project`.
    pub project: Option<PathBuf>,
    pub task: Task,
}

pub enum Task {
    /// A live run of an agent, a program or a shell.
    Run(RunFlags, AgentChoice),
    Resume(RunFlags, ResumeArgs),
    Attach(RunFlags, AttachArgs),
    NonRun(NonRunCommand),
}

/// Parses the process's arguments. `--help` and most errors of usage end the process here.
pub fn parse(args: Vec<OsString>) -> Result<Invocation, Error> {
    let (Cli { project, flags, command }, default_agent_args) = parse_cli(&args)?;
    let task = task(flags, command, default_agent_args)?;
    if let Task::Run(flags, AgentChoice { named: Some((agent, _)), args }) = &task {
        if flags.tool.as_ref().is_some_and(|tool| tool != agent.name()) {
            let message = format!("`--tool` names another agent than `{}`", agent.name());
            return Err(Error::usage(message).hint("leave out one of them"));
        }
        let has_own_command = matches!(agent.kind(), AgentKind::Known | AgentKind::Profiled);
        if has_own_command && *flags == RunFlags::default() && project.is_none() {
            mistakes::warn_of_misplaced_flag(*agent, args);
        }
    }
    Ok(Invocation { project, task })
}

/// Also returns the default agent's arguments, which follow a `--` that comes before any agent's name.
fn parse_cli(args: &[OsString]) -> Result<(Cli, Vec<OsString>), Error> {
    if let Some(separator) = args.iter().position(|arg| arg == "--")
        && let Ok(cli) = Cli::from_words(&args[..separator])
        && matches!(cli.command, None | Some(CliCommand::Record { agent: None, .. }))
    {
        return Ok((cli, args[separator + 1..].to_vec()));
    }
    match Cli::from_words(args) {
        Ok(cli) => Ok((cli, Vec::new())),
        Err(error) => {
            Err(mistakes::agent_flag_too_early(args, &error).unwrap_or_else(|| error.exit()))
        }
    }
}

/// `flags` are those that came before the command.
fn task(
    mut flags: RunFlags,
    command: Option<CliCommand>,
    default_agent_args: Vec<OsString>,
) -> Result<Task, Error> {
    let default_agent = AgentChoice { named: None, args: default_agent_args };
    let choice = match command {
        Some(CliCommand::NonRun(command)) => {
            refuse_run_flags(&flags)?;
            return Ok(Task::NonRun(command));
        }
        Some(CliCommand::Attach(args)) => {
            return Ok(Task::Attach(attach_flags(flags, &args)?, args));
        }
        Some(CliCommand::Resume { flags: later, args }) => {
            flags.extend(later);
            return Ok(Task::Resume(flags, args));
        }
        Some(CliCommand::Exec { flags: later, mut command }) => {
            flags.extend(later);
            AgentChoice { named: Some((EXEC, command.remove(0))), args: command }
        }
        Some(CliCommand::Shell { flags: later, admin, command }) => {
            flags.extend(RunFlags { is_admin: admin, ..later });
            AgentChoice { named: Some((SHELL, OsString::new())), args: shell_args(&command) }
        }
        Some(CliCommand::Record { flags: later, agent }) => {
            flags.extend(later);
            match agent {
                Some(AgentCommand::Agent(words)) => named_agent(words)?,
                None => default_agent,
            }
        }
        Some(CliCommand::Agent(words)) => named_agent(words)?,
        None => default_agent,
    };
    Ok(Task::Run(flags, choice))
}

fn refuse_run_flags(flags: &RunFlags) -> Result<(), Error> {
    if *flags != RunFlags::default() {
        return Err(
            Error::usage("that option is for starting an agent").hint("see `runpen --help`")
        );
    }
    Ok(())
}

/// Of a run's flags, only `--allow-host`, `--no-fs`, the caps and the limits may come before `attach`. The
/// limits are there to be turned off.
fn attach_flags(mut earlier: RunFlags, args: &AttachArgs) -> Result<RunFlags, Error> {
    let mut allow_host = std::mem::take(&mut earlier.allow_host);
    allow_host.extend_from_slice(&args.allow_host);
    let no_fs = std::mem::take(&mut earlier.no_fs) || args.no_fs;
    let bounds = std::mem::take(&mut earlier.bounds);
    let caps = args.caps.or(std::mem::take(&mut earlier.caps));
    refuse_run_flags(&earlier)?;
    Ok(RunFlags {
        allow_host,
        no_fs,
        bounds,
        caps,
        box_kind: Some(BoxKind::None),
        has_own_place: true,
        ..RunFlags::default()
    })
}

/// The arguments that have a shell run `command`, or none for an interactive shell.
fn shell_args(command: &[OsString]) -> Vec<OsString> {
    if command.is_empty() { Vec::new() } else { vec!["-c".into(), command_line(command)] }
}

/// `words` are an agent's name or path, and its arguments, perhaps with a `--` between them.
fn named_agent(words: Vec<OsString>) -> Result<AgentChoice, Error> {
    let machine = &Machine::detect()?;
    let mut words = words.into_iter().peekable();
    let program = words.next().unwrap_or_default();
    words.next_if(|word| word == "--");
    let args: Vec<_> = words.collect();
    let named = runpen_config::program::agent_for(machine, &program)?
        .ok_or_else(|| mistakes::unknown_command(machine, &program.to_string_lossy(), &args))?;
    Ok(AgentChoice { named: Some(named), args })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_after_the_agents_name_is_the_agents_less_one_separator() {
        let parsed = |line: &str| match parse(line.split(' ').map(OsString::from).collect()) {
            Ok(Invocation { task: Task::Run(flags, choice), .. }) => {
                let agent = match choice.named {
                    Some((agent, program)) => format!("{} {program:?}", agent.name()),
                    None => "default".into(),
                };
                format!("{agent} {:?} {:?}", choice.args, flags.env)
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
        assert_eq!(parsed("runpen /opt/x/claude -p"), r#"claude "/opt/x/claude" ["-p"] []"#);
        assert_eq!(
            parsed("runpen /a/claude/versions/2.1.0"),
            r#"claude "/a/claude/versions/2.1.0" [] []"#
        );
        assert_eq!(parsed("runpen"), "default [] []");
        assert_eq!(parsed("runpen -e A -- -p list"), r#"default ["-p", "list"] ["A"]"#);
        assert_eq!(parsed("runpen record -- list"), r#"default ["list"] []"#);
        assert_eq!(parsed("runpen exec ls -e"), r#"exec "ls" ["-e"] []"#);
    }
}
