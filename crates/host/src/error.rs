//! The one error type that reaches the user: a kind, a message, a cause and hints.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// What sort of thing went wrong. Code branches on this, and never on a message's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The command line asks for something that makes no sense, or that runpen refuses to do.
    Usage,
    /// A settings file or an environment variable cannot be used.
    Settings,
    /// A run, step, program, key or folder that is needed does not exist.
    NotFound,
    /// The run is still going, so the command may work later.
    Busy,
    /// The box, or the program in it, could not be started.
    Sandbox,
    /// The store or a bundle cannot be read or written.
    Store,
    /// A port could not be opened, or a host did not answer as it should.
    Network,
    /// The agent ran, but failed or was not recorded as it should be.
    Agent,
    /// The user stopped the command with a signal.
    Interrupted,
    /// Any other failure of a file or a process.
    Io,
}

/// What went wrong, and what to do about it. It displays as `message: cause`.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    /// Empty if the cause says it all.
    message: String,
    cause: Option<Box<dyn std::error::Error + Send + Sync>>,
    hints: Vec<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), cause: None, hints: Vec::new() }
    }

    /// An error that has nothing to add to the message of its cause.
    pub fn from_cause(
        kind: ErrorKind,
        cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        Self::new(kind, "").cause(cause)
    }

    /// Shorthand for the commonest kind, [`ErrorKind::Usage`].
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// Shorthand for [`ErrorKind::NotFound`].
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// Sets the lower-level error. The message should not repeat it.
    pub fn cause(mut self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        self.cause = Some(cause.into());
        self
    }

    /// Adds a way out, if possible a command with the real values filled in.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub fn hints(&self) -> &[String] {
        &self.hints
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Some(cause) if self.message.is_empty() => write!(f, "{cause}"),
            Some(cause) => write!(f, "{}: {cause}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.cause.as_deref()?)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::from_cause(ErrorKind::Io, error)
    }
}

impl From<runpen_store::Error> for Error {
    fn from(error: runpen_store::Error) -> Self {
        let hint = match &error {
            runpen_store::Error::Format { .. } => "update runpen",
            runpen_store::Error::Io(error) if is_out_of_space(error) => {
                "free some space, as with `runpen gc`, or set `XDG_DATA_HOME` to a folder on another disk"
            }
            runpen_store::Error::Io(_) => "set `XDG_DATA_HOME` to a folder of yours",
        };
        Self::from_cause(ErrorKind::Store, error).hint(hint)
    }
}

fn is_out_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// The form in which an error passes from one runpen process to another.
#[derive(Serialize, Deserialize)]
struct SerializedError {
    kind: ErrorKind,
    message: String,
    hints: Vec<String>,
}

impl Serialize for Error {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        SerializedError { kind: self.kind, message: self.to_string(), hints: self.hints.clone() }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let SerializedError { kind, message, hints } = Deserialize::deserialize(deserializer)?;
        Ok(Self { kind, message, cause: None, hints })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_shows_its_cause_once() {
        let cause = || io::Error::other("no such device");
        assert_eq!(Error::usage("cannot mount").to_string(), "cannot mount");
        assert_eq!(Error::from(cause()).to_string(), "no such device");
        let error = Error::new(ErrorKind::Sandbox, "cannot mount").cause(cause());
        assert_eq!(error.to_string(), "cannot mount: no such device");
        assert_eq!(std::error::Error::source(&error).unwrap().to_string(), "no such device");
    }

    #[test]
    fn a_full_disk_and_a_forbidden_folder_get_different_hints() {
        let hint = |kind: io::ErrorKind| {
            Error::from(runpen_store::Error::Io(kind.into())).hints().join("\n")
        };
        assert!(hint(io::ErrorKind::StorageFull).starts_with("free some space"));
        assert!(hint(io::ErrorKind::PermissionDenied).starts_with("set `XDG_DATA_HOME`"));
    }
}
