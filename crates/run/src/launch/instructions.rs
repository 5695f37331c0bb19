//! Tells the model of its box, and of the user's aliases and directory rules.

use runpen_agents::{Agent, AgentKind, AgentSetup, SetupContext};
use runpen_host::Machine;
use runpen_shell::{CdMode, ShellSnapshot, index};

/// Whether working out a launch may write to the user's own files.
#[derive(Clone, Copy, PartialEq)]
pub enum UserFiles {
    /// The alias index that `runpen setup` put in the user's instructions is brought up to date.
    MayUpdate,
    ReadOnly,
}

/// Adds the lines on the box and those on the user's shell to the agent's instructions. An agent takes
/// only one such addition.
pub fn instruct(
    agent: &dyn Agent,
    context: &SetupContext<'_>,
    setup: &mut AgentSetup,
    of_box: Option<String>,
    of_shell: Option<String>,
) {
    let of_shell = of_shell.filter(|_| agent.kind() != AgentKind::Profiled);
    let text = index::joined([of_box, of_shell].map(Option::unwrap_or_default));
    if !text.is_empty() {
        agent.instruct(context, setup, &text);
    }
}

/// Returns what the user's global instructions do not say already of their shell, and has the agent
/// check directories.
pub fn describe_shell(
    machine: &Machine,
    agent: &dyn Agent,
    context: &SetupContext<'_>,
    setup: &mut AgentSetup,
    shell: &ShellSnapshot,
    user_files: UserFiles,
) -> String {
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
    if shell.cd != CdMode::Off {
        agent.check_directories(context, setup);
    }
    index::joined([aliases, rule])
}
