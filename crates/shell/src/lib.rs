//! The user's shell for an agent: its captured state, the alias index, guards and directory rules.
//!
//! It knows no agent, box or store. It decides, and the shim acts.
//!
//! Invariant: a command that names nothing of the user's and changes no directory is given no shell
//! code at all.

mod bridge;
mod cache;
mod capture;
mod directory;
mod dump;
mod guards;
pub mod index;
mod kit;
mod mentions;
mod prelude;
mod reach;
mod settings;
mod state;
mod syntax;
mod text;
mod typing;
mod watch;

pub use cache::{Captured, Source};
pub use directory::{Ground, Memory, Remark};
pub use guards::{Guard, read_guards};
pub use kit::{Call, Kit, Opening, Outlook};
pub use settings::{CdMode, Settings, Shadow};
pub use state::{Family, LeftOut, State, is_locale};
