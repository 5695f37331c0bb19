//! What `runpen setup` changes so that an agent run without runpen has the user's shell, as data.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::AgentSetup;

/// The changes that `runpen setup` makes for one agent.
#[derive(Default)]
pub struct Install {
    /// Only the `shell` and the `run_files` of this setup count.
    pub setup: AgentSetup,
    /// Each edit, with the user's file that it is made in.
    pub edits: Vec<(PathBuf, Edit)>,
    /// What the user should be told.
    pub notes: Vec<String>,
}

/// A change to one of the user's settings files. A list of fields leads to the place in the file.
pub enum Edit {
    /// Sets a value in JSON or TOML, as the file's name says.
    Set(&'static [&'static str], Value),
    /// Adds an item to a JSON array.
    Push(&'static [&'static str], Value),
    /// Adds lines to the end.
    Append(String),
}

impl Install {
    pub(crate) fn edit(&mut self, file: &Path, edit: Edit) {
        self.edits.push((file.to_owned(), edit));
    }
}

/// Whether a setting's value is one that `runpen setup` wrote.
pub(crate) fn is_installed(value: &str) -> bool {
    value.contains("/runpen/setup/")
}
