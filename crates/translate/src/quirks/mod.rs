//! What providers and models want that their dialect does not say.
//!
//! A provider or a model that is not listed gets the dialect's plain form. If it refuses that,
//! `refusals.rs` learns from its error.

mod models;
mod providers;

pub use models::{ModelQuirks, Thinking};
pub use providers::{EffortField, ProviderQuirks};
