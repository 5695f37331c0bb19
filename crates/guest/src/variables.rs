//! The environment variables by which the shim and the shells that it starts talk to each other.

/// Set for a command, so that the shells which it starts count as a part of it.
pub const IN_COMMAND: &str = "RUNPEN_COMMAND";
/// Set by a shell that has handed over to the shim, so that it does so only once.
pub const HANDED_OVER: &str = "RUNPEN_HANDED_OVER";
/// Holds the code by which a shell reads the user's definitions.
pub const ENTER: &str = "RUNPEN_ENTER";
/// The hook that evaluates [`ENTER`] takes over `BASH_ENV` or `ZDOTDIR`. If the user had set that
/// variable, this one holds `=` and the user's value.
pub const DISPLACED: &str = "RUNPEN_DISPLACED";

/// The names of this process's variables that are not empty.
pub(crate) fn names_with_values() -> Vec<String> {
    let variables = std::env::vars_os().filter(|(_, value)| !value.is_empty());
    variables.filter_map(|(name, _)| name.into_string().ok()).collect()
}
