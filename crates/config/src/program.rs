//! Finds the agent that the user means, and its program.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use runpen_agents::{Agent, AgentKind, KNOWN, Profiles, by_path, by_program};
use runpen_files::{find_program, real_path};
use runpen_host::{Error, Machine, quoted};
use runpen_run::find_profile;
use runpen_sandbox::Image;
use runpen_shell::Family;

/// The agent's program on the user's PATH, by any of its names.
pub fn installed(machine: &Machine, agent: &dyn Agent) -> Option<PathBuf> {
    let mut names =
        [agent.name()].into_iter().chain(agent.profile().other_programs.iter().copied());
    names.find_map(|name| find_program(name, machine.search_path()))
}

/// The built-in agent of this name. `source` says where the name was given, for the error.
pub fn agent_called(name: &str, source: &str) -> Result<&'static dyn Agent, Error> {
    by_program(name.trim()).ok_or_else(|| {
        Error::usage(format!("{source} names `{name}`, which is none of the built-in agents"))
            .hint(format!("name one of {}", KNOWN.map(Agent::name).join(", ")))
    })
}

/// The names of all agents: the built-in ones, and those that have a profile.
pub fn agent_names(machine: &Machine) -> Vec<&'static str> {
    let mut profiled: Vec<_> =
        Profiles::in_config(&machine.config).all().into_iter().map(Agent::name).collect();
    profiled.sort_unstable();
    profiled.dedup();
    KNOWN.map(Agent::name).into_iter().chain(profiled).collect()
}

/// The agent that `word` stands for, by its name or its program's path, and the program to start.
pub fn agent_for(
    machine: &Machine,
    word: &OsStr,
) -> Result<Option<(&'static dyn Agent, OsString)>, Error> {
    let name = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
    let profiled = find_profile(machine, &name)?;
    if is_path(word) {
        return Ok(by_path(word.as_ref()).or(profiled).map(|agent| (agent, word.into())));
    }
    let Some(agent) = profiled else {
        return Ok(by_program(&name).map(|agent| (agent, word.into())));
    };
    let program = match agent.program().strip_prefix("~/") {
        Some(in_home) => machine.home.join(in_home).into(),
        None => agent.program().into(),
    };
    Ok(Some((agent, program)))
}

/// The agent to start when the command line names none, and the name of its program.
pub(crate) fn default_agent(
    machine: &Machine,
    from_flag: Option<&str>,
    from_settings: Option<&str>,
) -> Result<(&'static dyn Agent, OsString), Error> {
    let variable = machine.env.get("RUNPEN_TOOL").map(|name| name.to_string_lossy());
    let from_variable = variable.as_deref().filter(|name| !name.is_empty());
    for (name, source) in [
        (from_flag, "`--tool`"),
        (from_variable, "`RUNPEN_TOOL`"),
        (from_settings, "`tool` in the settings"),
    ] {
        if let Some(name) = name {
            return agent_for(machine, name.trim().as_ref())?.ok_or_else(|| {
                Error::usage(format!(
                    "{source} names `{name}`, which is no agent that runpen knows"
                ))
                .hint(format!("name one of {}", agent_names(machine).join(", ")))
            });
        }
    }
    if let Some(agent) = KNOWN.into_iter().find(|agent| installed(machine, *agent).is_some()) {
        return Ok((agent, agent.name().into()));
    }
    let names = KNOWN.map(Agent::name).join(", ");
    let install = KNOWN[0].profile().install_command.unwrap_or_default();
    Err(Error::not_found(format!("no agent is on your PATH ({names})")).hint(format!(
        "install one, as with `{install}`; or try `runpen demo`, or see `runpen --help`"
    )))
}

/// Finds `program`, a name or a path, for a run that uses the host's programs.
pub(crate) fn find_on_host(
    machine: &Machine,
    cwd: &Path,
    agent: &dyn Agent,
    program: &OsStr,
) -> Result<PathBuf, Error> {
    if agent.kind() == AgentKind::UserShell {
        Ok(user_shell(machine))
    } else if is_path(program) {
        find_by_path(cwd, program)
    } else {
        find_by_name(machine, agent, program)
    }
}

/// Finds `program` for a container. One that is neither an agent nor a shell is returned as it is,
/// to be looked for as the container starts.
pub(crate) fn find_in_image(
    machine: &Machine,
    image: &Image,
    cwd: &Path,
    agent: &dyn Agent,
    program: &OsStr,
) -> Result<PathBuf, Error> {
    if agent.kind() == AgentKind::UserShell {
        return Ok(image.shell_like(machine.env.get("SHELL")));
    }
    if is_path(program) {
        return Ok(cwd.join(program));
    }
    match (image.find(program), agent.profile().install_command) {
        (Some(found), _) => Ok(found),
        (None, Some(install)) if image.exists() && agent.is_known() => {
            let message =
                format!("the image `{}` has no `{}`", image.identity.name, program.display());
            Err(Error::not_found(message)
                .hint(format!("use an image that has had `{install}`, such as the built-in one")))
        }
        (None, _) => Ok(program.into()),
    }
}

fn is_path(program: &OsStr) -> bool {
    program.as_encoded_bytes().contains(&b'/')
}

/// The user's shell if runpen knows its family, else bash, else `/bin/sh`.
fn user_shell(machine: &Machine) -> PathBuf {
    let shell = machine.env.get("SHELL").and_then(|shell| shell.to_str());
    shell
        .filter(|shell| Family::of(shell).is_some())
        .and_then(|shell| machine.find_real(shell))
        .or_else(|| machine.find_real("bash"))
        .unwrap_or("/bin/sh".into())
}

fn find_by_name(machine: &Machine, agent: &dyn Agent, program: &OsStr) -> Result<PathBuf, Error> {
    if let Some(found) = find_program(program, machine.search_path()) {
        return Ok(found);
    }
    let name = program.to_string_lossy();
    if name == agent.name()
        && let Some(by_other_name) = installed(machine, agent)
    {
        return Ok(by_other_name);
    }
    let hint = match agent.profile().install_command {
        Some(install) => install.to_owned(),
        None if agent.kind() == AgentKind::Profiled => {
            "install it, or give its profile the right `program`".into()
        }
        None if name.contains(' ') => format!("leave out the quotes: `runpen exec -- {name}`"),
        None => format!("for a file in this folder: `runpen exec -- ./{name}`"),
    };
    Err(Error::not_found(format!("`{name}` is not on your PATH")).hint(hint))
}

fn find_by_path(cwd: &Path, program: &OsStr) -> Result<PathBuf, Error> {
    let mut path = cwd.join(program);
    // The last part stays as it is: a link's name can decide what a program does.
    if let Some((folder, file)) = path.parent().zip(path.file_name()) {
        path = real_path(folder).join(file);
    }
    let name = program.to_string_lossy();
    if !path.is_file() {
        return Err(Error::not_found(format!("there is no program `{name}`"))
            .hint(format!("ls -l {}", quoted(&path))));
    }
    if rustix::fs::access(&path, rustix::fs::Access::EXEC_OK).is_err() {
        return Err(Error::usage(format!("`{name}` is not executable"))
            .hint(format!("chmod +x {}", quoted(&path))));
    }
    Ok(path)
}

/// A bare name stays as it is, to be looked for on a PATH. A path is made absolute, from `folder`.
pub fn name_or_path(folder: &Path, program: &Path) -> PathBuf {
    if is_path(program.as_os_str()) {
        runpen_files::normalise(&folder.join(program))
    } else {
        program.into()
    }
}
