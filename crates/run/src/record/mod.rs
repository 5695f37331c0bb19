//! Writing a run into the store.

mod event_log;
pub mod recorder;
pub mod recording;
mod steps;
