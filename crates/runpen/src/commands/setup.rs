//! `runpen setup`, and the shim of an agent that has been set up.

use runpen_config::{program, settings};
use runpen_guest::{RunFolder, ShimPolicy};
use runpen_host::{Error, Machine, Notices, Reporter};
use runpen_store::Exit;
use serde_json::json;

use crate::args::Setup;
use crate::output;

pub fn setup(machine: &Machine, args: &Setup) -> Result<Exit, Error> {
    let agent = program::agent_called(&args.agent, "the command")?;
    let name = agent.name();
    let notes = Notices::default();
    let (changed, closing) = if args.remove {
        match runpen_setup::remove(machine, agent)? {
            Some(changed) => (changed, format!("plain `{name}` no longer has your shell")),
            None => (Vec::new(), format!("`{name}` was not set up")),
        }
    } else {
        let settings = settings::load_own(machine, None)?;
        let found =
            machine.find_real(args.agent.trim()).or_else(|| program::installed(machine, agent));
        let changed = runpen_setup::install(
            machine,
            agent,
            &found.unwrap_or_default(),
            &settings.shell,
            &notes,
        )?;
        for warning in &settings.warnings {
            notes.warn(warning);
        }
        (
            changed,
            format!(
                "plain `{name}` has your shell from its next start; to take that back: `runpen setup {name} --remove`"
            ),
        )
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

/// It prints nothing, and a mistake in the settings breaks no command. `doctor` tells of one.
pub fn shim_policy(folder: &RunFolder) -> Option<Box<dyn ShimPolicy>> {
    let agent = runpen_setup::agent_set_up_in(folder)?;
    let machine = Machine::detect().ok()?;
    let project =
        runpen_config::find_project(&machine, &runpen_host::current_folder().ok()?, None).ok()?;
    let settings = settings::load_own(&machine, Some(&project)).unwrap_or_default();
    Some(runpen_setup::shim_policy(machine, agent, folder.clone(), project, settings.shell))
}
