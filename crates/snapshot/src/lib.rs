//! Checkpoints of a folder: taking them, comparing them, and making a private copy from one.
//!
//! It knows no agent, step or box. The folder may be changing, and hostile, while it is read.

mod copy;
mod diff;
pub mod git;
mod patch;
mod place;
mod plumbing;
mod restore;
mod rules;
mod scanner;
mod seen;
mod tree;
mod walk;
mod watch;
mod whole;

pub use copy::{Overlay, PrivateCopy};
pub use diff::{Change, diff, diff_with_git, is_in_git, is_same, left_out, removed_uncovered};
pub use patch::{Patch, patch};
pub use place::{place, place_all};
pub use plumbing::Plumbing;
pub use restore::restore;
pub use rules::{Patterns, Rules, check_pattern};
pub use scanner::{Filter, Scanner};
pub use tree::{Entry, Node, Reason, Tree};
pub use walk::{MAX_DEPTH, MAX_FILTERED_LEN};
pub use whole::Whole;

#[cfg(test)]
mod tests;
