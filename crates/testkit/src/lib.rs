//! For tests only: a sealed home, the pinned real agents, and a terminal to drive them in.
//!
//! It knows runpen only as a program. Nothing here skips: a missing tool fails the test.

#![allow(clippy::unwrap_used, reason = "a failure here is the test's failure")]

mod engines;
mod origin;
mod screen;
mod world;

use std::time::{Duration, Instant};

pub use origin::{Connection, Origin};
pub use screen::Screen;
pub use world::{KEY, Outcome, Running, World, key_variable, tool};

/// Only so that a broken test ends. Nothing is judged by how long it takes.
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits until `is_ready`; fails with what `describe` says otherwise.
pub fn wait_until(mut is_ready: impl FnMut() -> bool, describe: impl Fn() -> String) {
    let started = Instant::now();
    while !is_ready() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting: {}", describe());
        std::thread::sleep(Duration::from_millis(10));
    }
}
