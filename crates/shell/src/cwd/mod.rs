//! The directory rules: what the model is told when its agent forgets a `cd`, and only when that
//! matters.
//!
//! Most agents start each command afresh, and have a tool parameter such as `workdir` for the
//! directory. A `cd` is *lost* when its command ends.

mod context;
mod memory;
mod paths;
mod pending;
mod workdir;

pub use self::context::{CwdContext, CwdNote};
pub use self::memory::CwdMemory;
pub use self::pending::PendingCommand;
