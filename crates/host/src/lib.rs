//! What every command needs on the user's machine: its folders and programs, errors, notices for
//! the user, and a scratch folder.
//!
//! It knows no agent and no box, and prints nothing.

mod error;
mod machine;
mod reporter;
mod scratch;
pub mod state_layout;
mod text;

pub use error::{Error, ErrorKind};
pub use machine::{Machine, current_folder};
pub use reporter::{Level, Notices, Reporter, Silent, with_progress};
pub use scratch::Scratch;
pub use text::{counted, first_few, quoted};
