//! A stored run as steps, commands and changes.
//!
//! It derives everything from the record, each time, and writes nothing. It knows no box and no
//! network, and nothing of how a run is shown.

mod attribution;
pub mod bisect;
mod causes;
mod changes;
mod command;
mod commits;
mod concurrency;
mod coverage;
mod diff;
mod edit;
mod exchange;
mod line_origin;
mod mcp;
mod observed_writes;
mod pairing;
pub mod runs;
mod session;
mod shell_calls;
mod timeline;
mod tool_input;
mod tool_results;
mod unread_answers;
mod unseen_commands;

pub use attribution::{Attribution, Author, attribute};
pub use command::Command;
pub use commits::BranchMove;
pub use diff::{Diff, FileDiff};
pub use edit::{Cause, ChangeKind, Edit, FileChange};
pub use exchange::{CallPosition, Exchange};
pub use line_origin::{LineOrigin, attribute_line};
pub use mcp::{McpServer, RpcCall, RpcMessage};
pub use observed_writes::UncoveredEdit;
pub use session::{continued_run, runs_of_session};
pub use timeline::Timeline;
pub use tool_input::{CallLabel, strings_in};

#[cfg(test)]
mod tests;
