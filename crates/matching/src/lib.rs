//! Matches what an agent does now against a recording: which recorded answer a request gets,
//! whether a replay came out the same, and where a fork's requests get the recorded history.
//!
//! It only reads timelines and requests. It starts no agent and opens no connection: the `run`
//! crate carries out replays and forks.

mod difference;
mod handles;
mod matcher;
mod mcp;
mod normalise;
mod splice;
mod stream_order;
mod tool_output;
mod verdict;

pub use difference::{Difference, DifferenceKind, first_in_json};
pub use handles::Handles;
pub use matcher::Matcher;
pub use mcp::{RecordedReply, RecordedServer};
pub use normalise::{IgnorePattern, Normalisers, OutputRules};
pub use splice::{
    Belonging, Outlines, Splicer, add_answer, add_prompt, continued_answer, is_kept_by_provider,
    outlines_for, replace_file_text, restore_kept_history, system_messages_to_notes,
};
pub use verdict::{Judgement, Verdict, judge};
