//! Lets a project's first run set up its agent's database alone. Of two that make it at once, one
//! dies.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use runpen_host::Reporter;

/// An agent that sits idle at its screen never shows that it is up.
const LONGEST_HOLD: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// Waits for any run that is making `folder`'s contents. If there are still none, holds other runs
/// back until `is_up`.
pub fn take_turn(
    folder: &Path,
    reporter: &dyn Reporter,
    is_up: impl Fn() -> bool + Send + 'static,
) -> io::Result<()> {
    let turn = File::create(folder.with_added_extension("starting"))?;
    if turn.try_lock().is_err() {
        reporter.note("waiting for another run's first start in this project");
        turn.lock()?;
    }
    if fs_err::read_dir(folder)?.next().is_none() {
        let started = Instant::now();
        std::thread::Builder::new().spawn(move || {
            while !is_up() && started.elapsed() < LONGEST_HOLD {
                std::thread::sleep(LOOK_EVERY);
            }
            drop(turn);
        })?;
    }
    Ok(())
}
