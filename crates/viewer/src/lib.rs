//! The page that shows runs in a browser: served on loopback, or as one file with a run inside.
//!
//! `api` has all that the page can ask for, and `answers` works it out. The page itself is in `page`,
//! beside `src`. It changes no run, and redacts nothing: an export gives it a redacted copy.

mod address;
mod answers;
mod api;
mod browser;
mod bundle;
mod offline;
mod page;
mod routes;
mod run_cache;
mod run_view;
mod server;
mod text;
mod viewer;
mod watcher;

pub use offline::OfflinePage;
pub use viewer::{Viewer, ViewerOptions};
