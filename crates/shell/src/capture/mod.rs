//! Captures the state of the user's shell from their rc files, and caches it.
//!
//! `load` is the way in: it takes a state from `cache`, or has `refresh` make a new one. For that,
//! `process` runs the shell and `dump` parses what it printed. `definitions` and `environment` turn
//! the dump into a state, and `watch` notes the files that the state depends on.

mod author;
mod cache;
mod definitions;
mod dump;
mod environment;
mod load;
mod mentions;
mod process;
mod refresh;
mod source;
mod sourced;
mod watch;

pub use self::cache::Captured;
pub use self::source::RcSource;
pub use self::sourced::{SourceFinder, Sourced};
