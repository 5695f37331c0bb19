//! `runpen setup`, and the shim of an agent that has been set up.

use std::path::PathBuf;

use runpen_agents::Agent;
use runpen_config::{program, settings};
use runpen_guest::{RunFolder, ShimPolicy};
use runpen_host::{Error, Machine, Notices, Reporter, Silent};
use runpen_store::Exit;
use serde_json::json;

use crate::args::SetupArgs;
use crate::output;

pub fn setup(machine: &Machine, args: &SetupArgs) -> Result<Exit, Error> {
    let agent = program::agent_called(&args.agent, "the command")?;
    let name = agent.name();
    let notes = Notices::default();
    let (changed, closing) = if args.remove {
        match runpen_setup::remove(machine, agent)? {
            Some(changed) => (changed, format!("plain `{name}` no longer has your shell")),
            None => (Vec::new(), format!("`{name}` was not set up")),
        }
    } else {
        let closing = format!(
            "plain `{name}` has your shell from its next start; to take that back: `runpen setup {name} --remove`"
        );
        (install(machine, agent, args.agent.trim(), &notes)?, closing)
    };
    if args.json {
        let changed: Vec<_> = changed.iter().map(|file| file.to_string_lossy()).collect();
        output::print_json(&json!({"agent": name, "changed": changed, "notes": notes.take()}))?;
        return Ok(Exit::SUCCESS);
    }
    for file in changed {
        output::note(&format!("changed {}", file.display()));
    }
    for note in notes.take() {
        output::warning(&note);
    }
    output::note(&closing);
    Ok(Exit::SUCCESS)
}

/// Sets up the agent, whose program the user called `program_name`. Returns the changed files.
fn install(
    machine: &Machine,
    agent: &'static dyn Agent,
    program_name: &str,
    reporter: &dyn Reporter,
) -> Result<Vec<PathBuf>, Error> {
    let settings_warnings = Notices::default();
    let settings = settings::load_user_file(machine, None, &settings_warnings)?;
    let program = machine.find_real(program_name).or_else(|| program::installed(machine, agent));
    let program = program.unwrap_or_default();
    let changed = runpen_setup::install(machine, agent, &program, &settings.shell, reporter)?;
    settings_warnings.pass_to(reporter);
    Ok(changed)
}

/// The policy for a shim in `folder`, if `runpen setup` made that folder. This prints nothing, so that
/// a mistake in the settings breaks no command; `runpen doctor` reports such a mistake.
pub fn shim_policy(folder: &RunFolder) -> Option<Box<dyn ShimPolicy>> {
    let agent = runpen_setup::agent_set_up_in(folder)?;
    let machine = Machine::detect().ok()?;
    let project =
        runpen_config::find_project(&machine, &runpen_host::current_folder().ok()?, None).ok()?;
    let settings = settings::load_user_file(&machine, Some(&project), &Silent).unwrap_or_default();
    Some(runpen_setup::shim_policy(machine, agent, folder.clone(), project, settings.shell))
}
