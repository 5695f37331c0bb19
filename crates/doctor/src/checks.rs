//! The checks of `runpen doctor`, in their order.

use std::path::Path;
use std::sync::Arc;

use runpen_agents::{Agent, EXEC, KNOWN};
use runpen_config::settings::{self, Settings};
use runpen_config::{BoxKind, RunFlags};
use runpen_host::{Error, Machine, Notices, Reporter};
use runpen_run::{Access, LiveOptions, SecretReport};
use runpen_sandbox::{Backend, Bubblewrap};
use runpen_store::Store;

use crate::box_report::BoxReport;
use crate::installed_agent::InstalledAgent;
use crate::round_trip::round_trip;
use crate::shell_report::ShellReport;

/// One thing that was checked.
pub struct Check {
    pub subject: &'static str,
    /// The kind of box that it was checked in, as `--box` names it.
    pub box_kind: Option<&'static str>,
    pub outcome: Result<(), Error>,
}

impl Check {
    fn on_host(subject: &'static str, outcome: Result<(), Error>) -> Self {
        Self { subject, box_kind: None, outcome }
    }
}

/// Hears of each result as it comes, since a round trip takes seconds.
pub trait Observer {
    fn checked(&mut self, check: Check) -> Result<(), Error>;

    /// A remark on the user's shell or settings that is no failure.
    fn remark(&mut self, remark: &str) -> Result<(), Error>;
}

/// What was found besides the checks' results.
pub struct Diagnosis {
    /// The names of the agents that are not on PATH.
    pub not_installed: Vec<&'static str>,
    /// The user's shell, as `--json` reports it.
    pub shell: serde_json::Value,
    /// What a box has of the user's set-up and what it lacks, as `--json` reports it.
    pub set_up: serde_json::Value,
    pub settings_warnings: Vec<String>,
    pub tool_settings: SecretReport,
}

/// Checks the settings, the shell, the network and the store, and then each installed agent, or
/// `only` the given one.
pub fn diagnose(
    machine: &Machine,
    project: &Path,
    only: Option<&'static dyn Agent>,
    observer: &mut dyn Observer,
    reporter: &dyn Reporter,
) -> Result<Diagnosis, Error> {
    let warnings = Notices::default();
    let (settings, outcome) = match settings::load(machine, project, &warnings) {
        Ok(settings) => (settings, Ok(())),
        Err(error) => (Settings::default(), Err(error)),
    };
    let settings_warnings = warnings.take();
    observer.checked(Check::on_host("settings", outcome))?;

    let mut installed = Vec::new();
    let mut not_installed = Vec::new();
    for agent in only.map_or(KNOWN.to_vec(), |agent| vec![agent]) {
        match InstalledAgent::find(machine, agent) {
            Some(found) => installed.push(found),
            None => not_installed.push(agent.name()),
        }
    }
    let set_up = BoxReport::new(machine, project, &installed);
    for remark in set_up.remarks(&settings_warnings) {
        observer.remark(&remark)?;
    }

    let shell = ShellReport::new(machine, project, &settings.shell);
    observer.checked(Check::on_host("shell", shell.outcome()))?;
    for remark in shell.notes.iter().chain(&settings_warnings) {
        observer.remark(remark)?;
    }
    observer.checked(Check::on_host("network", runpen_run::check_network(machine)))?;
    let tool_settings = tool_settings(machine, project, &settings);
    let SecretReport { carried, placeholders, left_out } = &tool_settings;
    if !carried.is_empty() {
        observer.remark(&format!("carried in: {}", carried.join(", ")))?;
    }
    for (title, lines) in [("kept outside", placeholders), ("left out", left_out)] {
        for line in lines {
            observer.remark(&format!("{title}: {line}"))?;
        }
    }
    observer.checked(Check::on_host("store", check_store(machine)))?;

    if installed.is_empty() {
        if let Some(agent) = only {
            let install = agent.profile().install_command.unwrap_or_default();
            let error = Error::not_found("it is not on your PATH").hint(install);
            observer.checked(Check::on_host(agent.name(), Err(error)))?;
        } else {
            installed.push(InstalledAgent::built_in());
        }
    }

    let container = usual_container(machine, project, &settings, reporter)?;
    if let Some(container) = &container {
        let outcome = match container.image() {
            Some(image) if image.exists() => Ok(()),
            _ => Err(Error::not_found("its image is not built yet").hint("runpen shell true")),
        };
        observer.checked(Check { subject: "image", box_kind: Some(container.name()), outcome })?;
    }
    for agent in &installed {
        check_agent(machine, agent, container.as_ref(), observer)?;
    }
    Ok(Diagnosis {
        not_installed,
        shell: shell.json,
        set_up: set_up.to_json(),
        settings_warnings,
        tool_settings,
    })
}

/// What a box in `project` would get of the tools' settings. Whatever keeps a run from starting is
/// left to the other checks.
fn tool_settings(machine: &Machine, project: &Path, settings: &Settings) -> SecretReport {
    let access = Access {
        variables: runpen_config::variables::from_global_dot_env(machine, &runpen_host::Silent),
        secrets: settings.secrets.clone(),
        carried_tools: settings.carried_tools(),
        ..Access::default()
    };
    // In the home itself no run starts, and all of the user's settings would count as the project's.
    let project =
        if machine.home.starts_with(project) { Path::new("/nonexistent") } else { project };
    let options = LiveOptions {
        access,
        ..LiveOptions::plain(EXEC, "true".into(), Vec::new(), project, None)
    };
    runpen_run::preview(machine, &options).map(|preview| preview.secrets).unwrap_or_default()
}

fn check_store(machine: &Machine) -> Result<(), Error> {
    let store = Store::open(&machine.store)?;
    Ok(store.create_run().and_then(|run| run.discard()).map_err(runpen_store::Error::from)?)
}

/// The container that a run would use, if it would use one. A check must not take minutes, so no
/// image is built.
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
    let kind = settings.box_kind.unwrap_or(BoxKind::Auto);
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

/// Makes a round trip in a box, and one with no box.
fn check_agent(
    machine: &Machine,
    on_host: &InstalledAgent,
    container: Option<&Arc<dyn Backend>>,
    observer: &mut dyn Observer,
) -> Result<(), Error> {
    let mut checked = |box_kind, outcome| {
        observer.checked(Check { subject: on_host.agent.name(), box_kind: Some(box_kind), outcome })
    };
    match container {
        None => {
            let outcome = Bubblewrap::find(machine, &[])
                .and_then(|bubblewrap| round_trip(machine, on_host, Some(Arc::new(bubblewrap))));
            checked("bwrap", outcome)?;
        }
        Some(container) => {
            if let Some(in_image) = container.image().and_then(|image| on_host.in_image(image)) {
                checked(container.name(), round_trip(machine, &in_image, Some(container.clone())))?;
            }
        }
    }
    checked("none", round_trip(machine, on_host, None))
}
