//! Reads OpenCode's command line.

use std::ffi::OsString;

const SUBCOMMANDS: [&str; 28] = [
    "run",
    "api",
    "mini",
    "pair",
    "reload",
    "service",
    "update",
    "acp",
    "agent",
    "attach",
    "auth",
    "completion",
    "db",
    "debug",
    "export",
    "github",
    "import",
    "mcp",
    "models",
    "plugin",
    "pr",
    "providers",
    "serve",
    "session",
    "stats",
    "uninstall",
    "upgrade",
    "web",
];
const OPTIONS_WITH_VALUES: [&str; 9] = [
    "-m",
    "--model",
    "-s",
    "--session",
    "--prompt",
    "--agent",
    "--log-level",
    "--port",
    "--hostname",
];
/// Version 2's subcommands that talk to a server, and can be given one of their own.
const SUBCOMMANDS_WITH_SERVER: [&str; 9] =
    ["run", "mini", "models", "api", "stats", "reload", "session", "auth", "list"];

/// The index of the subcommand, if there is one.
pub(super) fn subcommand_at(args: &[OsString]) -> Option<usize> {
    crate::arguments::subcommand_at(args, &SUBCOMMANDS, &OPTIONS_WITH_VALUES)
}

/// Whether version 2 would have a server do the work that these arguments ask for.
pub(super) fn uses_server(args: &[OsString]) -> bool {
    let Some(at) = subcommand_at(args) else { return true };
    let words = &args[at..args.len().min(at + 2)];
    words.iter().any(|word| SUBCOMMANDS_WITH_SERVER.iter().any(|name| word == name))
        || words == ["debug", "config"]
}
