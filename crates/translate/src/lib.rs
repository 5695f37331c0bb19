//! Translates a request from the agent's dialect into another provider's, and the answer back as it
//! arrives. It also fits a request to a model that the agent did not write it for.
//!
//! Pure: it knows no agent and no connection. Each dialect is read into one model, in `request.rs`,
//! and written from that model. Invariants: what is left out is named in [`Outgoing::lost`], and
//! reasoning goes only to the provider that signed it.
//!
//! # Adding a dialect
//!
//! 1. Add it to the `dialect` crate first.
//! 2. Add a folder to `dialects/`, laid out like the others: `mod.rs` implements the trait in
//!    `adapter.rs`, `request.rs` reads and writes requests, and `stream.rs` does so for answers.
//! 3. Name the folder's adapter in `dialects/mod.rs`, and add the dialect to `ALL` in `tests.rs`.
//! 4. Some files cover all dialects, and may need its words or limits: the stop reasons in
//!    `stream.rs`, the phrases in `error.rs`, the longest name and id in `sanitise.rs`, and the
//!    settings in `effort.rs`, `fit.rs` and `adjustment.rs`.
//!
//! A provider with rules of its own needs only a row in `quirks/providers.rs`.

mod adapter;
mod adjustment;
mod dialects;
mod effort;
mod error;
mod fit;
mod json;
mod outgoing;
mod quirks;
mod reasoning;
mod refusals;
mod reply;
mod request;
mod sanitise;
mod schema;
mod stream;
mod translator;

pub use adjustment::REFUSED_REASONING;
pub use error::{ErrorClass, ProviderError};
pub use fit::{allow_dropping_thinking, fit_to_new_model};
pub use outgoing::Outgoing;
pub use quirks::ProviderQuirks;
pub use refusals::{Refusals, Retries, SettingsBy};
pub use reply::{ReplyTranslator, translate_error};
pub use translator::{AgentsCall, Translated, Translator};

#[cfg(test)]
mod tests;
