//! Shows the warnings about what a run has done. Those that nobody can see wait for the next command.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use runpen_audit::UnshownWarnings;
use runpen_host::{Level, Machine, Notices, Reporter};

use crate::output::{self, Stderr};

/// Like [`Stderr`], but it holds a run's findings back until it is dropped: after the summary, an
/// error or a panic. Meanwhile they are on disk.
pub struct RunReporter {
    findings: Notices,
    unshown: UnshownWarnings,
}

impl RunReporter {
    pub fn new(machine: &Machine, project: &Path) -> Self {
        Self { findings: Notices::default(), unshown: UnshownWarnings::new(machine, Some(project)) }
    }
}

impl Reporter for RunReporter {
    fn report(&self, level: Level, message: &str) {
        match level {
            Level::Finding => {
                self.unshown.add(message);
                self.findings.finding(message);
            }
            Level::Progress | Level::Note | Level::Warning => Stderr.report(level, message),
        }
    }
}

impl Drop for RunReporter {
    fn drop(&mut self) {
        let findings = self.findings.take();
        if !findings.is_empty() && show(&findings) {
            self.unshown.mark_shown();
        }
    }
}

/// Shows what earlier commands could not, and audits the runs that were killed.
pub fn catch_up(machine: &Machine) {
    UnshownWarnings::show_left_over(machine, show);
    let unshown = UnshownWarnings::new(machine, None);
    let reporter = RunReporter { findings: Notices::default(), unshown };
    runpen_audit::finish_killed_runs(machine, &reporter);
}

/// Prints warnings, and returns whether somebody can have got them.
fn show(warnings: &[String]) -> bool {
    warnings.iter().all(|warning| output::try_warning(warning).is_ok()) && !is_stderr_discarded()
}

fn is_stderr_discarded() -> bool {
    let stderr = std::io::stderr().as_fd().try_clone_to_owned().map(File::from);
    match (stderr.and_then(|file| file.metadata()), std::fs::metadata("/dev/null")) {
        (Ok(stderr), Ok(null)) => stderr.rdev() == null.rdev(),
        _ => false,
    }
}
