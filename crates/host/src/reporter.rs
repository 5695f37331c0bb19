//! The one way by which a notice reaches the user.

use std::sync::mpsc;
use std::time::Duration;

use parking_lot::Mutex;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// How much a notice matters, and when it should be shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// How far a slow task has got. It is of no use once the task is over.
    Progress,
    /// Something that is good to know.
    Note,
    /// Something that the user should act on.
    Warning,
    /// A warning about what a run has done. It belongs after the run's summary.
    Finding,
}

/// Takes notices for the user. Callers report only while the agent does not have the terminal.
pub trait Reporter: Sync {
    fn report(&self, level: Level, message: &str);

    fn progress(&self, message: &str) {
        self.report(Level::Progress, message);
    }

    fn note(&self, message: &str) {
        self.report(Level::Note, message);
    }

    fn warn(&self, message: &str) {
        self.report(Level::Warning, message);
    }

    fn finding(&self, message: &str) {
        self.report(Level::Finding, message);
    }
}

/// Does `work`, and for as long as that takes, reports what `progress` says from time to time.
pub fn with_progress<T>(
    reporter: &dyn Reporter,
    progress: impl Fn() -> String + Send,
    work: impl FnOnce() -> T,
) -> T {
    let (working, until_done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while until_done.recv_timeout(PROGRESS_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout)
            {
                reporter.progress(&progress());
            }
        });
        // Dropping the sender ends the thread, also after a panic.
        let _working = working;
        work()
    })
}

/// Drops every notice.
pub struct Silent;

impl Reporter for Silent {
    fn report(&self, _: Level, _: &str) {}
}

/// Collects notices, for a JSON report or until the terminal is free.
#[derive(Default)]
pub struct Notices(Mutex<Vec<(Level, String)>>);

impl Reporter for Notices {
    fn report(&self, level: Level, message: &str) {
        self.0.lock().push((level, message.to_owned()));
    }
}

impl Notices {
    /// Removes the messages collected so far, and returns them oldest first.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut *self.0.lock()).into_iter().map(|(_, message)| message).collect()
    }

    /// Removes the notices collected so far, and reports each to `reporter`.
    pub fn pass_to(&self, reporter: &dyn Reporter) {
        let notices = std::mem::take(&mut *self.0.lock());
        for (level, message) in notices {
            reporter.report(level, &message);
        }
    }
}
