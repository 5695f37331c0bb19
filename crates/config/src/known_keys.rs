//! The user's keys of today, the gateway's among them, for commands that store files but start no agent.

use std::path::Path;

use runpen_host::{Machine, Silent};
use runpen_secrets::Masker;
use runpen_timeline::Timeline;

use crate::settings;

/// The keys that a checkpoint of `run` would mask today.
pub fn keys_of_run(machine: &Machine, run: &Timeline) -> Masker {
    with_gateway(runpen_run::current_provider_keys(machine, run), machine, run.project())
}

/// The keys that a run of any agent in `project` would mask today.
pub fn keys_in_project(machine: &Machine, project: &Path) -> Masker {
    with_gateway(runpen_run::keys_of_every_agent(machine, project), machine, project)
}

/// A mistake in the settings must not stop an undo, so it only means that there is no gateway.
fn with_gateway(keys: Masker, machine: &Machine, project: &Path) -> Masker {
    if let Ok(settings) = settings::load_user_file(machine, Some(project), &Silent)
        && let Some(gateway) = settings.gateway
    {
        gateway.add_secrets_to(&keys);
    }
    keys
}
