//! What a record can lack. These types are the stored format: add to them, never rename.

use serde::{Deserialize, Serialize};

/// What sort of thing a record lacks. The names are stored, and `--json` prints them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GapKind {
    /// A model's answer was too long to keep whole.
    Answer,
    /// The box was killed from outside.
    Box,
    /// A client refused the run's certificate.
    Certificate,
    /// A checkpoint failed.
    Checkpoint,
    /// A stored answer cannot be read.
    Damaged,
    /// A fork could not give its agent the recorded history.
    Fork,
    /// Another tool recorded the run, and kept less than runpen does.
    Imported,
    /// runpen was killed before the run's end.
    Interrupted,
    /// An MCP server's messages are missing.
    Mcp,
    /// A pod's own network was not shown to be closed, so traffic may have gone past the proxy.
    Network,
    /// No model call was seen.
    NoExchange,
    /// No model call succeeded.
    OnlyErrors,
    /// A command's output is missing or cut.
    Output,
    /// Checkpoints were skipped, since the run had filled the quota. The last one was taken.
    Quota,
    /// `scrub` changed files in the checkpoints.
    Scrubbed,
    /// `scrub` also removed objects from git's history in the checkpoints.
    ScrubbedGit,
    /// An agent that nobody watched was stopped, since nothing happened.
    Stalled,
    /// The user switched a part of the record off.
    SwitchedOff,
    /// A request looked like a call to a model, but was in no known dialect.
    UnknownDialect,
    /// A model's answer is stored, but nothing could be read from it.
    UnreadAnswer,
    /// Commands ran that no shim saw.
    UnseenCommands,
    /// A model was reached over a WebSocket.
    Websocket,
    /// A kind that a later runpen stored.
    #[serde(untagged)]
    Unknown(String),
}

/// Something that a record lacks, and how to have it recorded next time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub kind: GapKind,
    pub message: String,
    pub hint: Option<String>,
}

impl Gap {
    pub fn new(kind: GapKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}
