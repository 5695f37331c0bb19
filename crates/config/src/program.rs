//! Finds the agent that the user means, and its program.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use runpen_agents::{Agent, AgentKind, NAMED, by_program};
use runpen_files::{find_program, real_path};
use runpen_host::{Error, Machine, quoted};
use runpen_sandbox::Image;

pub fn installed(machine: &Machine, agent: &dyn Agent) -> Option<PathBuf> {
    let mut names =
        [agent.name()].into_iter().chain(agent.profile().other_programs.iter().copied());
    names.find_map(|name| find_program(name, machine.search_path()))
}

/// `source` says where the name was given.
pub fn agent_called(name: &str, source: &str) -> Result<&'static dyn Agent, Error> {
    by_program(name.trim()).ok_or_else(|| {
        Error::usage(format!("{source} names `{name}`, which is no agent that runpen knows"))
            .hint(format!("name one of {}", NAMED.map(Agent::name).join(", ")))
    })
}

pub fn default_agent(
    machine: &Machine,
    option: Option<String>,
    setting: Option<String>,
) -> Result<(&'static dyn Agent, OsString), Error> {
    let variable = machine.env.get("RUNPEN_TOOL").map(|name| name.to_string_lossy().into_owned());
    let variable = variable.filter(|name| !name.is_empty());
    let choices =
        [(option, "`--tool`"), (variable, "`RUNPEN_TOOL`"), (setting, "`tool` in the settings")];
    if let Some((name, source)) =
        choices.into_iter().find_map(|(name, source)| Some((name?, source)))
    {
        return Ok((agent_called(&name, source)?, name.trim().into()));
    }
    let first = NAMED.into_iter().find(|agent| installed(machine, *agent).is_some());
    first.map(|agent| (agent, agent.name().into())).ok_or_else(|| {
        Error::not_found(format!(
            "no agent is on your PATH ({})",
            NAMED.map(Agent::name).join(", ")
        ))
        .hint(format!(
            "install one, as with `{}`; or try `runpen demo`, or see `runpen --help`",
            NAMED[0].profile().install_command.unwrap_or_default()
        ))
    })
}

pub fn find(
    machine: &Machine,
    cwd: &Path,
    agent: &dyn Agent,
    program: &OsStr,
) -> Result<PathBuf, Error> {
    if agent.kind() == AgentKind::UserShell {
        let own = machine
            .env
            .get("SHELL")
            .and_then(|it| it.to_str())
            .filter(|it| runpen_shell::Family::of(it).is_some());
        return Ok(own
            .into_iter()
            .chain(["bash"])
            .find_map(|it| machine.find_real(it))
            .unwrap_or("/bin/sh".into()));
    }
    let name = program.to_string_lossy();
    if !name.contains('/') {
        let hint = match agent.profile().install_command {
            Some(install) => install.to_owned(),
            None if name.contains(' ') => format!("leave out the quotes: `runpen exec -- {name}`"),
            None => format!("for a file in this folder: `runpen exec -- ./{name}`"),
        };
        let by_other_name = || installed(machine, agent).filter(|_| name == agent.name());
        return find_program(program, machine.search_path())
            .or_else(by_other_name)
            .ok_or_else(|| Error::not_found(format!("`{name}` is not on your PATH")).hint(hint));
    }
    // The last part stays as it is: a link's name can decide what a program does.
    let path = cwd.join(program);
    let path = path
        .parent()
        .zip(path.file_name())
        .map(|(folder, file)| real_path(folder).join(file))
        .unwrap_or(path);
    match rustix::fs::access(&path, rustix::fs::Access::EXEC_OK) {
        _ if !path.is_file() => Err(Error::not_found(format!("there is no program `{name}`"))
            .hint(format!("ls -l {}", quoted(&path)))),
        Err(_) => Err(Error::usage(format!("`{name}` is not executable"))
            .hint(format!("chmod +x {}", quoted(&path)))),
        Ok(()) => Ok(path),
    }
}

/// What is neither an agent nor a shell is looked for as the container starts.
pub fn find_in_image(
    machine: &Machine,
    image: &Image,
    cwd: &Path,
    agent: &dyn Agent,
    program: &OsStr,
) -> Result<PathBuf, Error> {
    let is_built = image.exists();
    match (image.find(program), agent.profile().install_command) {
        _ if agent.kind() == AgentKind::UserShell => Ok(image.shell_like(machine.env.get("SHELL"))),
        _ if program.as_encoded_bytes().contains(&b'/') => Ok(cwd.join(program)),
        (Some(found), _) => Ok(found),
        (None, Some(install)) if is_built => Err(Error::not_found(format!(
            "the image `{}` has no `{}`",
            image.identity.name,
            program.display()
        ))
        .hint(format!("use an image that has had `{install}`, such as the built-in one"))),
        (None, _) => Ok(program.into()),
    }
}
