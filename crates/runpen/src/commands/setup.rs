//! `runpen setup`, and the shim of an agent that has been set up.

use runpen_inbox::{Adviser, RunFolder};
use runpen_run::{Error, Machine, setup};
use runpen_store::Exit;
use serde_json::json;

use super::SUCCESS;
use crate::args::Setup;
use crate::{machine, output, program, settings};

pub fn setup(machine: &Machine, args: &Setup) -> Result<Exit, Error> {
    let agent = program::agent_called(&args.agent, "the command")?;
    let name = agent.name();
    let (outcome, closing) = if args.remove {
        match setup::remove(machine, agent)? {
            Some(outcome) => (outcome, format!("plain `{name}` no longer has your shell")),
            None => (Default::default(), format!("`{name}` was not set up")),
        }
    } else {
        let settings = settings::load_own(machine, None)?;
        let found =
            machine.find_real(args.agent.trim()).or_else(|| program::installed(machine, agent));
        let mut outcome =
            setup::install(machine, agent, &found.unwrap_or_default(), &settings.shell)?;
        outcome.notes.extend(settings.warnings);
        (
            outcome,
            format!(
                "plain `{name}` has your shell from its next start; to take that back: `runpen setup {name} --remove`"
            ),
        )
    };
    if args.json {
        let changed: Vec<_> = outcome.changed.iter().map(|file| file.to_string_lossy()).collect();
        output::print_json(&json!({"agent": name, "changed": changed, "notes": outcome.notes}))?;
        return Ok(SUCCESS);
    }
    outcome.changed.iter().for_each(|file| output::note(&format!("changed {}", file.display())));
    outcome.notes.iter().for_each(|note| output::warning(note));
    output::note(&closing);
    Ok(SUCCESS)
}

/// It prints nothing, and a mistake in the settings breaks no command. `doctor` tells of one.
pub fn adviser(folder: &RunFolder) -> Option<Box<dyn Adviser>> {
    let agent = setup::agent_set_up_in(folder)?;
    let machine = machine::detect().ok()?;
    let project =
        crate::folders::find_project(&machine, &machine::current_folder().ok()?, None).ok()?;
    let settings = settings::load_own(&machine, Some(&project)).unwrap_or_default();
    Some(setup::adviser(machine, agent, folder.clone(), project, settings.shell))
}
