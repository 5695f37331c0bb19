pub mod demo;
mod list;
mod replay;
mod run;
mod show;

use runpen_run::Error;
use runpen_store::Exit;

use crate::args::{Invocation, Other};
use crate::{machine, plan, runs};

const SUCCESS: Exit = Exit::Code(0);

pub fn dispatch(invocation: Invocation) -> Result<Exit, Error> {
    let machine = machine::detect()?;
    let (named, other) = match invocation {
        Invocation::Run(options, start) => {
            let plan = plan::resolve(&machine, &machine::current_folder()?, options, start)?;
            return run::run(&machine, &plan).map(|recorded| recorded.exit);
        }
        Invocation::Other(named, other) => (named, other),
    };
    let project = || plan::find_project(&machine, &machine::current_folder()?, named.as_deref());
    match other {
        Other::List(args) => list::list(&machine, &project()?, &args),
        Other::Show(args) => show::show(&runs::find(&machine, &project()?, &args.run)?, &args),
        Other::Replay(args) => {
            replay::replay(&machine, runs::find(&machine, &project()?, &args.run)?, &args)
        }
        Other::Demo => demo::demo(&machine),
    }
}
