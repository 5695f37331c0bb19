//! Fits a recorded launch to an image that it was not recorded in: a pod's, or a container's where there is no bubblewrap.

use std::path::{Path, PathBuf};

use runpen_agents::AgentSetup;
use runpen_files::OsText;
use runpen_guest::BOX_FOLDER;
use runpen_host::Error;
use runpen_sandbox::{Image, Toolchains};
use runpen_store::{HostSetup, RootKind};

use crate::launch::definition::Launch;
use crate::network::variables::certificate_variables;

/// `program` is the agent's program in the image, if it is not the one of the recorded name.
pub fn fit_to_image(
    launch: &mut Launch,
    image: &Image,
    program: Option<&Path>,
) -> Result<(), Error> {
    let lacks = |name: &Path| {
        Error::not_found(format!("the image `{}` has no `{}`", image.identity.name, name.display()))
            .hint("install it there, on the image's PATH")
    };
    if let Some(program) = program {
        launch.program.path = if program.is_absolute() {
            program.into()
        } else {
            image.find(program).ok_or_else(|| lacks(program))?
        };
    } else if !launch.brings_own_program() {
        let name = Path::new(launch.program.path.file_name().unwrap_or_default());
        let usual = || image.find(launch.agent.program()).filter(|_| launch.agent.is_known());
        // Only agents and shells have been looked for. Any other program is found as the box starts.
        let by_name = || (!launch.agent.is_known()).then(|| name.to_owned());
        launch.program.path =
            image.find(name).or_else(usual).or_else(by_name).ok_or_else(|| lacks(name))?;
    }
    if let Some(shell) =
        launch.shims.agent_shell.as_ref().filter(|shell| image.find(shell).is_none())
    {
        return Err(lacks(shell.as_ref()));
    }
    let shells = std::mem::take(&mut launch.shims.shells).into_keys();
    launch.shims.shells =
        shells.filter_map(|name| Some((name.clone(), image.find(&name)?.into()))).collect();
    fit_variables(launch, image);

    launch.image = Some(image.identity.clone());
    Ok(())
}

/// Like [`fit_to_image`] for a pod, which has its image's programs and nothing else of this machine.
pub fn fit_to_pod(launch: &mut Launch, image: &Image, program: Option<&Path>) -> Result<(), Error> {
    fit_to_image(launch, image, program)?;
    launch.folders.roots.retain(|root| root.kind != RootKind::ReadOnly);
    launch.folders.persistent_dirs.clear();
    launch.folders.protected = Default::default();
    launch.host_setup = launch.host_setup.take().map(|setup| HostSetup {
        direnv_variables: setup.direnv_variables,
        tells_model: setup.tells_model,
        ..HostSetup::default()
    });
    Ok(())
}

/// Of the host's folders that a box mounts read-only, a pod gets the agent's own plugins and the
/// certificates. Others, such as git's hooks, may hold secrets. `today` is the agent's set-up as it is now.
pub fn keep_only_agents_mounts(launch: &mut Launch, today: &AgentSetup) {
    let mut kept: Vec<PathBuf> = today.read_only.iter().map(|(_, at)| at.into()).collect();
    kept.extend(today.persistent_dirs.iter().map(|dir| launch.folders.home.join(&dir.path)));
    let certificates =
        certificate_variables().filter_map(|name| launch.env.commands.get(name)?.as_ref());
    kept.extend(certificates.map(|file| file.path().to_owned()));
    launch.folders.read_only_mounts.retain(|(_, at)| kept.iter().any(|path| path == at.path()));
}

/// The image says where its tools are. Of the recorded PATH, only the shims and the project stay.
fn fit_variables(launch: &mut Launch, image: &Image) {
    let mut kept: Vec<_> =
        launch.folders.writable_paths().into_iter().map(Path::to_owned).collect();
    kept.push(BOX_FOLDER.into());
    let is_kept = |path: &Path| kept.iter().any(|folder| path.starts_with(folder));

    let env = &mut launch.env;
    env.rc.clear();
    env.agent.retain(|name, _| Toolchains::variables().all(|variable| variable != name));
    let recorded_path = env.agent.remove("PATH").unwrap_or_default();
    let mut folders: Vec<PathBuf> =
        std::env::split_paths(&recorded_path.0).filter(|folder| is_kept(folder)).collect();
    let image_path =
        image.contents.env.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin", String::as_str);
    folders.extend(std::env::split_paths(image_path));
    env.agent.insert("PATH".into(), OsText(std::env::join_paths(folders).unwrap_or_default()));
    for (name, value) in &image.contents.env {
        env.agent.entry(name.clone()).or_insert_with(|| value.as_str().into());
    }
    let shells = env
        .agent
        .get_mut("SHELL")
        .into_iter()
        .chain(env.commands.get_mut("SHELL").and_then(Option::as_mut));
    for shell in shells.filter(|shell| !is_kept(shell.path())) {
        *shell = image.shell_like(Some(&shell.0)).into();
    }
}
