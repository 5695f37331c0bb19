//! Finds the shells on the host that shims lead to.

use std::collections::BTreeMap;

use runpen_files::OsText;
use runpen_guest::SHELLS;
use runpen_host::Machine;

/// The shell in the user's account record.
pub fn login_shell() -> Option<std::path::PathBuf> {
    Some(nix::unistd::User::from_uid(nix::unistd::getuid()).ok()??.shell)
}

/// Each shell that exists: the user's own if it is that one, else the first on PATH.
pub fn real_shells(machine: &Machine) -> BTreeMap<String, OsText> {
    let own = machine.env.get("SHELL").and_then(|shell| machine.find_real(shell.to_str()?));
    let find = |name: &'static str| {
        let shell =
            own.clone().filter(|own| own.ends_with(name)).or_else(|| machine.find_real(name));
        Some((name.to_owned(), shell?.into()))
    };
    SHELLS.into_iter().filter_map(find).collect()
}
