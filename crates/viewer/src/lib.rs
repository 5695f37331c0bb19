//! The page, served or as one file, and a run as OpenTelemetry spans.
//!
//! It reads timelines and writes nothing to the store. It redacts nothing: an export gives it a
//! redacted copy.

mod data;
mod offline;
mod otlp;
mod page;
mod server;

pub use data::View;
pub use offline::html;
pub use otlp::spans;
pub use server::{Server, Source};
