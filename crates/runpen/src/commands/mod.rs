//! One module for each command, and the dispatch to them.

mod allow;
mod apply;
mod attach;
mod bisect;
mod compare;
mod completions;
mod cost;
pub mod demo;
mod diff;
mod doctor;
mod eval;
mod export;
mod fork;
mod gc;
mod import;
mod list;
mod man;
mod replay;
mod resume;
mod run;
mod scrub;
mod search;
pub mod setup;
mod show;
mod ssh_init;
mod ui;
mod undo;
mod verify;
mod why;

use std::path::Path;

use runpen_host::{Error, Machine};
use runpen_store::Exit;
use runpen_timeline::runs;

use crate::args::{Invocation, NonRunCommand, Task};
use crate::findings;

/// Finds the project, cleans up after any run that was killed, and carries out the task.
pub fn dispatch(Invocation { project, task }: Invocation) -> Result<Exit, Error> {
    let machine = Machine::detect()?;
    let cwd = runpen_host::current_folder()?;
    let project = runpen_config::find_project(&machine, &cwd, project.as_deref())?;
    findings::catch_up(&machine);
    // A store that cannot be read is reported by the command that needs it.
    let _ = runpen_undo::follow_moved_project(&machine, &project, &crate::output::Stderr);
    match task {
        Task::Run(flags, choice) => run::run(&machine, &cwd, project, &flags, choice),
        Task::Resume(flags, args) => resume::resume(&machine, &project, flags, &args),
        Task::Attach(flags, args) => attach::attach(&machine, &cwd, project, &flags, &args),
        Task::NonRun(command) => dispatch_non_run(&machine, &cwd, &project, command),
    }
}

fn dispatch_non_run(
    machine: &Machine,
    cwd: &Path,
    project: &Path,
    command: NonRunCommand,
) -> Result<Exit, Error> {
    let find_run = |name: &str| runs::find(machine, project, name);
    let find_parent = |name: Option<&str>| runs::find_fork_parent(machine, project, name);
    match command {
        NonRunCommand::List(args) => list::list(machine, project, &args),
        NonRunCommand::Show(args) => show::show(machine, project, &args),
        NonRunCommand::Diff(args) => diff::diff(machine, project, cwd, &args),
        NonRunCommand::Why(args) => why::why(machine, project, cwd, &args),
        NonRunCommand::Cost(args) => cost::cost(machine, project, &args),
        NonRunCommand::Search(args) => search::search(machine, project, &args),
        NonRunCommand::Bisect(args) => bisect::bisect(machine, cwd, find_run(&args.run)?, &args),
        NonRunCommand::Undo(args) => undo::undo(machine, project, cwd, &args),
        NonRunCommand::Redo(args) => undo::redo(machine, project, &args),
        NonRunCommand::Replay(args) => {
            let run = find_run(&args.run)?;
            match args.as_fork() {
                Some(fork_args) => fork::fork(machine, run, &fork_args),
                None => replay::replay(machine, run, &args),
            }
        }
        NonRunCommand::Fork(args) => fork::fork(machine, find_parent(args.run.as_deref())?, &args),
        NonRunCommand::Compare(args) => {
            compare::compare(machine, find_parent(args.run.as_deref())?, &args)
        }
        NonRunCommand::Eval(args) => eval::eval(machine, project, &args),
        NonRunCommand::Apply(args) => apply::apply(machine, find_run(&args.run)?, &args.flags),
        NonRunCommand::Ui(args) => ui::ui(machine, project, &args),
        NonRunCommand::Export(args) => export::export(machine, find_run(&args.run)?, &args),
        NonRunCommand::Import(args) => import::import(machine, project, &args),
        NonRunCommand::Scrub(args) => scrub::scrub(machine, &args),
        NonRunCommand::Gc(args) => gc::gc(machine, project, &args),
        NonRunCommand::Verify { json } => verify::verify(machine, json),
        NonRunCommand::Allow(args) => allow::allow(machine, project, &args),
        NonRunCommand::SshInit { json } => ssh_init::ssh_init(machine, json),
        NonRunCommand::Demo => demo::demo(machine),
        NonRunCommand::Doctor(args) => doctor::doctor(machine, project, &args),
        NonRunCommand::Setup(args) => setup::setup(machine, &args),
        NonRunCommand::Completions { shell } => completions::completions(shell),
        NonRunCommand::Man => man::man(),
    }
}
