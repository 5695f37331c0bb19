//! Writing a run into the store.

mod event_log;
mod event_masking;
mod local_facts;
pub mod recorder;
pub mod recording;
mod steps;
mod unseen_shell;
pub mod write_journal;
