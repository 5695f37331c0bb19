//! Takes a run's changes back or a fork's home, and takes that back.
//!
//! Invariants: what a path holds is in the store before it is replaced or removed. No link is
//! followed. Git's objects are only ever added. It knows no agent, box or network.

mod apply;
mod git;
mod journal;
mod plan;
mod present;

pub use apply::plan_apply;
pub use journal::{Entry, Journal, Outcome, Undos, revise_journals};
pub use plan::{Plan, Scope, plan};
pub use present::Present;
