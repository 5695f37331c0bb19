//! The logic of `runpen bisect`: which checkpoints are worth trying, which to try next, and what led
//! from the last good one to the first bad one. The caller runs the check.

mod candidates;
mod search;

pub use candidates::{Candidate, Candidates, Suspects};
pub use search::{Search, Trial, Verdict};
