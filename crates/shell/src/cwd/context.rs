//! What the directory rules are told of a run, and what they say of a command.

use std::path::PathBuf;

use runpen_files::OsText;

/// What the directory rules need to know of the run.
#[derive(Clone)]
pub struct CwdContext {
    /// The name of the agent's parameter for a command's directory. `None` if the agent remembers a
    /// `cd`.
    pub parameter: Option<&'static str>,
    /// The project's path, which has no symlink in it.
    pub project: PathBuf,
    /// Where a command starts without that parameter, if that is known.
    pub start: Option<PathBuf>,
    pub home: PathBuf,
}

/// What the directory rules say of one command.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CwdNote {
    /// A message for the model.
    pub note: Option<String>,
    /// The directory of a `cd` that was lost, for the record.
    pub lost: Option<OsText>,
}
