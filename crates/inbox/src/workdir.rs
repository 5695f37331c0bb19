//! An agent's pre-tool hook. A directory that does not exist fails before any shim starts, with a
//! message that blames the shell.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::link::Link;
use crate::protocol::{Exit, FromShim, WorkdirCall};
use crate::{Alone, RunFolder};

/// To Gemini CLI, and to runpen's plugins for OpenCode, this status blocks the call.
const BLOCK: Exit = Exit::Code(2);

/// Takes `{cwd, tool_input}` on its standard input, and gives its reason on standard error.
pub fn run(folder: &RunFolder, alone: Alone) -> Exit {
    let input: Value = serde_json::from_reader(std::io::stdin().lock()).unwrap_or_default();
    let given = ["workdir", "dir_path"].iter().find_map(|key| input["tool_input"][key].as_str());
    let Some(given) = given.filter(|it| !it.is_empty()) else { return Exit::Code(0) };
    let base = input["cwd"]
        .as_str()
        .map_or_else(|| std::env::current_dir().unwrap_or_default(), PathBuf::from);
    let in_home = given.split_once('/').map_or("", |(_, rest)| rest);
    let call = WorkdirCall {
        given: given.to_owned(),
        found: base.join(given).canonicalize().ok().filter(|it| it.is_dir()).map(Into::into),
        is_there_in_home: std::env::var_os("HOME")
            .is_some_and(|home| Path::new(&home).join(in_home).is_dir()),
        base: base.into(),
    };
    let reason = match alone(folder) {
        Some(mut adviser) => adviser.workdir(&call),
        None => Link::ask(folder, &FromShim::Workdir(call)).ok().and_then(|(_, reason)| reason),
    };
    reason.map_or(Exit::Code(0), |reason: String| {
        let _ = writeln!(std::io::stderr(), "runpen: {reason}");
        BLOCK
    })
}
