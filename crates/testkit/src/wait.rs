//! Waiting for a condition, in place of sleeping.

use std::time::{Duration, Instant};

/// Makes a broken test end. No test judges anything by how long it takes.
pub const TIMEOUT: Duration = Duration::from_secs(120);

/// Waits until `is_ready`. At the timeout, fails the test with the text that `describe` gives.
pub fn wait_until(mut is_ready: impl FnMut() -> bool, describe: impl Fn() -> String) {
    let started = Instant::now();
    while !is_ready() {
        assert!(started.elapsed() < TIMEOUT, "gave up waiting: {}", describe());
        std::thread::sleep(Duration::from_millis(10));
    }
}
