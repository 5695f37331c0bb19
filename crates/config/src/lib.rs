//! Turns the user's flags and settings files, once, into the checked options of a run.
//!
//! It starts no run and prints nothing.

mod backend;
mod branches;
mod caps;
mod devices;
mod duration;
mod flags;
mod folders;
mod fork_access;
mod known_keys;
mod limits;
mod live_options;
mod logins;
mod ports;
mod prices;
pub mod program;
mod quota;
mod resume;
mod saved_flags;
pub mod settings;
mod size;
mod todays_files;
pub mod variables;

pub use backend::{choose_backend, fallback_backend};
pub use caps::{CapFlags, parse_dollars};
pub use duration::parse_duration;
pub use flags::{AgentChoice, BoxKind, RunFlags};
pub use folders::find_project;
pub use fork_access::{AccessFlags, fork_access, loose_access, replay_ignored, replay_resources};
pub use known_keys::{keys_in_project, keys_of_run};
pub use limits::Bounds;
pub use live_options::{LiveConfig, refuse_limits_when_attached, resolve_live};
pub use prices::{CurrentPrices, loose_spending_rules, spending_rules};
pub use quota::Quota;
pub use resume::{ResumeOptions, resolve_resume};
pub use saved_flags::{is_verbose_by_setting, save_flags};
pub use todays_files::todays_files;
