//! Which shell's rc is read, and with which variables.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use runpen_agents::KNOWN;
use runpen_host::{Error, Machine};
use runpen_sandbox::Bubblewrap;
use runpen_shell::{Family, RcSource, Settings};

use crate::real_shells::login_shell;

/// The source of the user's shell for an agent that runs its commands in `agent_shell`.
pub fn rc_source(machine: &Machine, settings: &Settings, agent_shell: Option<&Path>) -> RcSource {
    RcSource::new(
        rc_shell(machine, agent_shell),
        rc_environment(machine),
        &machine.settings_home,
        &machine.config,
        machine.state.join("shell"),
        settings,
    )
}

/// Like [`rc_source`], with the folders that a box can write out of the rc's sight.
pub fn boxed_rc_source(
    machine: &Machine,
    settings: &Settings,
    agent_shell: Option<&Path>,
    writable: &[&Path],
) -> Result<RcSource, Error> {
    let folders: Vec<_> = writable.iter().map(|folder| folder.to_path_buf()).collect();
    let wrapper = Bubblewrap::find(machine, writable)?.wrapper_that_hides(&folders);
    Ok(rc_source(machine, settings, agent_shell).hiding(folders, wrapper))
}

/// The shell whose rc counts: zsh if the user or the agent has zsh, and otherwise bash.
fn rc_shell(machine: &Machine, agent_shell: Option<&Path>) -> PathBuf {
    let user_shell = machine.env.get("SHELL").map(PathBuf::from).or_else(login_shell);
    let shells_in_use = [user_shell.as_deref(), agent_shell];
    let of_family = |family| {
        shells_in_use.into_iter().flatten().filter(move |shell| Family::of(shell) == Some(family))
    };
    of_family(Family::Zsh)
        .chain(of_family(Family::Bash))
        .chain([Path::new("bash")])
        .find_map(|shell| machine.find_real(shell.to_str()?))
        .unwrap_or_else(|| "/bin/bash".into())
}

/// The user's variables, less the signs that an agent is running. An rc may act otherwise under an
/// agent, and what the rc leaves is shared with every run.
fn rc_environment(machine: &Machine) -> BTreeMap<String, OsString> {
    let is_agent_marker =
        |name: &str| KNOWN.iter().any(|agent| agent.profile().marker_variables.contains(&name));
    let mut env = machine.env.clone();
    env.retain(|name, _| !is_agent_marker(name));
    if env.get("TERM").is_none_or(|term| term == "dumb") {
        env.insert("TERM".into(), "xterm".into());
    }
    env
}
