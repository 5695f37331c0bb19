//! Why a redacted copy could not be made, and how the user is told.

use std::io;

use runpen_host::{Error, ErrorKind};

pub enum CopyError {
    /// An object in git's history holds a secret. Redacting it would change every id after it.
    SecretInGit {
        /// A description of the secret.
        what: String,
        /// The object's id, and its path if it has one.
        object: String,
    },
    /// git could not read or pack the history.
    Git(io::Error),
    Io(io::Error),
}

impl From<io::Error> for CopyError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<CopyError> for Error {
    fn from(error: CopyError) -> Self {
        let about_git = match error {
            CopyError::Io(error) => return error.into(),
            CopyError::Git(error) => {
                Self::new(ErrorKind::Io, "cannot export git's history").cause(error)
            }
            CopyError::SecretInGit { what, object } => Self::usage(format!(
                "git's object {object} holds {what}, which cannot be removed from a history; nothing was exported"
            )),
        };
        about_git.hint("add `--no-git`")
    }
}
