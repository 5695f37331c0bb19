//! Which shell's rc is read, and with which variables.

use std::path::{Path, PathBuf};

use runpen_host::{Error, Machine};
use runpen_sandbox::Bubblewrap;
use runpen_shell::{Family, RcSource, Settings};

use crate::real_shells::login_shell;

/// The shell whose rc counts: zsh if the user or the agent has it, else bash.
pub fn rc_source(machine: &Machine, settings: &Settings, agent_shell: Option<&Path>) -> RcSource {
    let own = machine.env.get("SHELL").map(PathBuf::from).or_else(login_shell);
    let wishes = [Family::Zsh, Family::Bash].into_iter().flat_map(|family| {
        [own.as_deref(), agent_shell]
            .into_iter()
            .flatten()
            .filter(move |it| Family::of(it) == Some(family))
    });
    let shell = wishes.chain(["bash".as_ref()]).find_map(|it| machine.find_real(it.to_str()?));
    let mut env = machine.env.clone();
    // An rc may act otherwise under an agent, and its state is shared with every run.
    env.retain(|name, value| {
        runpen_agents::NAMED.iter().all(|it| !it.profile().marker_variables.contains(&&**name))
            && (name != "TERM" || value != "dumb")
    });
    env.entry("TERM".into()).or_insert("xterm".into());
    let folder = machine.state.join("shell");
    RcSource::new(
        shell.unwrap_or("/bin/bash".into()),
        env,
        &machine.settings_home,
        &machine.config,
        folder,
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
    let folders: Vec<_> = writable.iter().map(|it| it.to_path_buf()).collect();
    let wrapper = Bubblewrap::find(machine, writable)?.hiding(&folders);
    Ok(rc_source(machine, settings, agent_shell).hiding(folders, wrapper))
}
