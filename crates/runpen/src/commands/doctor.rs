//! `runpen doctor`: a real round trip for each installed agent and each back end.

use std::path::PathBuf;
use std::sync::Arc;

use runpen_agents::{Agent, NAMED};
use runpen_replay::Verdict;
use runpen_run::{Container, Error, Machine, Voice};
use runpen_scripted::Turn;
use runpen_store::{Exit, Stream};
use serde_json::json;

use super::SUCCESS;
use crate::args::{BackEnd, Doctor, RunOptions};
use crate::output::{self, DIM, GREEN, RED, hint_line, one_line};
use crate::rehearsal::{Rehearsal, built_in_agent};
use crate::report::shell;
use crate::{boxing, program, runs, settings};

const COMMAND: &str = "echo checked | tee proof.txt";

pub fn doctor(machine: &Machine, project: &std::path::Path, args: &Doctor) -> Result<Exit, Error> {
    let only =
        args.agent.as_ref().map(|name| program::agent_called(name, "the command")).transpose()?;
    let mut checks = Vec::new();
    let mut report = |subject: &str, back_end: Option<&str>, outcome: Result<(), Error>| {
        let (problem, hint) = outcome.err().map(|error| (error.message, error.hint)).unzip();
        let hint = hint.flatten();
        let verdict = match &problem {
            None => format!("{GREEN}ok{GREEN:#}\n"),
            Some(problem) => format!(
                "{RED}failed:{RED:#} {}\n{}",
                one_line(problem, 600),
                hint.as_deref().map(hint_line).unwrap_or_default()
            ),
        };
        checks.push(json!({"name": subject, "box": back_end, "ok": problem.is_none(), "problem": problem, "hint": hint}));
        let back_end = back_end.map(|it| format!("--box {it}")).unwrap_or_default();
        if args.json {
            Ok(())
        } else {
            output::print(&format!("{subject:10} {back_end:12} {verdict}"))
        }
    };

    let (settings, outcome) = match settings::load(machine, project) {
        Ok(settings) => (settings, Ok(())),
        Err(error) => (Default::default(), Err(error)),
    };
    report("settings", None, outcome)?;
    let shell = shell::examine(machine, project, &settings.shell);
    report(
        "shell",
        None,
        if shell.problems.is_empty() { Ok(()) } else { Err(Error::new(shell.problems.join("; "))) },
    )?;
    for note in shell.notes.iter().chain(&settings.warnings).filter(|_| !args.json) {
        output::print(&format!("  {DIM}{}{DIM:#}\n", one_line(note, 600)))?;
    }
    report("network", None, runpen_run::check_network(machine))?;
    report("store", None, check_store(machine))?;
    let wanted =
        NAMED.into_iter().filter(|agent| only.is_none_or(|only| only.name() == agent.name()));
    let found: Vec<_> = wanted.map(|agent| (agent, program::installed(machine, agent))).collect();
    let mut agents: Vec<_> =
        found.iter().filter_map(|(agent, path)| Some((*agent, path.clone()?))).collect();
    if let Some(agent) = only.filter(|_| agents.is_empty()) {
        let missing =
            Error::new("it is not on your PATH").hint(agent.install_command().unwrap_or_default());
        report(agent.name(), None, Err(missing))?;
    } else if agents.is_empty() {
        agents.push(built_in_agent());
    }
    // What a run would use, if its image is there: a check must not take minutes to build one.
    let (options, back_end) = (
        RunOptions { dry_run: true, ..RunOptions::default() },
        settings.back_end.unwrap_or(BackEnd::Auto),
    );
    let scratch = tempfile::tempdir()?;
    let trial = Machine { state: scratch.path().into(), ..machine.clone() };
    let container =
        boxing::container(&trial, &options, back_end, settings.image, &[project]).ok().flatten();
    if let Some(container) = &container {
        let unbuilt = Error::new("its image is not built yet").hint("runpen shell true");
        report(
            "image",
            Some(&container.image.engine),
            if container.image.id.is_empty() { Err(unbuilt) } else { Ok(()) },
        )?;
    }
    for (agent, program) in &agents {
        let in_image = container
            .as_ref()
            .and_then(|it| it.find(agent.name()).or((!agent.is_named()).then(|| program.clone())));
        match (&container, in_image) {
            (None, _) => report(
                agent.name(),
                Some("bwrap"),
                round_trip(machine, (*agent, program.clone()), None, false),
            )?,
            (Some(it), Some(program)) if !it.image.id.is_empty() => {
                report(
                    agent.name(),
                    Some(&it.image.engine),
                    round_trip(machine, (*agent, program), Some(it), false),
                )?;
            }
            (Some(_), _) => {}
        }
        report(
            agent.name(),
            Some("none"),
            round_trip(machine, (*agent, program.clone()), None, true),
        )?;
    }

    let is_well = checks.iter().all(|check| check["ok"] == true);
    let missing: Vec<_> =
        found.iter().filter(|(_, path)| path.is_none()).map(|(agent, _)| agent.name()).collect();
    if args.json {
        output::print_json(
            &json!({"ok": is_well, "checks": checks, "not_installed": missing, "shell": shell.json, "warnings": settings.warnings}),
        )?;
    } else if !missing.is_empty() && only.is_none() {
        output::print(&format!("{DIM}not installed: {}{DIM:#}\n", missing.join(", ")))?;
    }
    Ok(Exit::Code((!is_well).into()))
}

