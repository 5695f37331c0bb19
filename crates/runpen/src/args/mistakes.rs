//! Recognises common mistakes on the command line, and says what was probably meant.

use std::ffi::OsString;

use clap::CommandFactory;
use clap::error::{ContextKind, ErrorKind};
use runpen_agents::{Agent, shipped};
use runpen_host::{Error, Machine, quoted};

use crate::args::cli::Cli;
use crate::output;

/// The flags that are probably meant for runpen, even after an agent's name.
const RUNPEN_FLAGS: [&str; 18] = [
    "--max-cost",
    "--max-tokens",
    "--max-steps",
    "--max-time",
    "--add-dir",
    "--allow-host",
    "--device",
    "--project",
    "--box",
    "--net",
    "--ssh-agent",
    "--dry-run",
    "--gh",
    "--secret",
    "--ignore-dot-env",
    "--no-record",
    "--no-shell",
    "--no-fs",
];

/// Explains clap's `error` if it comes from an agent's flag that was put before the agent's name.
pub fn agent_flag_too_early(args: &[OsString], error: &clap::Error) -> Option<Error> {
    let starts_with_command =
        args.get(1).is_some_and(|word| Cli::command().find_subcommand(word).is_some());
    let has_suggestion = error.get(ContextKind::SuggestedArg).is_some();
    if error.kind() != ErrorKind::UnknownArgument || starts_with_command || has_suggestion {
        return None;
    }
    let flag = error.get(ContextKind::InvalidArg)?;
    let agent = args.iter().find_map(|word| agent_named(word.to_str()?))?.name();
    Some(
        Error::usage(format!("runpen has no option `{flag}`"))
            .hint(format!("an agent's options go after its name: `runpen {agent} {flag} …`")),
    )
}

fn agent_named(word: &str) -> Option<&'static dyn Agent> {
    let with_profile = || shipped().iter().copied().find(|agent| agent.name() == word);
    runpen_agents::by_program(word).or_else(with_profile)
}

/// Warns of a flag of runpen's among the agent's `args`. Claude Code has an `--add-dir` of its own,
/// which would take the folder and find it missing.
pub fn warn_of_misplaced_flag(agent: &dyn Agent, args: &[OsString]) {
    let is_given =
        |flag: &&str| args.iter().any(|arg| arg.to_string_lossy().split('=').next() == Some(flag));
    if let Some(flag) = RUNPEN_FLAGS.into_iter().find(is_given) {
        let agent = agent.name();
        output::warning(&format!(
            "this `{flag}` goes to {agent}; for runpen, put it first: `runpen {flag} … {agent}`"
        ));
    }
}

/// The error for a first `word` that is neither a command nor an agent. `rest` are the words after it.
pub fn unknown_command(machine: &Machine, word: &str, rest: &[OsString]) -> Error {
    let agents = runpen_config::program::agent_names(machine);
    let hint = if let Some(name) = similar_command(word, &agents) {
        format!("did you mean `runpen {name}`?")
    } else if ["log", "history", "runs"].contains(&word) {
        "did you mean `runpen list`?".into()
    } else if ["grep", "find"].contains(&word) {
        "did you mean `runpen search`?".into()
    } else if word == "blame" {
        "did you mean `runpen why`?".into()
    } else if word.contains(' ') && !word.contains('/') {
        format!("a prompt follows the agent's name: `runpen claude {}`", quoted(word))
    } else {
        let line: Vec<_> = [quoted(word)].into_iter().chain(rest.iter().map(quoted)).collect();
        let line = line.join(" ");
        format!(
            "to box and record any program: `runpen exec -- {line}`; an agent can have a profile in `~/.config/runpen/agents`"
        )
    };
    let agents = agents.join(", ");
    Error::usage(format!("`{word}` is not a command, or an agent that runpen knows ({agents})"))
        .hint(hint)
}

/// The command or agent for which `word` could be a typing mistake.
fn similar_command(word: &str, agents: &[&str]) -> Option<String> {
    let cli = Cli::command();
    let commands = cli.get_subcommands().map(clap::Command::get_name);
    let names = agents.iter().copied().chain(commands);
    let (distance, name) =
        names.map(|name| (strsim::damerau_levenshtein(word, name), name)).min()?;
    (distance <= name.len() / 3).then(|| name.to_owned())
}
