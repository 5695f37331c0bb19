//! Takes the user's place beside a replayed agent: types the recorded keystrokes, and reports progress.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use runpen_host::Reporter;
use runpen_terminal::{Keyboard, Pty, Tap};

use crate::launch::definition::Launch;
use crate::record::recorder::Recorder;
use crate::replay::pacer::ReplayPacer;
use crate::replay::typist::Typist;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// The host's end of the replayed agent's terminal.
pub struct ReplayTerminal {
    screen: Tap,
    /// `None` unless the agent was typed into.
    keyboard: Option<Keyboard>,
}

impl ReplayTerminal {
    pub fn of(pty: &Pty, launch: &Launch) -> Self {
        let open_tap = pty.tapper();
        Self {
            screen: open_tap(),
            keyboard: launch.terminal.is_interactive.then(|| pty.keyboard()),
        }
    }
}

/// Calls `run_agent`, and drives the agent for as long as that takes.
pub fn drive<T>(
    pacer: &ReplayPacer,
    recorder: &Recorder,
    terminal: Option<ReplayTerminal>,
    reporter: &dyn Reporter,
    run_agent: impl FnOnce() -> T,
) -> T {
    let (screen, keyboard) = match terminal {
        Some(ReplayTerminal { screen, keyboard }) => (Some(screen), keyboard),
        None => (None, None),
    };
    let is_over = &AtomicBool::new(false);
    let outcome = std::thread::scope(|scope| {
        if let Some(keyboard) = keyboard
            && let Some(screen) = &screen
        {
            let typist = Typist { pacer, recorder, keyboard, screen, is_over };
            scope.spawn(move || typist.type_all());
        }
        let steps = pacer.recorded.steps();
        let progress = scope.spawn(move || report_progress(recorder, steps, is_over, reporter));
        let _stop = StopThreads { is_over, progress: progress.thread().clone() };
        run_agent()
    });
    pacer.screen.get_or_init(|| screen.map(Tap::finish).unwrap_or_default());
    outcome
}

/// Ends the typist's thread and the progress thread when it is dropped, and so also after a panic.
struct StopThreads<'a> {
    is_over: &'a AtomicBool,
    progress: std::thread::Thread,
}

impl Drop for StopThreads<'_> {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
        self.progress.unpark();
    }
}

fn report_progress(recorder: &Recorder, steps: u32, is_over: &AtomicBool, reporter: &dyn Reporter) {
    let mut last_report = Instant::now();
    while !is_over.load(Ordering::Relaxed) {
        std::thread::park_timeout(PROGRESS_INTERVAL);
        if last_report.elapsed() >= PROGRESS_INTERVAL && !is_over.load(Ordering::Relaxed) {
            reporter.progress(&format!("replaying: step {} of {steps}", recorder.step()));
            last_report = Instant::now();
        }
    }
}
