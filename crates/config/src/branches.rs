//! What `--branch` means for the rest of a run's options.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use runpen_agents::Agent;
use runpen_branch::{Branch, check_name};
use runpen_files::normalise;
use runpen_host::{Error, Machine};
use runpen_run::{Continuation, ModelChoice};
use runpen_store::Store;
use runpen_timeline::runs;

use crate::flags::{BoxKind, RunFlags};

pub fn check_flags(flags: &RunFlags, box_kind: BoxKind) -> Result<(), Error> {
    let Some(name) = &flags.branch else { return Ok(()) };
    check_name(name)?;
    if box_kind == BoxKind::None {
        return Err(Error::usage("only a box can have a branch at the project's own path")
            .hint("add `--box auto`, or leave out `--branch`"));
    }
    if flags.no_record || flags.no_fs {
        return Err(Error::usage("a branch needs a record of its files, to merge them later")
            .hint("leave out `--no-record` and `--no-fs`"));
    }
    Ok(())
}

/// The path of a program that is named by its path, and that the branch has. The project may lack it.
pub fn program_in(branch: &Branch, cwd: &Path, program: &OsStr) -> Option<PathBuf> {
    let path = normalise(&cwd.join(program));
    let is_path = program.as_encoded_bytes().contains(&b'/');
    let is_readable = is_path && branch.is_ready() && branch.mount().is_ok();
    (is_readable && branch.copy_of(&path)?.symlink_metadata().is_ok()).then_some(path)
}

/// The newest conversation that `agent` has had on the branch. If the agent is told to resume one
/// by itself, the proxy sees that and adds nothing.
pub fn conversation_on(
    machine: &Machine,
    branch: &Branch,
    agent: &dyn Agent,
) -> Result<Option<Continuation>, Error> {
    if agent.profile().forking.is_none() {
        return Ok(None);
    }
    let summaries = Store::open(&machine.store)?.runs()?.into_iter().map(|(summary, _)| summary);
    let candidates = summaries.filter(|run| branch.has_run(run) && run.agent == agent.name());
    // The summary of a killed run may lack its steps.
    for summary in candidates {
        let run = runs::open(machine, &summary.id).map_err(|error| {
            error.hint("to go on without its conversation, add `--new-session`")
        })?;
        if run.steps() > 0 {
            return Ok(Some(Continuation { run: run.into(), model: ModelChoice::Agents }));
        }
    }
    Ok(None)
}
