//! The ssh key that boxes get, so that they need none of the user's own.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use runpen_files::{Dir, copy_tree, create_private_dir};
use runpen_host::{Error, ErrorKind, Machine};

/// The ssh key for boxes.
pub struct SshKey {
    pub folder: PathBuf,
    /// The text of every `.pub` file in the folder, in the order of their names.
    pub public_key: String,
    pub origin: SshKeyOrigin,
}

/// How [`SshKey::find_or_create`] came by the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SshKeyOrigin {
    Existing,
    CopiedFromAgentBox,
    Generated,
}

impl SshKey {
    /// Uses the key that is there, or else copies AgentBox's, or else has `ssh-keygen` make one.
    pub fn find_or_create(machine: &Machine) -> Result<Self, Error> {
        let folder = machine.ssh_folder();
        let is_new_folder = !folder.exists();
        let had_key = has_key(&folder);
        create_private_dir(&folder)?;
        if is_new_folder && let Ok(agentbox) = Dir::open(&machine.home.join(".agentbox/ssh")) {
            copy_entries(&agentbox, &folder)?;
        }
        let origin = if had_key {
            SshKeyOrigin::Existing
        } else if has_key(&folder) {
            SshKeyOrigin::CopiedFromAgentBox
        } else {
            generate_key(&folder)?;
            SshKeyOrigin::Generated
        };
        Ok(Self { public_key: read_public_keys(&folder), folder, origin })
    }
}

fn has_key(folder: &Path) -> bool {
    !read_public_keys(folder).is_empty()
}

fn read_public_keys(folder: &Path) -> String {
    let names = Dir::open(folder).and_then(|dir| dir.names()).unwrap_or_default();
    names
        .iter()
        .filter(|name| name.as_encoded_bytes().ends_with(b".pub"))
        .filter_map(|name| std::fs::read_to_string(folder.join(name)).ok())
        .collect()
}

fn copy_entries(source: &Dir, destination: &Path) -> io::Result<()> {
    for name in source.names()? {
        copy_tree(source, &Dir::open(destination)?, &name)?;
    }
    Ok(())
}

/// On failure `folder` is removed, if it is empty.
fn generate_key(folder: &Path) -> Result<(), Error> {
    let status = Command::new("ssh-keygen")
        .args(["-q", "-t", "ed25519", "-N", "", "-C", "runpen", "-f"])
        .arg(folder.join("id_ed25519"))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .status();
    if status.is_ok_and(|status| status.success()) {
        return Ok(());
    }
    let _ = std::fs::remove_dir(folder);
    Err(Error::new(ErrorKind::Io, "`ssh-keygen` made no key")
        .hint("sudo apt-get install openssh-client"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agentboxs_key_is_copied_once() {
        let home = tempfile::tempdir().unwrap();
        let dir = Dir::open(home.path()).unwrap();
        let config = home.path().join("config");
        let machine = Machine { home: home.path().into(), config, ..Machine::default() };
        dir.write(".agentbox/ssh/id", b"private\n", 0o600).unwrap();

        for (agentbox_key, origin) in
            [("first\n", SshKeyOrigin::CopiedFromAgentBox), ("second\n", SshKeyOrigin::Existing)]
        {
            dir.write(".agentbox/ssh/id.pub", agentbox_key.as_bytes(), 0o600).unwrap();
            let key = SshKey::find_or_create(&machine).unwrap();
            assert_eq!((&*key.public_key, key.origin), ("first\n", origin));
            assert!(key.folder.join("id").is_file());
        }
    }
}
