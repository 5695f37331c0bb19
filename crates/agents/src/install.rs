//! What gives a plain agent the user's shell for good, as data.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::Setup;

#[derive(Default)]
pub struct Install {
    /// Only its shell and its files for the folder count.
    pub setup: Setup,
    /// Each with the user's file that it is made in.
    pub edits: Vec<(PathBuf, Edit)>,
    pub notes: Vec<String>,
}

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
