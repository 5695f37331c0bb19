//! `runpen ssh-init`: prints the public half of the ssh key for boxes, which is made if need be.

use runpen_host::{Error, Machine};
use runpen_setup::{SshKey, SshKeyOrigin};
use runpen_store::Exit;
use serde_json::json;

use crate::output;

pub fn ssh_init(machine: &Machine, as_json: bool) -> Result<Exit, Error> {
    let SshKey { folder, public_key, origin } = SshKey::find_or_create(machine)?;
    if as_json {
        output::print_json(
            &json!({"folder": folder.to_string_lossy(), "public_key": public_key.trim()}),
        )?;
        return Ok(Exit::SUCCESS);
    }
    let subject = match origin {
        SshKeyOrigin::Existing => "the key is already",
        SshKeyOrigin::CopiedFromAgentBox => "AgentBox's key has been copied; it is",
        SshKeyOrigin::Generated => "a new key is",
    };
    output::print(&output::safe(&public_key))?;
    output::note(&format!(
        "{subject} in {}; every box can read it, so give it only to repositories that an agent may push to, as a deploy key",
        folder.display()
    ));
    Ok(Exit::SUCCESS)
}
