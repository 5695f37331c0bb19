//! Whole runs, once they are recorded: redacted copies, imports, and the upkeep of the store.
//!
//! It starts no agent and reaches no network. A run is never edited: a changed copy takes its place.

mod export;
mod gc;
mod import;
mod scrub;
mod transcribe;
mod verify;

pub use export::{Export, ExportError, Files, export};
pub use gc::{Collected, Retention, collect, keep_to_quota};
pub use import::import;
pub use scrub::{Scrubbed, scrub, scrub_state};
pub use verify::{Damage, Verified, verify};

/// As opposed to a failure of the system, which may pass.
fn is_damage(error: &std::io::Error) -> bool {
    matches!(error.kind(), std::io::ErrorKind::InvalidData | std::io::ErrorKind::NotFound)
}
