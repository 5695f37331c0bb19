//! A change to one ref, however the repository keeps its refs.

use std::path::PathBuf;

use crate::plan::Conflict;

/// What a ref points at. `None` if the ref does not exist.
pub(super) type RefValue = Option<Vec<u8>>;

pub(super) struct RefUpdate {
    /// Relative to the git folder.
    pub name: PathBuf,
    pub current: RefValue,
    pub target: RefValue,
    pub conflict: Conflict,
}
