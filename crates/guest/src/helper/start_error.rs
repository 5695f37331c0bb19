//! Why the helper did not start the agent.

use std::io;

use crate::protocol::FromHelper;

#[derive(Debug)]
pub enum StartError {
    /// A port could not be bound. The text names its address.
    CannotListen(String),
    Other(io::Error),
}

impl From<io::Error> for StartError {
    fn from(error: io::Error) -> Self {
        Self::Other(error)
    }
}

impl From<StartError> for FromHelper {
    fn from(error: StartError) -> Self {
        match error {
            StartError::CannotListen(message) => Self::CannotListen(message),
            StartError::Other(error) => Self::Failed(error.to_string()),
        }
    }
}
