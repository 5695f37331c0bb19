//! `runpen ssh-init`

use std::process::{Command, Stdio};

use runpen_files::{Dir, copy_tree, create_private_dir};
use runpen_host::{Error, ErrorKind, Machine};
use runpen_store::Exit;
use serde_json::json;

use crate::output;

pub fn ssh_init(machine: &Machine, as_json: bool) -> Result<Exit, Error> {
    let folder = machine.ssh_folder();
    let public_keys = || {
        let mut names = Dir::open(&folder).and_then(|it| it.names()).unwrap_or_default();
        names.sort();
        names.retain(|name| name.as_encoded_bytes().ends_with(b".pub"));
        names
            .iter()
            .filter_map(|name| std::fs::read_to_string(folder.join(name)).ok())
            .collect::<String>()
    };
    let of_agentbox =
        Dir::open(&machine.home.join(".agentbox/ssh")).ok().filter(|_| !folder.exists());
    let had_key = !public_keys().is_empty();
    create_private_dir(&folder)?;
    if let Some(theirs) = &of_agentbox {
        theirs
            .names()?
            .iter()
            .try_for_each(|name| copy_tree(theirs, &Dir::open(&folder)?, name))?;
    }
    let origin = match public_keys().is_empty() {
        false if had_key => "the key is already",
        false => "AgentBox's key has been copied; it is",
        true => {
            let file = folder.join("id_ed25519");
            let mut keygen = Command::new("ssh-keygen");
            keygen
                .args(["-q", "-t", "ed25519", "-N", "", "-C", "runpen", "-f"])
                .arg(file)
                .stdin(Stdio::null())
                .stdout(Stdio::null());
            if !keygen.status().is_ok_and(|it| it.success()) {
                let _ = std::fs::remove_dir(&folder);
                return Err(Error::new(ErrorKind::Io, "`ssh-keygen` made no key")
                    .hint("sudo apt-get install openssh-client"));
            }
            "a new key is"
        }
    };
    if as_json {
        return output::print_json(
            &json!({"folder": folder.to_string_lossy(), "public_key": public_keys().trim()}),
        )
        .map(|()| Exit::SUCCESS);
    }
    output::print(&output::safe(&public_keys()))?;
    output::note(&format!(
        "{origin} in {}; every box can read it, so give it only to repositories that an agent may push to, as a deploy key",
        folder.display()
    ));
    Ok(Exit::SUCCESS)
}
