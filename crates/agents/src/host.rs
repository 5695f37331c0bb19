//! What an agent's module is told: the user's side of things, and where the agent will run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use runpen_inbox::RunFolder;

#[derive(Clone, Copy)]
pub struct Host<'a> {
    pub env: &'a BTreeMap<String, OsString>,
    /// Where the user's settings are read from.
    pub home: &'a Path,
    pub box_home: &'a Path,
    pub cwd: &'a Path,
    pub project: &'a Path,
    /// The main work tree, which differs from the project in a linked worktree.
    pub repository: &'a Path,
    /// Folders that a box can write.
    pub writable: &'a [&'a Path],
    pub program: &'a Path,
    /// If the program is an image's, what it says to `--version` there.
    pub version_in_image: Option<&'a str>,
    /// For logins that only boxes have.
    pub own_logins: &'a Path,
    /// The shell in the user's account record.
    pub login_shell: Option<&'a Path>,
    /// Finds a program by its path, or on PATH by its name. It never finds a shim.
    pub find: &'a dyn Fn(&str) -> Option<PathBuf>,
    pub place: &'a Place,
}

pub struct Place {
    pub is_boxed: bool,
    /// Off also in the box that replays a run which had none.
    pub skips_prompts: bool,
    /// The proxy and certificate variables that the agent must keep to.
    pub network: Vec<(&'static str, String)>,
    pub folder: RunFolder,
}

pub(crate) fn folder_in(
    env: &BTreeMap<String, OsString>,
    home: &Path,
    variable: &str,
    default: &str,
) -> PathBuf {
    let named = env.get(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    named.unwrap_or_else(|| home.join(default))
}

impl Host<'_> {
    pub(crate) fn text(&self, name: &str) -> Option<String> {
        self.env
            .get(name)
            .and_then(|value| value.to_str())
            .filter(|value| !value.is_empty())
            .map(str::to_owned)
    }

    /// The folder that a variable names, else `default` in the home.
    pub(crate) fn folder(&self, variable: &str, default: &str) -> PathBuf {
        folder_in(self.env, self.home, variable, default)
    }

    /// Whether a box could have written `path`, or a link on the way to it.
    pub(crate) fn is_writable(&self, path: &Path) -> bool {
        runpen_files::passes_through(path, self.writable)
    }

    /// Whether `path` is a link that a box could have planted.
    pub(crate) fn is_planted(&self, path: &Path) -> bool {
        path.is_symlink() && path.parent().is_some_and(|folder| self.is_writable(folder))
    }

    /// The project's folders in which agents look for settings, from its top down to the current one.
    pub(crate) fn project_folders(&self) -> Vec<&Path> {
        let mut folders: Vec<_> =
            self.cwd.ancestors().take_while(|folder| folder.starts_with(self.project)).collect();
        folders.reverse();
        folders
    }
}
