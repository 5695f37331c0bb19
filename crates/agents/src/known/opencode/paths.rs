//! Where OpenCode keeps its files, on the host and in the box's home.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::SetupContext;
use crate::context::folder_in;

pub(super) const BOX_DATA: &str = ".local/share/opencode";
pub(super) const BOX_DATABASE: &str = ".local/share/opencode/database";
/// The config files in a folder of the user's, in OpenCode's order: later ones win.
pub(super) const CONFIG_FILES: [&str; 3] = ["config.json", "opencode.json", "opencode.jsonc"];

/// A file or folder of the user's.
pub(super) struct UserPath {
    pub on_host: PathBuf,
    /// Relative to the box's home.
    pub in_box: PathBuf,
}

impl UserPath {
    pub fn join(&self, name: &str) -> Self {
        Self { on_host: self.on_host.join(name), in_box: self.in_box.join(name) }
    }
}

/// Where OpenCode keeps its list of providers, models and prices.
pub fn catalogue_file(env: &BTreeMap<String, OsString>, home: &Path) -> PathBuf {
    folder_in(env, home, "XDG_CACHE_HOME", ".cache").join("opencode/models.json")
}

pub(super) fn config_folder(context: &SetupContext<'_>) -> PathBuf {
    context.folder("XDG_CONFIG_HOME", ".config").join("opencode")
}

pub(super) fn data_folder(context: &SetupContext<'_>) -> PathBuf {
    context.folder("XDG_DATA_HOME", ".local/share").join("opencode")
}

/// The two folders of the user's in which OpenCode always looks: the global one, and `~/.opencode`.
pub(super) fn user_folders(context: &SetupContext<'_>) -> [UserPath; 2] {
    [
        UserPath { on_host: config_folder(context), in_box: ".config/opencode".into() },
        UserPath { on_host: context.home.join(".opencode"), in_box: ".opencode".into() },
    ]
}

/// The config files of the project, in OpenCode's order.
pub(super) fn project_config_files(context: &SetupContext<'_>) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for subfolder in ["", ".opencode"] {
        for folder in context.project_folders() {
            let folder = folder.join(subfolder);
            files.extend(["opencode.json", "opencode.jsonc"].map(|name| folder.join(name)));
        }
    }
    files
}
