//! What a record says of its write journal. These types are the stored format: add to them, never rename.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WriteJournal {
    /// Each change that the box makes to a covered file is named in an event before its checkpoint.
    On,
    /// The run has no journal, for this reason.
    Off(String),
    /// The box may have made changes that the journal has not seen, for this reason.
    MissedWrites(String),
    /// The list of saved files could not be written whole.
    SavedListCut,
}

/// What a file or folder holds that no checkpoint covers, which decides what the journal does for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Uncovered {
    /// Dependencies or large files. Each is saved before the box changes it.
    Saved,
    /// Build output, or what the user has excluded. It is only named.
    Output,
    /// It is only named, and a change to it is no change to the project.
    Cache,
}
