//! Which shell is captured, which rc files it reads, and which folders it must not see.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::family::Family;
use crate::settings::Settings;

/// Where the state of the user's shell comes from, and where it is cached.
pub struct RcSource {
    pub(super) shell: PathBuf,
    pub(super) family: Family,
    pub(super) env: BTreeMap<String, OsString>,
    pub(super) home: PathBuf,
    pub(super) timeout: Duration,
    pub(super) on_terminal: bool,
    /// The folders that the box can write, and that the rc must therefore not read.
    pub(super) hidden: Vec<PathBuf>,
    /// A command that runs the rest of its arguments with `hidden` out of sight. It may be empty.
    pub(super) wrapper: Vec<OsString>,
    config_folder: PathBuf,
    pub(super) cache_folder: PathBuf,
    /// Whether the settings let the rc files be read at all.
    pub(super) is_enabled: bool,
}

impl RcSource {
    /// `config_folder` holds runpen's settings, and `cache_folder` the captured states.
    pub fn new(
        shell: PathBuf,
        env: BTreeMap<String, OsString>,
        home: &Path,
        config_folder: &Path,
        cache_folder: PathBuf,
        settings: &Settings,
    ) -> Self {
        Self {
            family: Family::of(&shell).unwrap_or_default(),
            shell,
            env,
            home: home.into(),
            timeout: settings.timeout,
            on_terminal: settings.terminal,
            hidden: Vec::new(),
            wrapper: Vec::new(),
            config_folder: config_folder.into(),
            cache_folder,
            is_enabled: settings.rc,
        }
    }

    pub fn family(&self) -> Family {
        self.family
    }

    /// Keeps the rc from reading `folders`, and takes them off its PATH. `wrapper` is a command that
    /// runs the rest of its arguments with those folders out of sight.
    pub fn hiding(mut self, folders: Vec<PathBuf>, wrapper: Vec<OsString>) -> Self {
        self.hidden = folders;
        self.wrapper = wrapper;
        let visible =
            self.inherited_path().filter(|folder| folder.is_absolute() && !self.is_hidden(folder));
        if let Ok(search_path) = std::env::join_paths(visible) {
            self.env.insert("PATH".into(), search_path);
        }
        self
    }

    /// The folders on PATH as the shell starts.
    pub(super) fn inherited_path(&self) -> impl Iterator<Item = PathBuf> {
        self.env.get("PATH").into_iter().flat_map(std::env::split_paths)
    }

    pub(super) fn is_hidden(&self, path: &Path) -> bool {
        runpen_files::passes_through(path, &self.hidden)
    }

    /// Where the agent-only file may be, in order of precedence.
    fn agent_file_candidates(&self, family: Family) -> Vec<PathBuf> {
        let mut candidates = vec![self.config_folder.join(format!("shell.{}", family.name()))];
        if family == Family::Zsh {
            // The plugin opencode-shell-rc keeps its file here.
            candidates.push(self.config_folder.with_file_name("opencode").join("shell.zsh"));
        }
        candidates
    }

    /// The agent-only file for a shell of this family, unless there is none or the box can write it.
    pub fn agent_file(&self, family: Family) -> Option<PathBuf> {
        self.agent_file_candidates(family)
            .into_iter()
            .find(|file| file.is_file())
            .filter(|file| !self.is_hidden(file))
    }

    /// The user's rc files and agent-only files, whether or not they exist.
    pub(super) fn rc_files(&self) -> Vec<PathBuf> {
        let zsh_folder = match self.env.get("ZDOTDIR") {
            Some(folder) if !folder.is_empty() => Path::new(folder),
            _ => &self.home,
        };
        let mut files = match self.family {
            Family::Zsh => vec![zsh_folder.join(".zshenv"), zsh_folder.join(".zshrc")],
            Family::Bash => vec![self.home.join(".bashrc"), self.home.join(".bash_profile")],
        };
        files.extend(self.agent_file_candidates(Family::Bash));
        files.extend(self.agent_file_candidates(Family::Zsh));
        files
    }
}
