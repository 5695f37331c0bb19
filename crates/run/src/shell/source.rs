//! Which shell's rc is read, and with which variables.

use std::path::{Path, PathBuf};

use runpen_sandbox::Bubblewrap;
use runpen_shell::{Family, Settings, Source};

use crate::{Error, Machine};

/// The shell whose rc counts: zsh if the user or the agent has it, else bash.
pub fn shell_source(machine: &Machine, settings: &Settings, agent_shell: Option<&Path>) -> Source {
    let own = machine.env.get("SHELL").map(PathBuf::from).or_else(crate::launch::login_shell);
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
        runpen_agents::NAMED.iter().all(|it| !it.signs().contains(&&**name))
            && (name != "TERM" || value != "dumb")
    });
    env.entry("TERM".into()).or_insert("xterm".into());
    let folder = machine.state.join("shell");
    Source::new(
        shell.unwrap_or("/bin/bash".into()),
        env,
        &machine.settings_home,
        &machine.config,
        folder,
        settings,
    )
}

/// Like [`shell_source`], with the folders that a box can write out of the rc's sight.
pub fn boxed_shell_source(
    machine: &Machine,
    settings: &Settings,
    agent_shell: Option<&Path>,
    writable: &[&Path],
) -> Result<Source, Error> {
    let folders: Vec<_> = writable.iter().map(|it| it.to_path_buf()).collect();
    let wrapper = Bubblewrap::find(machine.search_path(), writable)?.hiding(&folders);
    Ok(shell_source(machine, settings, agent_shell).hiding(folders, wrapper))
}
