use std::fmt;

/// What went wrong, and what to do about it.
#[derive(Debug)]
pub struct Error {
    pub message: String,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}

impl From<runpen_store::Error> for Error {
    fn from(error: runpen_store::Error) -> Self {
        let hint = match error {
            runpen_store::Error::Format { .. } => "update runpen",
            runpen_store::Error::Io(_) => "set `XDG_DATA_HOME` to a folder of yours",
        };
        Self::new(error).hint(hint)
    }
}

impl From<runpen_sandbox::Error> for Error {
    fn from(error: runpen_sandbox::Error) -> Self {
        Self { hint: error.hint(), message: error.to_string() }
    }
}
