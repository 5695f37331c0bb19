//! Whole runs, once they are recorded: exports, imports, and the upkeep of the store.
//!
//! It starts no agent and reads no settings. It reaches the network only to send spans to a
//! collector that the user names. A run is never edited: a changed copy takes its place.

mod copier;
mod errors;
mod export;
mod gc;
mod import;
mod limits;
mod missing_paths;
mod scrub;
mod streams;
mod verify;

pub use export::{
    ExportContext, ExportFormat, ExportReport, ExportTarget, GitHistory, TaskOptions, export,
};
pub use gc::{
    Collected, GcOptions, GcReport, QuotaKeeper, Retention, count_toward_quota, gc, gc_runs,
};
pub use import::{ImportReport, import, import_into_project, trust_import};
pub use scrub::{ScrubReport, SkippedRun, scrub};
pub use verify::{Damage, VerifyReport, verify};
