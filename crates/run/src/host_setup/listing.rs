//! The whole inventory of a box, as `--dry-run` and `doctor` show it.

use runpen_agent_shell::LiveShell;
use runpen_agents::{AgentSetup, WriteBack};
use runpen_host::{Machine, Notices, counted, first_few};
use runpen_sandbox::Withheld;

use crate::home::dotfiles;
use crate::host_setup::add_host_setup;
use crate::host_setup::inventory::Inventory;
use crate::launch::definition::Launch;
use crate::launch::options::LiveOptions;
use crate::mounts::host_files::survey_etc;

const MAX_NAMED: usize = 12;

/// Adds the host's set-up to `launch` as a run would, and lists that together with all else that a run
/// would say is missing.
pub fn full_inventory(
    machine: &Machine,
    options: &LiveOptions,
    launch: &mut Launch,
    setup: &AgentSetup,
    shell: Option<&LiveShell>,
) -> Inventory {
    let of_git = Notices::default();
    let (_, hooks) = dotfiles::git_config(machine, options, launch, &of_git);
    let (_, mut inventory) = add_host_setup(machine, options, &hooks, launch);
    inventory.left_out.extend(of_git.take());
    inventory.left_out.extend(setup.notices.iter().cloned());

    let is_instruction = |file: &&runpen_agents::HomeFile| {
        file.write_back == WriteBack::Whole
            || file.origin.extension().is_some_and(|ending| ending == "md")
    };
    let instructions = setup.files.iter().filter(is_instruction).count();
    if instructions > 0 {
        inventory.carries(format!(
            "{} of instructions for {}",
            counted(instructions, "file"),
            launch.agent.name()
        ));
    }
    for device in &options.host.devices {
        inventory.carries(format!("the device {}", device.display()));
    }
    if let Some((shell, settings)) = shell.zip(options.shell.as_ref()) {
        for guard in &settings.guards {
            if let Some(reason) = shell.snapshot.why_guard_is_off(guard, machine.search_path()) {
                inventory.omits(format!("`{}` is not blocked: {reason}", guard.name));
            }
        }
        for entry in shell.snapshot.state.left_out(&shell.snapshot.shadow) {
            inventory.omits(format!("`{}` is left out: {}", entry.name, entry.reason));
        }
    }
    if launch.image.is_none() {
        add_etc(&mut inventory);
    }
    inventory
}

fn add_etc(inventory: &mut Inventory) {
    let Ok(survey) = survey_etc() else { return };
    inventory.carries("all of /etc that every user may read, less secrets".into());
    let withheld = survey.withheld();
    for (wanted, reason) in [
        (Withheld::NotForAllUsers, "not for all users"),
        (Withheld::Secret, "since they may be secrets"),
        (Withheld::Redacted, "only a secret inside"),
        (Withheld::TooLarge, "too large"),
    ] {
        let paths = withheld.iter().filter(|(_, why)| *why == wanted);
        let names = first_few(paths.map(|(path, _)| path.display().to_string()), MAX_NAMED);
        if !names.is_empty() {
            inventory.omits(format!("in /etc: {names} ({reason})"));
        }
    }
}
