//! Writing a run into the store.

pub mod event_log;
pub mod recorder;
pub mod recording;
