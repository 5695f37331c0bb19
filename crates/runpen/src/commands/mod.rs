mod allow;
mod apply;
mod attach;
mod compare;
pub mod demo;
mod describe;
mod diff;
mod doctor;
mod export;
mod fork;
mod gc;
mod import;
mod list;
mod replay;
mod run;
mod scrub;
pub mod setup;
mod show;
mod ssh_init;
mod ui;
mod undo;
mod verify;
mod why;

use runpen_host::{Error, Machine};
use runpen_store::Exit;
use runpen_timeline::runs;

use crate::args::{Fork, Forking, Invocation, Other, Replay, Task};
use crate::output::Stderr;

pub fn dispatch(Invocation { project, task }: Invocation) -> Result<Exit, Error> {
    let machine = Machine::detect()?;
    let cwd = runpen_host::current_folder()?;
    let project = runpen_config::find_project(&machine, &cwd, project.as_deref())?;
    runpen_audit::finish_killed_runs(&machine, &Stderr);
    match task {
        Task::Run(options, start) => run::run(&machine, &cwd, project, &options, start),
        Task::Other(Other::List(args)) => list::list(&machine, &project, &args),
        Task::Other(Other::Show(args)) => {
            // Freeing a long run would only delay the exit.
            let run = std::mem::ManuallyDrop::new(runs::find(&machine, &project, &args.run)?);
            show::show(&machine, &run, &args)
        }
        Task::Other(Other::Replay(Replay {
            run, from: Some(from), model, prompt, json, ..
        })) => {
            let args = Fork {
                run: None,
                from,
                model,
                port: Vec::new(),
                error_file: None,
                how: Forking { prompt, json, ..Forking::default() },
            };
            fork::fork(&machine, runs::find(&machine, &project, &run)?, &args)
        }
        Task::Other(Other::Fork(args)) => fork::fork(
            &machine,
            runs::find_fork_parent(&machine, &project, args.run.as_deref())?,
            &args,
        ),
        Task::Other(Other::Compare(args)) => compare::compare(
            &machine,
            &runs::find_fork_parent(&machine, &project, args.run.as_deref())?,
            &args,
        ),
        Task::Other(Other::Apply(args)) => {
            apply::apply(&machine, runs::find(&machine, &project, &args.run)?, &args.how)
        }
        Task::Other(Other::Replay(args)) => {
            replay::replay(&machine, runs::find(&machine, &project, &args.run)?, &args)
        }
        Task::Attach(options, args) => attach::attach(&machine, &cwd, project, &options, &args),
        Task::Other(Other::Doctor(args)) => doctor::doctor(&machine, &project, &args),
        Task::Other(Other::Setup(args)) => setup::setup(&machine, &args),
        Task::Other(Other::Allow(args)) => allow::allow(&machine, &project, &args),
        Task::Other(Other::SshInit { json }) => ssh_init::ssh_init(&machine, json),
        Task::Other(Other::Diff(args)) => {
            let other =
                args.other.as_ref().map(|it| runs::find(&machine, &project, it)).transpose()?;
            diff::diff(&machine, &runs::find(&machine, &project, &args.run)?, other.as_ref(), &args)
        }
        Task::Other(Other::Why(args)) => why::why(&machine, &project, &cwd, &args),
        Task::Other(Other::Undo(args)) => undo::undo(&machine, &project, &cwd, &args),
        Task::Other(Other::Redo(args)) => undo::redo(&machine, &project, &args),
        Task::Other(Other::Ui(args)) => ui::ui(&machine, &project, &args),
        Task::Other(Other::Export(args)) => {
            export::export(&machine, &runs::find(&machine, &project, &args.run)?, &args)
        }
        Task::Other(Other::Import(args)) => import::import(&machine, &project, &args),
        Task::Other(Other::Scrub(args)) => scrub::scrub(&machine, &args),
        Task::Other(Other::Gc(args)) => gc::gc(&machine, &args),
        Task::Other(Other::Verify { json }) => verify::verify(&machine, json),
        Task::Other(Other::Completions { shell }) => describe::completions(shell),
        Task::Other(Other::Man) => describe::man(),
        Task::Other(Other::Demo) => demo::demo(&machine),
    }
}
