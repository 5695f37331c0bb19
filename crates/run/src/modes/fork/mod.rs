//! A fork: the recorded agent, started afresh on a private copy of a later checkpoint, with the
//! recorded history put into its requests.
//!
//! Invariant: a fork writes to nothing but its scratch folder and the store, and has only the keys
//! and the network that the user would give a run today.

pub mod options;
pub mod provider;
pub mod run;
pub mod start;
pub mod target;
pub mod variant;
