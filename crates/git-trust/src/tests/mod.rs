//! Unit tests. Those that need git's own reading of a config run the real git.

mod files;
mod obeyed;
mod settings;

use runpen_host::Machine;
use runpen_sandbox::HostGit;

/// The machine's git, with `home` for its home and no system settings.
fn host_git(home: &std::path::Path) -> HostGit {
    let env = [
        ("PATH".into(), std::env::var_os("PATH").unwrap()),
        ("HOME".into(), home.into()),
        ("GIT_CONFIG_NOSYSTEM".into(), "1".into()),
    ];
    HostGit::find(&Machine { env: env.into(), ..Machine::default() }, &[]).unwrap()
}
