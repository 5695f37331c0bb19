//! What the user sets up once. `runpen setup` gives the user's shell to an agent that is run without
//! runpen, and can take that back. `runpen ssh-init` makes an ssh key for boxes.
//!
//! This crate starts no run and makes no box.

mod drafts;
mod install;
mod ledger;
mod session_memory;
mod settings_edit;
mod ssh_key;
mod standalone_shim;

pub use install::{has_working_shims, install, refresh_index, remove};
pub use ssh_key::{SshKey, SshKeyOrigin};
pub use standalone_shim::{agent_set_up_in, shim_policy};
