//! Writing a run into the store.

mod event_log;
mod event_masking;
pub mod recorder;
pub mod recording;
mod steps;
