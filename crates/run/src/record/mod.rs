//! Writing a run into the store.

mod event_log;
mod event_masking;
pub mod first_checkpoint;
mod local_facts;
pub mod recorder;
pub mod recording;
mod stat_caches;
mod steps;
mod unseen_shell;
mod unsettled_input;
pub mod write_journal;
