//! The user's machine as runpen found it: variables, folders and programs.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use runpen_files::find_programs;

use crate::error::{Error, ErrorKind};

/// The user's environment, read once, so that a rehearsal or a test can give a run another.
#[derive(Clone, Default)]
pub struct Machine {
    pub env: BTreeMap<String, OsString>,
    pub home: PathBuf,
    /// The home whose agent settings are used: the user's, except in the demo.
    pub settings_home: PathBuf,
    /// Whether the agents' settings in `/etc` are left out, as in the demo, which they could send to
    /// a real provider.
    pub skips_managed_settings: bool,
    /// runpen's own binary.
    pub binary: PathBuf,
    /// The folder of recorded runs.
    pub store: PathBuf,
    /// The folder of runpen's settings.
    pub config: PathBuf,
    /// The folder of caches, conversations and scratch files.
    pub state: PathBuf,
}

impl Machine {
    pub fn detect() -> Result<Self, Error> {
        let mut env: BTreeMap<String, OsString> = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
            .collect();
        remove_outer_shims(&mut env);
        let absolute =
            |name: &str| env.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let Some(home) = absolute("HOME").filter(|home| home.parent().is_some()) else {
            return Err(Error::new(ErrorKind::Settings, "`HOME` does not name a home folder")
                .hint("export HOME=/home/$(id -un)"));
        };
        let xdg_folder = |variable, default| {
            absolute(variable).unwrap_or_else(|| home.join(default)).join("runpen")
        };
        Ok(Self {
            binary: std::env::current_exe()?,
            store: xdg_folder("XDG_DATA_HOME", ".local/share"),
            config: xdg_folder("XDG_CONFIG_HOME", ".config"),
            state: xdg_folder("XDG_STATE_HOME", ".local/state"),
            home: home.components().collect(),
            settings_home: home,
            skips_managed_settings: false,
            env,
        })
    }

    /// The value of `PATH`.
    pub fn search_path(&self) -> &OsStr {
        self.env.get("PATH").map_or(OsStr::new("/usr/local/bin:/usr/bin:/bin"), OsString::as_os_str)
    }

    /// Finds a program by its absolute path, or by its name. For a shim it finds the real shell.
    pub fn find_real(&self, program: &str) -> Option<PathBuf> {
        let path = Path::new(program);
        if let Some(shell) = runpen_guest::shell_behind(path).filter(|shell| shell.exists()) {
            return Some(shell);
        }
        let (name, search_paths) = match path.parent().filter(|_| program.contains('/')) {
            Some(folder) => (path.file_name()?, [folder.as_os_str(), "".as_ref()]),
            None => (program.as_ref(), [self.search_path(), "/usr/bin:/bin".as_ref()]),
        };
        let mut found = search_paths.into_iter().flat_map(|folders| find_programs(name, folders));
        found.find(|program| !runpen_guest::is_shim(program))
    }

    /// The first program of this name on PATH that a box with these `writable` folders could not
    /// have written.
    pub fn find_trusted(&self, name: &str, writable: &[&Path]) -> Option<PathBuf> {
        find_programs(name.as_ref(), self.search_path())
            .find(|program| !runpen_files::passes_through(program, writable))
    }

    /// The file of variables for every run: runpen's own, or else AgentBox's.
    pub fn global_dot_env(&self) -> Option<PathBuf> {
        [self.config.join(".env"), self.home.join(".agentbox/.env")]
            .into_iter()
            .find(|file| file.exists())
    }

    /// The folder of the ssh key that `runpen ssh-init` makes for boxes.
    pub fn ssh_folder(&self) -> PathBuf {
        self.config.join("ssh")
    }

    /// runpen's three folders, none of which a box may see.
    pub fn own_folders(&self) -> [&PathBuf; 3] {
        [&self.store, &self.config, &self.state]
    }
}

/// A run inside a run has shims of its own, which must lead to real shells.
fn remove_outer_shims(env: &mut BTreeMap<String, OsString>) {
    env.remove(runpen_guest::IN_COMMAND);
    if let Some(path) = env.get_mut("PATH") {
        *path = runpen_guest::without_shims(path);
    }
    if let Some(shell) = env.get_mut("SHELL")
        && let Some(real) = runpen_guest::shell_behind(shell.as_ref())
    {
        *shell = real.into();
    }
}

pub fn current_folder() -> Result<PathBuf, Error> {
    std::env::current_dir().map_err(|error| {
        Error::new(ErrorKind::Io, "cannot tell the current folder").cause(error).hint("cd \"$PWD\"")
    })
}
