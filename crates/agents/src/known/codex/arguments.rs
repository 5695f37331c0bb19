//! Reads Codex's command line, and adds runpen's arguments to it.

use std::ffi::OsString;

use crate::arguments::{end_of_options, has_flag, subcommand_at, values_of};

const HEADLESS_SUBCOMMANDS: [&str; 3] = ["exec", "e", "review"];
const RESUMING_SUBCOMMANDS: [&str; 2] = ["resume", "fork"];
/// Subcommands that start no session, and whose arguments runpen leaves alone.
const UTILITY_SUBCOMMANDS: [&str; 23] = [
    "agents",
    "login",
    "logout",
    "mcp",
    "mcp-server",
    "plugin",
    "app-server",
    "remote-control",
    "completion",
    "update",
    "doctor",
    "sandbox",
    "debug",
    "apply",
    "a",
    "queue",
    "archive",
    "unarchive",
    "delete",
    "cloud",
    "exec-server",
    "features",
    "help",
];
const OPTIONS_WITH_VALUES: [&str; 18] = [
    "-c",
    "--config",
    "-m",
    "--model",
    "-p",
    "--profile",
    "-s",
    "--sandbox",
    "-a",
    "--ask-for-approval",
    "-C",
    "--cd",
    "-i",
    "--image",
    "--add-dir",
    "--enable",
    "--disable",
    "--local-provider",
];
const BYPASS_FLAG: &str = "--dangerously-bypass-approvals-and-sandbox";

pub(super) fn is_utility(args: &[OsString]) -> bool {
    has_subcommand(args, &UTILITY_SUBCOMMANDS)
}

pub(super) fn is_interactive(args: &[OsString]) -> bool {
    !has_subcommand(args, &HEADLESS_SUBCOMMANDS)
        && !is_utility(args)
        && !has_flag(args, &["-V", "--version", "-h", "--help"])
}

pub(super) fn resumes(args: &[OsString]) -> bool {
    has_flag(args, &RESUMING_SUBCOMMANDS)
}

/// Each `PATH=VALUE` that is given with `-c`.
pub(super) fn config_overrides(args: &[OsString]) -> impl Iterator<Item = String> {
    values_of(args, &["-c", "--config"]).into_iter().map(|(_, setting)| setting)
}

/// Adds a `-c` for each `PATH=VALUE`. They go last, so that they beat the user's own.
pub(super) fn add_config_overrides(args: &mut Vec<OsString>, settings: Vec<String>) {
    let end = end_of_options(args);
    args.splice(end..end, settings.into_iter().flat_map(|setting| ["-c".into(), setting.into()]));
}

/// The arguments that turn Codex's prompts off, unless the user's `args` decide about them.
pub(super) fn to_skip_prompts(args: &[OsString]) -> &'static [&'static str] {
    if has_flag(args, &["-a", "--ask-for-approval", "--approve-for-me", BYPASS_FLAG, "--yolo"]) {
        &[]
    } else if has_flag(args, &["-s", "--sandbox", "--full-auto"]) {
        // A user who asks for a sandbox, such as a read-only one, gets it.
        &["-c", "approval_policy=never"]
    } else {
        &[BYPASS_FLAG]
    }
}

fn has_subcommand(args: &[OsString], names: &[&str]) -> bool {
    subcommand_at(args, names, &OPTIONS_WITH_VALUES).is_some()
}
