//! Finds a text in many runs.
//!
//! A run is read once. Its plain text is then kept in blocks, and one index says which blocks may hold
//! what is looked for. It knows nothing of projects or terminals.
//!
//! Invariant: the cache only saves time. With it deleted or damaged, a search finds the same.

mod block;
mod cache;
mod extract;
mod filter;
mod index;
mod query;
mod search;

pub use block::{Hit, Kind};
pub use cache::{clear_cache, forget_removed_runs};
pub use query::Query;
pub use search::{RunHits, search};

#[cfg(test)]
mod tests;
