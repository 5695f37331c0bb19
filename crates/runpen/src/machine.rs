//! Reads the environment, once.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use runpen_run::{Error, Machine};

pub fn detect() -> Result<Machine, Error> {
    let mut env: BTreeMap<String, OsString> = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .collect();
    leave_outer_run(&mut env);
    let absolute = |name: &str| env.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let Some(home) = absolute("HOME").filter(|home| home.parent().is_some()) else {
        return Err(
            Error::new("`HOME` does not name a home folder").hint("export HOME=/home/$(id -un)")
        );
    };
    let own =
        |variable, default| absolute(variable).unwrap_or_else(|| home.join(default)).join("runpen");
    Ok(Machine {
        binary: std::env::current_exe()?,
        store: own("XDG_DATA_HOME", ".local/share"),
        config: own("XDG_CONFIG_HOME", ".config"),
        state: own("XDG_STATE_HOME", ".local/state"),
        home: home.components().collect(),
        settings_home: home,
        env,
    })
}

/// A run inside a run has shims of its own, which must stand for real shells.
fn leave_outer_run(env: &mut BTreeMap<String, OsString>) {
    env.remove(runpen_inbox::IN_COMMAND);
    if let Some(path) = env.get_mut("PATH") {
        *path = runpen_inbox::without_stand_ins(path);
    }
    if let Some(shell) = env.get_mut("SHELL")
        && let Some(real) = runpen_inbox::shell_behind(shell.as_ref())
    {
        *shell = real.into();
    }
}

pub fn current_folder() -> Result<PathBuf, Error> {
    std::env::current_dir().map_err(|error| {
        Error::new(format!("cannot tell the current folder: {error}")).hint("cd \"$PWD\"")
    })
}
