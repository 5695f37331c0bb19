//! Fits a recorded launch to this machine as it is today, for a replay or a fork.
//!
//! Invariant: nothing that an imported launch names decides what of the host is in the box.

use std::path::Path;
use std::sync::Arc;

use runpen_agent_shell::real_shells;
use runpen_agents::{AgentKind, KNOWN};
use runpen_files::{OsText, find_program};
use runpen_host::{Error, Machine, Reporter};
use runpen_sandbox::{Backend, Toolchains, recorded_container, usable_bubblewrap};
use runpen_store::Import;
use runpen_timeline::Timeline;

use crate::launch::definition::Launch;
use crate::launch::in_image::fit_to_image;

/// Chooses the back end for a run that was recorded in no container, where bubblewrap does not work. It
/// is given the project, and the folders that the box can write.
pub type ChooseFallback =
    fn(&Machine, &Path, &[&Path], &dyn Reporter) -> Result<Arc<dyn Backend>, Error>;

/// Refuses a run whose agent runpen cannot start again.
pub fn check_restartable(recorded: &Timeline) -> Result<(), Error> {
    let id = recorded.id();
    if recorded.launch.imported == Some(Import::OrcaReplay) {
        let message =
            format!("run {id} is OrcaReplay's, and lacks what runpen needs to start it again");
        return Err(Error::usage(message).hint(format!("to read it: `runpen show {id}`")));
    }
    if recorded.agent.kind() == AgentKind::Attached {
        let message =
            format!("runpen did not start the agent of run {id}, so it cannot start it again");
        return Err(Error::usage(message)
            .hint(format!("serve the recording to it: `runpen attach --replay {id}`")));
    }
    Ok(())
}

/// The recorded launch, and the kind of box that the run had. Whatever had to be replaced is reported.
/// `project` is the run's project on this machine, which for an import is not the one that `launch` names.
pub fn fit_to_today(
    machine: &Machine,
    mut launch: Launch,
    project: &Path,
    fallback: Option<ChooseFallback>,
    reporter: &dyn Reporter,
) -> Result<(Launch, Arc<dyn Backend>), Error> {
    let was_in_pod = launch.is_in_pod();
    if was_in_pod {
        launch.image = None;
    }
    let backend = find_backend(machine, &launch, project, fallback, reporter)?;
    if let Some(image) = backend.image().filter(|_| launch.image.is_none()) {
        fit_to_image(&mut launch, image, None)?;
        reporter.note(&format!(
            "the agent and the tools are those of the image `{}`, and not the recorded ones",
            image.identity.name
        ));
    } else if launch.lineage.imported.is_some() || was_in_pod {
        use_local_programs(machine, &mut launch)?;
    } else if launch.image.is_none() {
        replace_missing_program(machine, &mut launch, reporter)?;
    }
    Ok((launch, backend))
}

fn find_backend(
    machine: &Machine,
    launch: &Launch,
    project: &Path,
    fallback: Option<ChooseFallback>,
    reporter: &dyn Reporter,
) -> Result<Arc<dyn Backend>, Error> {
    let writable = launch.folders.writable_paths();
    if let Some(image) = launch.image.clone() {
        return recorded_container(machine, image, &agent_programs(), &writable, reporter);
    }
    match (usable_bubblewrap(machine, &writable), fallback) {
        (Ok(bubblewrap), _) => Ok(Arc::new(bubblewrap)),
        (Err(_), Some(choose)) => choose(machine, project, &writable, reporter),
        (Err(error), None) => Err(error),
    }
}

/// The agents' programs to look for in an image.
pub fn agent_programs() -> Vec<String> {
    // OpenCode 1 and 2 have one name, and only their versions tell them apart.
    let mut programs = vec!["opencode?".to_owned()];
    for profile in KNOWN.map(|agent| agent.profile()) {
        programs.push(profile.name.to_owned());
        programs.extend(profile.other_programs.iter().map(|name| (*name).to_owned()));
    }
    programs
}

/// Where the recorded program is gone, takes the one of that name on PATH.
fn replace_missing_program(
    machine: &Machine,
    launch: &mut Launch,
    reporter: &dyn Reporter,
) -> Result<(), Error> {
    let program = &launch.program.path;
    if program.exists() || launch.brings_own_program() {
        return Ok(());
    }
    let Some(found) = find_program(program.file_name().unwrap_or_default(), machine.search_path())
    else {
        let hint = launch.agent.profile().install_command.unwrap_or("put it back, or on your PATH");
        return Err(Error::not_found(format!(
            "the recorded program `{}` is gone",
            program.display()
        ))
        .hint(hint));
    };
    reporter.note(&format!("`{}` is gone, so `{}` was used", program.display(), found.display()));
    launch.program.path = found;
    Ok(())
}

/// Gives an imported launch, or a pod's, this machine's agent, shells and tools in place of the ones that it names.
fn use_local_programs(machine: &Machine, launch: &mut Launch) -> Result<(), Error> {
    if !launch.brings_own_program() {
        let profile = launch.agent.profile();
        let name = launch.program.path.file_name().unwrap_or_default().to_string_lossy();
        let find = |name: &str| find_program(name, machine.search_path());
        let found = find(&name)
            .or_else(|| profile.install_command.and_then(|_| find(launch.agent.program())));
        launch.program.path = found.ok_or_else(|| {
            Error::not_found(format!("the run needs `{name}`, which is not on your PATH"))
                .hint(profile.install_command.unwrap_or("install it"))
        })?;
    }
    let mut local_shells = real_shells(machine);
    local_shells.retain(|name, _| launch.shims.shells.contains_key(name));
    launch.shims.shells = local_shells;
    if let Some(path) = launch.env.agent.get_mut("PATH") {
        path.0.extend([":".as_ref(), machine.search_path()]);
    }
    launch.env.agent.extend(local_tool_variables(machine));
    Ok(())
}

/// The variables that say where this user's toolchains are.
pub fn local_tool_variables(machine: &Machine) -> impl Iterator<Item = (String, OsText)> {
    let usual =
        Toolchains::usual_folders(&machine.home).map(|(name, folder)| (name.into(), folder.into()));
    let configured = Toolchains::variables()
        .filter_map(|name| Some((name.to_owned(), machine.env.get(name)?.into())));
    usual.chain(configured)
}
