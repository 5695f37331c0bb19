//! Turns the user's flags and settings files, once, into the checked options of a run.
//!
//! It starts no run and prints nothing.

mod backend;
mod flags;
mod folders;
mod fork_access;
mod live_options;
mod logins;
mod ports;
pub mod program;
mod quota;
pub mod settings;
pub mod variables;

pub use backend::choose_backend;
pub use flags::{AgentChoice, BoxKind, RunFlags};
pub use folders::find_project;
pub use fork_access::{AccessFlags, fork_access, loose_access};
pub use live_options::{LiveConfig, resolve_live};
pub use quota::Quota;
