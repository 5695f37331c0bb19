//! Follows one file or ref through a run, to tell what it goes back to and whether that is safe.

use runpen_checkpoint::{Change, Node, is_same};

use crate::plan::Conflict;
use crate::unreadable::{UNREADABLE, is_locked};

/// The states that the run's own changes took one file or ref through.
pub(crate) struct StateLog<T> {
    /// The state before the run's first change. `None` if the run made no change.
    pub original: Option<T>,
    /// The states before and after each of the run's changes.
    known: Vec<T>,
    /// Somebody else made a change between two of the run's.
    has_interleaved_change: bool,
}

impl<T> Default for StateLog<T> {
    fn default() -> Self {
        Self { original: None, known: Vec::new(), has_interleaved_change: false }
    }
}

impl<T: PartialEq + Clone> StateLog<T> {
    /// Notes the run's next change.
    pub fn push(&mut self, before: T, after: T) {
        if self.original.is_none() {
            self.original = Some(before.clone());
        } else if !self.known.contains(&before) {
            self.has_interleaved_change = true;
        }
        self.known.extend([before, after]);
    }

    /// Whether going back from `current` would lose somebody else's change.
    pub fn conflict(&self, current: &T) -> Conflict {
        if self.has_interleaved_change || !self.known.contains(current) {
            Conflict::Yes
        } else {
            Conflict::No
        }
    }
}

impl StateLog<NodeState> {
    pub fn push_change(&mut self, change: &Change) {
        self.push(NodeState(change.before.clone()), NodeState(change.after.clone()));
    }
}

/// What is at a path. Two states are equal if they differ only in their times. What a
/// checkpoint could not read is taken for any file or folder whose mode forbids that.
#[derive(Clone)]
pub(crate) struct NodeState(pub Option<Node>);

impl PartialEq for NodeState {
    fn eq(&self, other: &Self) -> bool {
        let matches = |a: &Self, b: &Self| a.0 == UNREADABLE && is_locked(&b.0);
        is_same(&self.0, &other.0) || matches(self, other) || matches(other, self)
    }
}
