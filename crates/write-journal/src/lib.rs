//! The write journal: sees each call by which a box would change a file, before it happens.
//!
//! The [`watcher`] receives the calls that the box's filter has stopped, and makes a [`Write`] of
//! each that concerns a writable root. The [`Journal`] then notes whose write it is, saves a file that
//! no checkpoint holds, and gives a file that is hard-linked from outside a copy of its own.
//!
//! It guards against accidents. A program that changes a path while its call is stopped can mislead
//! it, but never gets it to touch anything outside the roots. It knows no agent.

mod ancestry;
mod hard_links;
mod journal;
mod saved_list;
mod saver;
mod seal_queue;
#[cfg_attr(target_os = "linux", path = "watcher/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "watcher/unsupported.rs")]
pub mod watcher;
mod write;

pub use ancestry::command_lines_above;
pub use journal::{Journal, Seal, StillWriting};
pub use saved_list::{Original, SavedChange, SavedList, Stamp};
pub use saver::SAVE_BUDGET;
pub use seal_queue::SealingDue;
pub use write::{Effect, Location, Write, Writer};

#[cfg(test)]
mod tests;
