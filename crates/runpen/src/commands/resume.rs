//! `runpen resume`: a live run that goes on with a recorded conversation.

use std::io::{IsTerminal, stdin, stdout};
use std::path::Path;

use runpen_config::{ResumeOptions, RunFlags};
use runpen_host::{Error, Machine};
use runpen_store::Exit;
use runpen_timeline::runs;

use super::run::start;
use crate::args::ResumeArgs;
use crate::output::Stderr;

pub fn resume(
    machine: &Machine,
    project: &Path,
    mut flags: RunFlags,
    args: &ResumeArgs,
) -> Result<Exit, Error> {
    let run = runs::find_conversation(machine, project, &args.run)?;
    let options = ResumeOptions {
        model: args.model.as_deref(),
        prompt: args.prompt.as_deref(),
        has_terminal: stdin().is_terminal() && stdout().is_terminal(),
        applied_forks: &runpen_undo::applied_forks(machine, run.folder_on_host())?,
    };
    flags.verbose |= runpen_config::is_verbose_by_setting(machine, run.project());
    start(machine, &flags, || {
        runpen_config::resolve_resume(machine, run, flags.clone(), &options, &Stderr)
    })
}
