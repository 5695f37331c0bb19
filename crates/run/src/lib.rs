//! The life of a run. Each of the `modes` describes one as a `RunSpec`, and the `pipeline` executes it.
//!
//! This crate reads no arguments and none of runpen's settings, and prints nothing.

mod auth;
mod context;
mod home;
mod host_setup;
mod launch;
mod modes;
mod mounts;
mod network;
mod pipeline;
mod record;
mod replay;
mod session;
mod traffic;
mod trusted;
mod workspace;

pub use auth::provider_keys::{add_helpers_keys, current_provider_keys, keys_of_every_agent};
pub use auth::secret_plan::SecretReport;
pub use host_setup::inventory::Inventory;
pub use launch::options::{
    Access, Continuation, HostOptions, LiveOptions, ModelChoice, Net, Output, SpendingRules,
};
pub use launch::profiles::find_profile;
pub use launch::restart::{ChooseFallback, agent_programs};
pub use modes::attach::{AttachOptions, attach, attach_replay};
pub use modes::check::{CheckOptions, CheckResult, check_checkpoint, ensure_checkable};
pub use modes::dry_run::{Preview, preview};
pub use modes::fork::options::{ForkOptions, ForkOutput};
pub use modes::fork::run::{check_at_start, check_fork, fork};
pub use modes::fork::variant::note_old_instructions;
pub use modes::live::run_live;
pub use modes::replay::{ReplayOptions, replay};
pub use network::host_network::{check_network, host_network};
pub use network::port::Port;
pub use network::secret_rule::SecretRule;
pub use network::variables::is_reserved_variable;
pub use pipeline::run::{Capped, Finished};
pub use record::recorder::MakeRoom;
pub use replay::verdict::Replayed;
pub use runpen_sandbox::ResourceLimits;
pub use session::control_socket::allow_in_live_box;
pub use session::obstacles::advice::Advice;
pub use trusted::protection::trusted_places;
pub use workspace::copy_cache::clear_copy_cache;
