//! Which recorded answer a request gets, and whether a replay came out the same.
//!
//! It reads two timelines, and starts no agent and opens no connection.

mod difference;
mod handles;
mod matching;
mod normalise;
mod rpc;
mod verdict;

pub use difference::{Difference, Kind};
pub use handles::Handles;
pub use matching::Matcher;
pub use normalise::Normalisers;
pub use rpc::{RecordedServer, Reply};
pub use verdict::{Judgement, Verdict, judge};
