//! The page that shows runs in a browser: served on loopback, or as one file with a run inside.
//!
//! It reads timelines and writes nothing to the store. It redacts nothing: an export gives it a
//! redacted copy.

mod browser;
mod offline;
mod page;
mod routes;
mod run_cache;
mod run_view;
mod server;
mod viewer;

pub use offline::OfflinePage;
pub use routes::ForkReporting;
pub use viewer::{Viewer, ViewerOptions};
