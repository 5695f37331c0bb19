//! The wire formats of model providers, read into and written from one conversation model.
//!
//! Pure: it knows no agent, no connection and no store. Reading never fails: what does not parse
//! yields less, and the caller keeps the bytes.
//!
//! # Adding a dialect
//!
//! 1. Add a file to `dialects/` that implements the trait in `wire_format.rs`.
//! 2. In `dialects/mod.rs`, add a variant to [`Dialect`], and the path and the shape by which its
//!    requests are recognised.
//! 3. Four files search the JSON of all dialects at once, by the names of fields. Add any new
//!    names to `error.rs`, `reasoning.rs`, `streamed_texts.rs` and `tool_arguments.rs`.
//! 4. Add the variant to `ALL` in `tests.rs`, and go on in the `translate` crate.

pub mod bedrock_path;
mod conversation;
mod dialects;
pub mod encoding;
mod error;
pub mod event_stream;
mod json;
mod reading;
mod reasoning;
mod sse;
mod streamed_texts;
mod tool_arguments;
mod unknown_dialect;
mod wire_format;

pub use conversation::{Answer, Conversation, Message, Role, ToolCall, ToolResult, Usage};
pub use dialects::Dialect;
pub use error::{error_body, error_message};
pub use reading::{BodyForm, Reading, Stop};
pub use sse::SseDecoder;
pub use streamed_texts::change_streamed_texts;
pub use tool_arguments::{change_arguments, parse_arguments};
pub use unknown_dialect::looks_like_model_call;

#[cfg(test)]
mod provider_tests;
#[cfg(test)]
mod tests;
