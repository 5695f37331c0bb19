//! Where the settings files are, and the error that points the user to one.

use std::path::{Path, PathBuf};

use runpen_host::{Error, ErrorKind, Machine, quoted};

/// The name of a project's settings file, at the top of the project.
pub const PROJECT_FILE: &str = ".runpen.toml";

pub fn user_file_path(machine: &Machine) -> PathBuf {
    machine.config.join("config.toml")
}

/// The error for a `problem` in the settings file at `path`.
pub fn invalid(path: &Path, problem: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::new(ErrorKind::Settings, format!("cannot use the settings in `{}`", path.display()))
        .cause(problem)
        .hint(format!("${{EDITOR:-vi}} {}", quoted(path)))
}
