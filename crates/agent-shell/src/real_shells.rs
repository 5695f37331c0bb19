//! Finds the shells on the host that shims lead to.

use std::collections::BTreeMap;
use std::path::PathBuf;

use runpen_files::OsText;
use runpen_guest::SHELLS;
use runpen_host::Machine;

/// The shell in the user's account record.
pub fn login_shell() -> Option<PathBuf> {
    Some(nix::unistd::User::from_uid(nix::unistd::getuid()).ok()??.shell)
}

/// The path of each shell that is installed, by the shell's name. `SHELL` wins over a shell of the
/// same name on PATH.
pub fn real_shells(machine: &Machine) -> BTreeMap<String, OsText> {
    let user_shell = machine.env.get("SHELL").and_then(|shell| machine.find_real(shell.to_str()?));
    let find = |name: &'static str| {
        let shell = match &user_shell {
            Some(shell) if shell.ends_with(name) => shell.clone(),
            _ => machine.find_real(name)?,
        };
        Some((name.to_owned(), shell.into()))
    };
    SHELLS.into_iter().filter_map(find).collect()
}
