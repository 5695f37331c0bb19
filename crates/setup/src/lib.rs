//! `runpen setup`: gives an agent that is run without runpen the user's shell, and takes that back.
//!
//! It starts no run and makes no box.

mod drafts;
mod install;
mod ledger;
mod settings_edit;
mod standalone_shim;

pub use install::{install, is_working, refresh_index, remove};
pub use standalone_shim::{agent_set_up_in, shim_policy};
