//! Reads git repositories that are stored in checkpoints.

mod compare;
mod index;
pub(crate) mod plumbing;
mod refs;

pub use self::compare::{Difference, changed_folders, compare};
pub use self::index::{IndexEntry, MAX_INDEX_LEN, all_index_paths, index_entries, index_meaning};
pub use self::refs::packed_refs;
