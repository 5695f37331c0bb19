//! Translates a request from the agent's dialect into another provider's, and the answer back as it
//! arrives.
//!
//! Pure: it knows no agent and no connection. Each dialect is read into one model, in `request.rs`,
//! and written from that model. Invariants: what is left out is named in [`Translated::lost`], and
//! reasoning goes only to the provider that signed it.
//!
//! # Adding a dialect
//!
//! 1. Add it to the `dialect` crate first.
//! 2. Add a folder to `dialects/`, laid out like the others: `mod.rs` implements the trait in
//!    `adapter.rs`, `request.rs` reads and writes requests, and `stream.rs` does so for answers.
//! 3. Name the folder's adapter in `dialects/mod.rs`, and add the dialect to `ALL` in `tests.rs`.
//! 4. Three lists cover all dialects, and may need its words or limits: the stop reasons in
//!    `stream.rs`, the phrases in `error.rs`, and the longest name and id in `sanitise.rs`.

mod adapter;
mod dialects;
mod error;
mod json;
mod reasoning;
mod reply;
mod request;
mod sanitise;
mod schema;
mod stream;
mod translator;

pub use reply::{ReplyTranslator, translate_error};
pub use translator::{Translated, Translator};

#[cfg(test)]
mod tests;
