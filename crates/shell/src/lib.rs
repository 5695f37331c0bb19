//! The user's shell for an agent: its captured state, the alias index, guards and directory rules.
//!
//! It knows no agent, box or store. It decides, and the shim acts.
//!
//! An [`RcSource`] captures the [`State`] of the user's shell. With the settings, that makes a
//! [`ShellSnapshot`], which gives each command a [`CommandPlan`].
//!
//! Invariant: a command that names nothing of the user's and changes no directory is given no shell
//! code at all.

mod capture;
mod cwd;
mod definition;
mod family;
mod guards;
pub mod index;
mod injection;
mod interactive_rc;
mod plan;
mod prelude;
mod reach;
mod settings;
mod snapshot;
mod state;
mod syntax;
mod text;
mod variables;
mod zsh_bridge;

pub use capture::{Captured, RcSource, SourceFinder, Sourced};
pub use cwd::{CwdContext, CwdMemory, CwdNote};
pub use family::Family;
pub use guards::{Guard, read_guards};
pub use injection::{Call, InjectionPoint};
pub use plan::CommandPlan;
pub use settings::{CdMode, Settings, Shadow};
pub use snapshot::ShellSnapshot;
pub use state::{LeftOut, State};
pub use syntax::{SimpleCommand, scan};
pub use variables::{is_locale, is_passed_variable};
