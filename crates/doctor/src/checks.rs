//! The checks of `runpen doctor`, in their order.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use runpen_agents::{Agent, NAMED};
use runpen_config::settings::{self, Settings};
use runpen_config::{BoxKind, RunFlags, program};
use runpen_host::{Error, ErrorKind, Machine, Reporter};
use runpen_sandbox::{Backend, Bubblewrap};
use runpen_store::Store;

use crate::rehearsal::built_in_agent;
use crate::round_trip::round_trip;
use crate::shell;

/// One thing that was checked.
pub struct Check {
    pub subject: &'static str,
    /// The kind of box that it was checked in, as `--box` names it.
    pub box_kind: Option<&'static str>,
    pub outcome: Result<(), Error>,
}

/// Hears of each result as it comes, since a round trip takes seconds.
pub trait Observer {
    fn checked(&mut self, check: Check) -> Result<(), Error>;

    /// A remark on the user's shell or settings that is no failure.
    fn remark(&mut self, remark: &str) -> Result<(), Error>;
}

/// What was found besides the checks' results.
pub struct Diagnosis {
    pub not_installed: Vec<&'static str>,
    /// The user's shell, as `--json` reports it.
    pub shell: serde_json::Value,
    pub settings_warnings: Vec<String>,
}

/// Checks the settings, the shell, the network and the store, and then each installed agent, or `only` that one.
pub fn diagnose(
    machine: &Machine,
    project: &Path,
    only: Option<&'static dyn Agent>,
    observer: &mut dyn Observer,
    reporter: &dyn Reporter,
) -> Result<Diagnosis, Error> {
    let check = |subject, outcome| Check { subject, box_kind: None, outcome };
    let (settings, outcome) = match settings::load(machine, project) {
        Ok(settings) => (settings, Ok(())),
        Err(error) => (Settings::default(), Err(error)),
    };
    observer.checked(check("settings", outcome))?;
    let shell = shell::examine(machine, project, &settings.shell);
    let shell_error = Error::new(ErrorKind::Settings, shell.problems.join("; "));
    observer.checked(check(
        "shell",
        if shell.problems.is_empty() { Ok(()) } else { Err(shell_error) },
    ))?;
    for remark in shell.notes.iter().chain(&settings.warnings) {
        observer.remark(remark)?;
    }
    observer.checked(check("network", runpen_run::check_network(machine)))?;
    observer.checked(check("store", check_store(machine)))?;

    let mut installed = Vec::new();
    let mut not_installed = Vec::new();
    for agent in
        NAMED.into_iter().filter(|agent| only.is_none_or(|only| only.name() == agent.name()))
    {
        match program::installed(machine, agent) {
            Some(path) => installed.push((agent, path)),
            None => not_installed.push(agent.name()),
        }
    }
    match only {
        _ if !installed.is_empty() => {}
        Some(agent) => {
            let install = agent.profile().install_command.unwrap_or_default();
            observer.checked(check(
                agent.name(),
                Err(Error::not_found("it is not on your PATH").hint(install)),
            ))?;
        }
        None => installed.push(built_in_agent()),
    }

    let container = usual_container(machine, project, &settings, reporter)?;
    if let Some(container) = &container {
        let outcome = match container.image() {
            Some(image) if image.exists() => Ok(()),
            _ => Err(Error::not_found("its image is not built yet").hint("runpen shell true")),
        };
        observer.checked(Check { subject: "image", box_kind: Some(container.name()), outcome })?;
    }
    for (agent, program) in installed {
        check_agent(machine, agent, program, container.as_ref(), observer)?;
    }
    Ok(Diagnosis { not_installed, shell: shell.json, settings_warnings: settings.warnings })
}

fn check_store(machine: &Machine) -> Result<(), Error> {
    let store = Store::open(&machine.store)?;
    Ok(store.create_run().and_then(|run| run.discard()).map_err(runpen_store::Error::from)?)
}

/// The container that a run would use, if it would use one. A check must not take minutes, so no image is built.
fn usual_container(
    machine: &Machine,
    project: &Path,
    settings: &Settings,
    reporter: &dyn Reporter,
) -> Result<Option<Arc<dyn Backend>>, Error> {
    // With a state folder of its own, bubblewrap is tried again even if it has worked before.
    let state = tempfile::tempdir()?;
    let machine = Machine { state: state.path().into(), ..machine.clone() };
    let flags = RunFlags { dry_run: true, ..RunFlags::default() };
    let kind = settings.back_end.unwrap_or(BoxKind::Auto);
    let chosen = runpen_config::choose_backend(
        &machine,
        &flags,
        kind,
        &settings.image,
        &[project],
        reporter,
    );
    Ok(chosen.ok().flatten().filter(|backend| backend.image().is_some()))
}

/// Makes a round trip in a box, and one with none.
fn check_agent(
    machine: &Machine,
    agent: &'static dyn Agent,
    program: PathBuf,
    container: Option<&Arc<dyn Backend>>,
    observer: &mut dyn Observer,
) -> Result<(), Error> {
    let mut checked = |box_kind, outcome| {
        observer.checked(Check { subject: agent.name(), box_kind: Some(box_kind), outcome })
    };
    match container {
        None => {
            let outcome = Bubblewrap::find(machine, &[]).and_then(|bubblewrap| {
                round_trip(machine, agent, program.clone(), Some(Arc::new(bubblewrap)))
            });
            checked("bwrap", outcome)?;
        }
        Some(container) => {
            // The built-in agent is runpen's own binary, which every box has.
            let built_in = || (!agent.is_named()).then(|| program.clone());
            let image = container.image().filter(|image| image.exists());
            if let Some(program) =
                image.and_then(|image| image.find(agent.name()).or_else(built_in))
            {
                checked(
                    container.name(),
                    round_trip(machine, agent, program, Some(container.clone())),
                )?;
            }
        }
    }
    checked("none", round_trip(machine, agent, program, None))
}
