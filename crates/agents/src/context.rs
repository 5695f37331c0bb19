//! What an agent's module is told: the user's side of things, and where the agent will run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use runpen_guest::RunFolder;

/// The input from which an agent's setup is made.
#[derive(Clone, Copy)]
pub struct SetupContext<'a> {
    /// The user's environment.
    pub env: &'a BTreeMap<String, OsString>,
    /// Where the user's settings are read from.
    pub home: &'a Path,
    /// Whether an administrator's settings are left out.
    pub skips_managed_settings: bool,
    /// The home folder that the agent will see.
    pub box_home: &'a Path,
    pub cwd: &'a Path,
    pub project: &'a Path,
    /// The main work tree, which differs from the project in a linked worktree.
    pub repository: &'a Path,
    /// Folders that a box can write.
    pub writable: &'a [&'a Path],
    /// The agent's executable.
    pub program: &'a Path,
    /// What the program answers to `--version`, if it is in a container image.
    pub version_in_image: Option<&'a str>,
    /// The folder for logins that only boxes have.
    pub box_logins: &'a Path,
    /// The shell in the user's account record.
    pub login_shell: Option<&'a Path>,
    /// Finds a program by its path, or on PATH by its name. It never finds a shim.
    pub find_program: &'a dyn Fn(&str) -> Option<PathBuf>,
    pub placement: &'a Placement,
}

/// Where, and under which rules, the agent will run.
pub struct Placement {
    pub is_boxed: bool,
    /// Whether the agent's permission prompts are turned off. They stay on with no box, and in the
    /// box that replays a run which had none.
    pub skips_prompts: bool,
    /// The proxy and certificate variables that the agent must keep to.
    pub network: Vec<(&'static str, String)>,
    /// The run's folder, as the agent sees it.
    pub folder: RunFolder,
}

/// The absolute path in `variable`, else `default` in the home.
pub(crate) fn folder_in(
    env: &BTreeMap<String, OsString>,
    home: &Path,
    variable: &str,
    default: &str,
) -> PathBuf {
    let named = env.get(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    named.unwrap_or_else(|| home.join(default))
}

impl SetupContext<'_> {
    /// The value of one of the user's variables, unless it is empty or not UTF-8.
    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        let text = self.env.get(name)?.to_str()?;
        (!text.is_empty()).then(|| text.to_owned())
    }

    pub(crate) fn has_variable(&self, name: &str) -> bool {
        self.variable(name).is_some()
    }

    /// The folder that a variable names, else `default` in the home.
    pub(crate) fn folder(&self, variable: &str, default: &str) -> PathBuf {
        folder_in(self.env, self.home, variable, default)
    }

    /// A path from a settings file, which starts at the home if it begins with `~/`, else at `base`.
    pub(crate) fn resolve(&self, path: &str, base: &Path) -> PathBuf {
        match path.strip_prefix("~/") {
            Some(in_home) => self.home.join(in_home),
            None => base.join(path),
        }
    }

    /// Where the agent finds `path` of the run's folder.
    pub(crate) fn run_file(&self, path: impl AsRef<Path>) -> PathBuf {
        self.placement.folder.0.join(path)
    }

    /// Whether a box could have written `path`, or a link on the way to it.
    pub(crate) fn is_writable(&self, path: &Path) -> bool {
        runpen_files::passes_through(path, self.writable)
    }

    /// Whether `path` is a link that a box could have planted.
    pub(crate) fn is_planted(&self, path: &Path) -> bool {
        path.is_symlink() && path.parent().is_some_and(|folder| self.is_writable(folder))
    }

    /// The folders under which an agent may have filed this project, narrowest first.
    pub(crate) fn project_identities(&self) -> [&Path; 3] {
        [self.cwd, self.project, self.repository]
    }

    /// The project's folders in which agents look for settings, from its top down to the current one.
    pub(crate) fn project_folders(&self) -> Vec<&Path> {
        let mut folders: Vec<_> =
            self.cwd.ancestors().take_while(|folder| folder.starts_with(self.project)).collect();
        folders.reverse();
        folders
    }
}
