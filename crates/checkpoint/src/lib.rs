//! Checkpoints of a folder: taking them, comparing them, and making a private copy from one.
//!
//! It knows no agent, step or box. The folder may be changing, and hostile, while it is read.
//!
//! A [`Scanner`] walks the folder, asks its [`Rules`] what to cover, and stores each folder as a
//! [`Tree`]. A checkpoint is the hash of the topmost tree.

mod coverage;
mod diff;
pub mod git;
mod key_filter;
mod patch;
mod place;
mod private_copy;
mod renames;
mod restore;
mod rules;
mod scanner;
mod size_limit;
mod stat_cache;
mod store_folder;
mod tree;
mod unread;
mod walk;
mod watch;

pub use coverage::{Coverage, content_of_left_out, is_cache_among_dependencies};
pub use diff::{
    Change, diff, diff_all, diff_with_git, is_in_git_dir, is_same, left_out, removed_uncovered,
};
pub use git::plumbing::Plumbing;
pub use key_filter::{KeyFilter, StoredFile};
pub use patch::{Patch, follow_line, patch, rename_patch};
pub use place::{place, place_all};
pub use private_copy::{Lending, Overlay, PrivateCopy, TodaysFiles};
pub use renames::{Rename, find_renames};
pub use restore::restore;
pub use rules::{Patterns, Rules, check_pattern, compile_patterns};
pub use scanner::Scanner;
pub use stat_cache::{Fingerprint, cache_name, now_ns};
pub use store_folder::FolderStorer;
pub use tree::{Entry, Node, Reason, Tree};
pub use unread::Unread;
pub use walk::MAX_DEPTH;

#[cfg(test)]
mod tests;
