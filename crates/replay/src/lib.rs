//! Which recorded answer a request gets, whether a replay came out the same, and how a fork's
//! requests get their history.
//!
//! It reads two timelines, and starts no agent and opens no connection.

mod difference;
mod handles;
mod matching;
mod normalise;
mod rpc;
mod splice;
mod verdict;

pub use difference::{Difference, Kind};
pub use handles::Handles;
pub use matching::Matcher;
pub use normalise::Normalisers;
pub use rpc::{RecordedServer, Reply};
pub use splice::{Splicer, add_prompt, system_messages_to_notes};
pub use verdict::{Judgement, Verdict, judge};
