//! What only a replay needs: keeping the agent in step with its recording, and the verdict.

pub mod changed_instructions;
pub mod driver;
pub mod explain;
pub mod frozen;
pub mod kept_verdict;
pub mod pacer;
pub mod recorded_edits;
pub mod replayed_command;
mod typist;
pub mod verdict;
