//! Runs `git config` on the host, where git must see no repository.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use runpen_host::Machine;

/// The variables by which git finds the user's settings.
const CONFIG_VARIABLES: [&str; 5] =
    ["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];

/// Git on the host, kept from every repository.
pub struct HostGit {
    program: PathBuf,
    env: Vec<(&'static str, OsString)>,
}

impl HostGit {
    /// Finds a git that no box with these `writable` folders could have written.
    pub fn find(machine: &Machine, writable: &[&Path]) -> Option<Self> {
        let env = CONFIG_VARIABLES
            .into_iter()
            .filter_map(|name| Some((name, machine.env.get(name)?.clone())));
        Some(Self { program: machine.find_trusted("git", writable)?, env: env.collect() })
    }

    /// The start of a `git config` command.
    pub fn config(&self) -> Command {
        let mut command = Command::new(&self.program);
        command
            .env_clear()
            .envs(self.env.iter().cloned())
            .env("GIT_DIR", "/dev/null")
            .stdin(Stdio::null())
            // With `current_dir`, a static build would have to fork, which is slower.
            .args(["-C", "/", "config"]);
        command
    }

    /// Each setting's file, key and value. With no `file`, the system's and the user's settings.
    pub fn list(&self, file: Option<&Path>, with_includes: bool) -> Option<Vec<[String; 3]>> {
        let mut command = self.config();
        command.args(["--list", "--null", "--show-origin"]);
        command.arg(if with_includes { "--includes" } else { "--no-includes" });
        if let Some(file) = file {
            command.arg("--file").arg(file);
        }
        let listing = command.output().ok().filter(|output| output.status.success())?.stdout;
        let listing = String::from_utf8_lossy(&listing);
        let fields: Vec<_> = listing.split('\0').collect();
        let parse = |[origin, setting]: &[&str; 2]| {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            [origin.trim_start_matches("file:"), key, value].map(str::to_owned)
        };
        Some(fields.as_chunks().0.iter().map(parse).collect())
    }

    /// The folder that holds the user's `git/ignore` and `git/attributes`.
    pub(super) fn config_home(&self, home: &Path) -> PathBuf {
        match self.env.iter().find(|(name, _)| *name == "XDG_CONFIG_HOME") {
            Some((_, folder)) => folder.into(),
            None => home.join(".config"),
        }
    }
}
