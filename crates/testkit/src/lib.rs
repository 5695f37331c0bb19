//! For tests only: a sealed home, the pinned real agents, and a terminal to drive them in.
//!
//! It knows runpen only as a program. Nothing here skips: a missing tool fails the test.

#![allow(clippy::unwrap_used, reason = "a failure here is the test's failure")]

mod http_server;
mod ordinary_user;
mod process;
mod registry;
mod screen;
mod stored_text;
mod tools;
mod transcript;
mod wait;
mod world;

pub use http_server::{Connection, Origin};
pub use process::{Outcome, Running};
pub use registry::Registry;
pub use screen::Screen;
pub use tools::tool;
pub use transcript::Transcript;
pub use wait::wait_until;
pub use world::{KEY, World, key_variable};
