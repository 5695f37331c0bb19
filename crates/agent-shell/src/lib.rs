//! Gives an agent the user's shell: picks the rc, keeps its snapshot fresh, and lays out the shims.
//!
//! A run and `runpen setup` both build on this crate, which records nothing.

mod command_rules;
mod lasting_binary;
mod live_shell;
mod rc_source;
mod real_shells;
mod shims;

pub use command_rules::CommandRules;
pub use lasting_binary::keep_binary_for;
pub use live_shell::{LiveShell, ShellLocation};
pub use rc_source::{boxed_rc_source, rc_source};
pub use real_shells::{login_shell, real_shells};
pub use shims::Shims;
