//! Lets a project's first run set up its agent's database alone. Of two agents that make the
//! database at once, one dies.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use runpen_host::Reporter;

/// The longest that other runs are held back. An agent that sits idle at its screen never shows that
/// it is up.
const MAX_HOLD: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Waits for any run that is making `folder`'s contents. If there are still none, holds other runs
/// back until `is_up`.
pub fn wait_for_turn(
    folder: &Path,
    reporter: &dyn Reporter,
    is_up: impl Fn() -> bool + Send + 'static,
) -> io::Result<()> {
    let lock_file = File::create(folder.with_added_extension("starting"))?;
    if lock_file.try_lock().is_err() {
        reporter.note("waiting for another run's first start in this project");
        lock_file.lock()?;
    }
    if fs_err::read_dir(folder)?.next().is_none() {
        let started = Instant::now();
        std::thread::Builder::new().spawn(move || {
            while !is_up() && started.elapsed() < MAX_HOLD {
                std::thread::sleep(POLL_INTERVAL);
            }
            drop(lock_file);
        })?;
    }
    Ok(())
}
