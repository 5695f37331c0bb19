//! Has a real agent run one command, and checks that it was recorded and can be replayed.

use std::path::Path;
use std::sync::Arc;

use runpen_agents::Agent;
use runpen_host::{Error, ErrorKind, Machine, Silent};
use runpen_matching::Verdict;
use runpen_run::ReplayOptions;
use runpen_sandbox::Backend;
use runpen_scripted::Turn;
use runpen_store::{Exit, Stream};
use runpen_timeline::{Timeline, runs};

use crate::installed_agent::InstalledAgent;
use crate::rehearsal::Rehearsal;

const COMMAND: &str = "echo checked | tee proof.txt";

/// With no `backend` the agent has no box, and the run is not replayed.
pub fn round_trip(
    machine: &Machine,
    installed: &InstalledAgent,
    backend: Option<Arc<dyn Backend>>,
) -> Result<(), Error> {
    let agent = installed.agent;
    let is_boxed = backend.is_some();
    let mut rehearsal =
        Rehearsal::new(machine, |_| vec![Turn::shell(COMMAND), Turn::say("Done.")])?;
    rehearsal.machine.store = rehearsal.folder.join("store");
    let mut options = rehearsal.options(installed, "Check that a command runs.", backend);
    if !is_boxed {
        options.args.extend(agent.profile().approving_args.iter().map(Into::into));
    }
    let finished = runpen_run::run_live(&rehearsal.machine, &options, None, &Silent)?;
    rehearsal.stop_model();
    let timeline = runs::open(&rehearsal.machine, &finished.id.unwrap_or_default())?;
    if finished.exit != Exit::SUCCESS {
        let problem =
            format!("the agent ended with {}: {}", finished.exit, rehearsal.output_tail());
        return Err(failure(agent, problem));
    }
    check_record(agent, &timeline, &rehearsal)?;
    if is_boxed {
        // An engine is found by the user's own variables.
        let machine = Machine { env: machine.env.clone(), ..rehearsal.machine.clone() };
        check_replay(agent, timeline, &machine)?;
    }
    Ok(())
}

fn check_record(
    agent: &dyn Agent,
    timeline: &Timeline,
    rehearsal: &Rehearsal,
) -> Result<(), Error> {
    if let Some(gap) = timeline.gaps().into_iter().next() {
        return Err(failure(agent, gap.message));
    }
    let command = timeline.commands.iter().find(|command| command.text.lossy() == COMMAND);
    let output = command.map(|command| timeline.output(command, Stream::Stdout)).transpose()?;
    if output.as_deref() != Some(b"checked\n") {
        let problem = format!("the command's output was not recorded: {}", rehearsal.output_tail());
        return Err(failure(agent, problem));
    }
    if timeline.changes()?.iter().all(|change| change.path != Path::new("proof.txt")) {
        return Err(failure(agent, "the command's file change was not recorded"));
    }
    Ok(())
}

fn check_replay(agent: &dyn Agent, timeline: Timeline, machine: &Machine) -> Result<(), Error> {
    let replayed =
        runpen_run::replay(machine, Arc::new(timeline), ReplayOptions::default(), &Silent)?;
    if replayed.judgement.verdict != Verdict::Identical
        && let Some(difference) = replayed.judgement.differences.first()
    {
        let problem = format!("it records, but its replay differs in {}", difference.place);
        return Err(failure(agent, problem));
    }
    Ok(())
}

fn failure(agent: &dyn Agent, problem: impl Into<String>) -> Error {
    let install = agent.profile().install_command.unwrap_or("install an agent");
    Error::new(ErrorKind::Agent, problem).hint(format!(
        "if plain `{}` fails too, `{install}`; otherwise update runpen, or install a version of the agent that its README names",
        agent.name()
    ))
}
