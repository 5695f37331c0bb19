//! What takes an agent's place in a run that has no known agent.

mod attached;
mod program;
mod user_shell;

pub use self::program::as_seen_in;
use crate::agent::Agent;

/// Any program, taken for an agent.
pub static EXEC: &dyn Agent = &program::Program::Any;
/// The user, at their own shell.
pub static SHELL: &dyn Agent = &user_shell::UserShell;
/// Whatever connects to a proxy that is held open.
pub static ATTACHED: &dyn Agent = &attached::Attached;
