//! The host's side of the agent's standard input, output and error.
//!
//! The box never holds the user's terminal: it gets a pty, which is relayed. This crate knows no
//! box and no store, and reports what passes through a callback. Start reading at [`inherit`].

mod escapes;
mod input;
mod pty;
mod redirects;
mod relay;
mod restorer;
mod screen_modes;
#[cfg_attr(all(target_os = "linux", not(feature = "portable")), path = "stdin/peeking.rs")]
#[cfg_attr(any(not(target_os = "linux"), feature = "portable"), path = "stdin/plain.rs")]
mod stdin;
mod stdio;
mod worker;

pub use escapes::keystrokes_in;
pub use input::{Input, OnInput};
pub use pty::{Keyboard, Pty, Tap};
pub use redirects::output_files;
pub use restorer::{RESTORER_ROLE, run_restorer};
pub use stdin::Feeder;
pub use stdio::{Detached, GuestStdio, Relays, StdinKind, detached, inherit, stdin_kind};