fn check_store(machine: &Machine) -> Result<(), Error> {
    let store = runpen_store::Store::open(&machine.store)?;
    Ok(store.create_run().and_then(|run| run.discard()).map_err(runpen_store::Error::from)?)
}

/// Records a command and its file change and, for a box, replays them.
fn round_trip(
    machine: &Machine,
    agent: (&'static dyn Agent, PathBuf),
    container: Option<&Container>,
    no_box: bool,
) -> Result<(), Error> {
    let mut rehearsal =
        Rehearsal::new(machine, |_| vec![Turn::shell(COMMAND), Turn::say("Done.")])?;
    rehearsal.machine.store = rehearsal.top.join("store");
    let mut plan = rehearsal.plan(agent, "Check that a command runs.");
    (plan.container, plan.switches.no_box) = (container.cloned(), no_box);
    plan.args.extend(plan.agent.approving_args().iter().filter(|_| no_box).map(Into::into));
    let recorded =
        runpen_run::record(&rehearsal.machine, &plan, &Voice { note: &|_| {}, warn: &|_| {} })?;
    rehearsal.end_the_model();
    let timeline = runs::open(&rehearsal.machine, &recorded.id.unwrap_or_default())?;

    let install = plan.agent.install_command().unwrap_or("install an agent");
    let failed = |problem: String| {
        Error::new(problem).hint(format!(
        "if plain `{}` fails too, `{install}`; otherwise update runpen, or install a version of the agent that its README names",
        plan.agent.name()
    ))
    };
    if recorded.exit != SUCCESS {
        return Err(failed(format!(
            "the agent ended with {}: {}",
            recorded.exit,
            rehearsal.last_words()
        )));
    } else if let Some(gap) = timeline.gaps().into_iter().next() {
        return Err(failed(gap.message));
    }
    let command = timeline.commands.iter().find(|command| command.text.lossy() == COMMAND);
    if command.map(|it| timeline.output(it, Stream::Stdout)).transpose()?.as_deref()
        != Some(b"checked\n")
    {
        return Err(failed(format!(
            "the command's output was not recorded: {}",
            rehearsal.last_words()
        )));
    } else if timeline.changes()?.iter().all(|change| change.path.as_os_str() != "proof.txt") {
        return Err(failed("the command's file change was not recorded".into()));
    } else if no_box {
        return Ok(());
    }
    // An engine is found by the user's own variables.
    let replaying = Machine { env: machine.env.clone(), ..rehearsal.machine.clone() };
    let judgement =
        runpen_run::replay(&replaying, Arc::new(timeline), Default::default())?.judgement;
    match judgement.first_difference.filter(|_| judgement.verdict != Verdict::Identical) {
        Some(difference) => {
            Err(failed(format!("it records, but its replay differs in {}", difference.place)))
        }
        None => Ok(()),
    }
}
