//! Gives a command or an MCP server the user's variables in place of the agent's.

use std::process::Command;

use crate::protocol::EnvSwap;
use crate::run_folder::{shell_behind, without_shims};
use crate::variables::{HANDED_OVER, IN_COMMAND};

/// Marks `command` as a command, takes the shims out of its variables, and applies `swaps`.
pub fn set_command_env(command: &mut Command, swaps: &[EnvSwap]) {
    command.env(IN_COMMAND, "1").env_remove(HANDED_OVER);
    if let Some(path) = std::env::var_os("PATH") {
        command.env("PATH", without_shims(&path));
    }
    // An agent may tell its commands which shell it uses.
    if let Some(shell) = std::env::var_os("SHELL")
        && let Some(real_shell) = shell_behind(shell.as_ref())
    {
        command.env("SHELL", real_shell);
    }
    for swap in swaps.iter().filter(|swap| applies(swap)) {
        match &swap.to {
            Some(value) => command.env(&swap.name, &value.0),
            None => command.env_remove(&swap.name),
        };
    }
}

/// Whether the variable still has the value that the run gave it. An agent may have added to a
/// list, such as `NO_PROXY`.
fn applies(swap: &EnvSwap) -> bool {
    let Some(current) = std::env::var_os(&swap.name) else { return swap.even_if_unset };
    matches!(current.as_encoded_bytes().strip_prefix(swap.from.bytes()), Some([] | [b',', ..]))
}
