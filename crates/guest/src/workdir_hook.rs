//! An agent's pre-tool hook, which checks the directory that the model gave for a command.
//!
//! Without the hook, a directory that does not exist fails before any shim starts, with a message
//! that blames the shell.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::host_link::HostLink;
use crate::protocol::{Exit, FromShim, WorkdirCall};
use crate::run_folder::RunFolder;
use crate::shim_policy::FindShimPolicy;

const ALLOW: Exit = Exit::Code(0);
/// To Gemini CLI, and to runpen's plugins for OpenCode, this status blocks the call.
const BLOCK: Exit = Exit::Code(2);

/// Reads `{cwd, tool_input}` from standard input. The reason for a block goes to standard error.
pub fn run(folder: &RunFolder, find_policy: FindShimPolicy) -> Exit {
    let input: Value = serde_json::from_reader(std::io::stdin().lock()).unwrap_or_default();
    let Some(call) = describe_directory(&input) else { return ALLOW };
    let objection: Option<String> = match find_policy(folder) {
        Some(mut policy) => policy.workdir(&call),
        None => HostLink::ask(folder, &FromShim::Workdir(call)).ok().and_then(|(_, reply)| reply),
    };
    let Some(reason) = objection else { return ALLOW };
    let _ = writeln!(std::io::stderr(), "runpen: {reason}");
    BLOCK
}

/// `None` if the tool call names no directory.
fn describe_directory(input: &Value) -> Option<WorkdirCall> {
    let given = ["workdir", "dir_path"].iter().find_map(|key| input["tool_input"][key].as_str())?;
    if given.is_empty() {
        return None;
    }
    let base = match input["cwd"].as_str() {
        Some(cwd) => PathBuf::from(cwd),
        None => std::env::current_dir().unwrap_or_default(),
    };
    let below_home = given.split_once('/').map_or("", |(_, rest)| rest);
    Some(WorkdirCall {
        given: given.to_owned(),
        found: base.join(given).canonicalize().ok().filter(|path| path.is_dir()).map(Into::into),
        is_there_in_home: std::env::var_os("HOME")
            .is_some_and(|home| Path::new(&home).join(below_home).is_dir()),
        base: base.into(),
    })
}
