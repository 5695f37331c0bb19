//! Reads git repositories that are stored in checkpoints.

mod binary;
mod commits;
mod compare;
mod index;
mod pack_index;
pub(crate) mod plumbing;
mod refs;
mod reftable;

pub use self::commits::{Commit, branch_tips};
pub use self::compare::{Difference, changed_folders, compare};
pub use self::index::{
    IndexEntry, MAX_INDEX_LEN, all_index_paths, index_entries, index_meaning, staged_entries,
    write_index,
};
pub use self::pack_index::PackIndex;
pub use self::refs::packed_refs;
pub use self::reftable::{Reftable, TABLES_LIST};
