//! Has a real agent run one command, and checks that it was recorded and can be replayed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use runpen_agents::Agent;
use runpen_host::{Error, ErrorKind, Machine, Silent};
use runpen_matching::Verdict;
use runpen_run::ReplayOptions;
use runpen_sandbox::Backend;
use runpen_scripted::Turn;
use runpen_store::{Exit, Stream};
use runpen_timeline::runs;

use crate::rehearsal::Rehearsal;

const COMMAND: &str = "echo checked | tee proof.txt";

/// With no `backend` the agent has no box, and the run is not replayed.
pub fn round_trip(
    machine: &Machine,
    agent: &'static dyn Agent,
    program: PathBuf,
    backend: Option<Arc<dyn Backend>>,
) -> Result<(), Error> {
    let is_boxed = backend.is_some();
    let mut rehearsal =
        Rehearsal::new(machine, |_| vec![Turn::shell(COMMAND), Turn::say("Done.")])?;
    rehearsal.machine.store = rehearsal.top.join("store");
    let mut options = rehearsal.options((agent, program), "Check that a command runs.", backend);
    if !is_boxed {
        options.args.extend(agent.profile().approving_args.iter().map(Into::into));
    }
    let finished = runpen_run::run_live(&rehearsal.machine, &options, &Silent)?;
    rehearsal.end_the_model();
    let timeline = runs::open(&rehearsal.machine, &finished.id.unwrap_or_default())?;

    let failed = |problem: String| {
        let install = agent.profile().install_command.unwrap_or("install an agent");
        Error::new(ErrorKind::Agent, problem).hint(format!(
            "if plain `{}` fails too, `{install}`; otherwise update runpen, or install a version of the agent that its README names",
            agent.name()
        ))
    };
    if finished.exit != Exit::SUCCESS {
        return Err(failed(format!(
            "the agent ended with {}: {}",
            finished.exit,
            rehearsal.last_words()
        )));
    }
    if let Some(gap) = timeline.gaps().into_iter().next() {
        return Err(failed(gap.message));
    }
    let command = timeline.commands.iter().find(|command| command.text.lossy() == COMMAND);
    let output = command.map(|command| timeline.output(command, Stream::Stdout)).transpose()?;
    if output.as_deref() != Some(b"checked\n") {
        return Err(failed(format!(
            "the command's output was not recorded: {}",
            rehearsal.last_words()
        )));
    }
    if timeline.changes()?.iter().all(|change| change.path != Path::new("proof.txt")) {
        return Err(failed("the command's file change was not recorded".into()));
    }
    if !is_boxed {
        return Ok(());
    }
    // An engine is found by the user's own variables.
    let replaying = Machine { env: machine.env.clone(), ..rehearsal.machine.clone() };
    let judgement =
        runpen_run::replay(&replaying, Arc::new(timeline), ReplayOptions::default(), &Silent)?
            .judgement;
    match judgement.first_difference.filter(|_| judgement.verdict != Verdict::Identical) {
        Some(difference) => {
            Err(failed(format!("it records, but its replay differs in {}", difference.place)))
        }
        None => Ok(()),
    }
}
