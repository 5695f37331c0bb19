//! Tells the model of the user's aliases and directory rules.

use runpen_agents::{Agent, AgentSetup, SetupContext};
use runpen_host::Machine;
use runpen_shell::{CdMode, ShellSnapshot, index};

/// Whether working out a launch may write to the user's own files.
#[derive(Clone, Copy, PartialEq)]
pub enum UserFiles {
    /// The alias index that `runpen setup` put in the user's instructions is brought up to date.
    MayUpdate,
    ReadOnly,
}

/// Adds to the agent's instructions what the user's global ones do not say already.
pub fn describe_shell(
    machine: &Machine,
    agent: &dyn Agent,
    context: &SetupContext<'_>,
    setup: &mut AgentSetup,
    shell: &ShellSnapshot,
    user_files: UserFiles,
) {
    let file = agent.instruction_files(context).into_iter().find(|file| file.exists());
    if user_files == UserFiles::MayUpdate
        && let Some(updated) = runpen_setup::refresh_index(machine, agent, shell)
    {
        for copy in &mut setup.files {
            if Some(&copy.origin) == file.as_ref() {
                copy.bytes = updated.clone();
            }
        }
    }
    let global = file.and_then(|file| std::fs::read(file).ok()).unwrap_or_default();
    let global = String::from_utf8_lossy(&global);
    let aliases = if global.contains(index::BEGIN) { String::new() } else { index::aliases(shell) };
    let mut rule = index::rule(shell, agent.profile().directory_parameter);
    if global.contains(rule.trim()) {
        rule.clear();
    }
    let text = index::joined([aliases, rule]);
    if !text.is_empty() {
        agent.instruct(context, setup, &text);
    }
    if shell.cd != CdMode::Off {
        agent.check_directories(context, setup);
    }
}
