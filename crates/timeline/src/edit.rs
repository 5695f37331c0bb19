//! The types that describe a change to a file, and its cause.

use std::path::PathBuf;

use runpen_checkpoint::Change;
use serde::Serialize;

use crate::exchange::CallPosition;

/// One path's change from one checkpoint to the next.
#[derive(Clone, Debug)]
pub struct Edit {
    /// The index of the checkpoint before the change.
    pub checkpoint: usize,
    pub step: u32,
    /// The index of the path's root among the launch's covered roots.
    pub root: usize,
    /// Its path is relative to the root.
    pub change: Change,
    pub is_in_git_dir: bool,
    pub cause: Cause,
    /// Whether the write journal vouches for the cause. If not, it is inferred from what was running.
    pub is_observed: bool,
}

/// Who made an edit. Commands are given by their index in the timeline.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// One of these commands and tool calls. With more than one in all, the cause is uncertain.
    Run { commands: Vec<usize>, calls: Vec<CallPosition> },
    /// The agent or one of its servers, by itself. If that is only inferred, it may be somebody else.
    Program,
    /// Somebody else, unless it was one of these commands, which were running in the background.
    Outside(Vec<usize>),
}

impl Cause {
    pub fn is_outside(&self) -> bool {
        matches!(self, Self::Outside(_))
    }
}

/// The net effect of one step on one file or link.
#[derive(Clone, Debug, PartialEq)]
pub struct FileChange {
    pub step: u32,
    /// Relative to the project, or absolute in an added folder.
    pub path: PathBuf,
    pub kind: ChangeKind,
    /// None of the run's commands or tool calls accounts for the change.
    pub is_outside: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

impl ChangeKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
        }
    }

    /// `None` for a folder.
    pub fn of(change: &Change) -> Option<Self> {
        match change.files() {
            (false, true) => Some(Self::Added),
            (true, true) => Some(Self::Modified),
            (true, false) => Some(Self::Deleted),
            (false, false) => None,
        }
    }
}
