//! Checkpoints of a folder: taking them, comparing them, and making a private copy from one.
//!
//! It knows no agent, step or box. The folder may be changing, and hostile, while it is read.

mod copy;
mod diff;
pub mod git;
mod restore;
mod rules;
mod tree;
mod walk;
mod whole;

pub use copy::{Overlay, PrivateCopy};
pub use diff::{Change, diff, left_out};
pub use restore::restore;
pub use rules::{Patterns, Rules, check_pattern};
pub use tree::{Entry, Node, Reason, Tree};
pub use walk::{Filter, Scanner};
pub use whole::Whole;

#[cfg(test)]
mod tests;
