//! Keeps a replay in step with its recording: knows what has happened again, holds back what came
//! later, and sees when the replay has parted from the recording.
//!
//! Invariant: every wait ends, and only what the recording ordered is ordered.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use runpen_files::OsText;
use runpen_matching::Handles;
use runpen_store::{Ending, Exit, Hash, Objects, RootKind};
use runpen_timeline::{Command, Exchange, Timeline};

use crate::record::recorder::Recorder;
use crate::replay::recorded_edits::Effects;

/// How long an event is held back, with nothing happening, for one that came first in the recording.
const HOLD_TIMEOUT: Duration = Duration::from_secs(20);
pub const POLL_INTERVAL: Duration = Duration::from_millis(5);
const MAX_COMMAND_CHARS_SHOWN: usize = 80;

/// What a replay does when it parts from its recording.
#[derive(Clone, Copy, PartialEq)]
pub enum AtParting {
    Stop,
    GoLive,
}

pub struct ReplayPacer {
    pub recorded: Arc<Timeline>,
    pub handles: Mutex<Handles>,
    pub effects: Effects,
    /// If commands are frozen, the folder for their outputs.
    pub frozen_outputs: Option<PathBuf>,
    /// Where the recording has no answer, a real provider takes over.
    pub may_go_live: bool,
    /// What the replayed agent showed on its terminal, once it has ended.
    pub screen: OnceLock<Vec<u8>>,
    has_parted: AtomicBool,
    has_run_out: AtomicBool,
    progress: Mutex<Progress>,
}

/// What has happened again. Exchanges go by their recorded number, and commands by their index in
/// the recording's timeline.
#[derive(Default)]
struct Progress {
    requested: HashSet<u32>,
    answered: HashSet<u32>,
    started: HashSet<usize>,
    ended: HashMap<usize, Exit>,
    /// Whatever is missing from before this time of the recording has been waited for in vain.
    given_up_us: u64,
}

/// An event of the recording that has not happened again.
enum Missing<'a> {
    Exchange(&'a Exchange),
    CommandStart(&'a Command),
    CommandEnd(&'a Command),
}

impl ReplayPacer {
    pub fn new(
        recorded: &Arc<Timeline>,
        effects: Effects,
        frozen_outputs: Option<PathBuf>,
        at_parting: AtParting,
    ) -> Arc<Self> {
        Arc::new(Self {
            recorded: recorded.clone(),
            handles: Handles::of(recorded.agent).into(),
            effects,
            frozen_outputs,
            may_go_live: at_parting == AtParting::GoLive,
            screen: OnceLock::new(),
            has_parted: false.into(),
            has_run_out: false.into(),
            progress: Mutex::default(),
        })
    }

    /// Notes that the replay no longer follows its recording. Nothing is held back from now on.
    pub fn mark_parted(&self) {
        self.has_parted.store(true, Ordering::Relaxed);
    }

    pub fn has_parted(&self) -> bool {
        self.has_parted.load(Ordering::Relaxed)
    }

    /// Whether the replay has parted from its recording, and cannot go on.
    pub fn has_diverged(&self) -> bool {
        self.has_parted() && !self.may_go_live
    }

    pub fn mark_run_out(&self) {
        self.has_run_out.store(true, Ordering::Relaxed);
    }

    /// Whether the recorded agent was typed into and then killed, and all of that run has happened
    /// again.
    pub fn has_run_out(&self) -> bool {
        self.has_run_out.load(Ordering::Relaxed)
    }

    /// Notes that the request of this recorded exchange has been made again.
    pub fn mark_requested(&self, exchange: u32) {
        self.progress.lock().requested.insert(exchange);
    }

    /// Notes that the answer of this recorded exchange is being sent again.
    pub fn mark_answered(&self, exchange: u32) {
        self.progress.lock().answered.insert(exchange);
    }

    /// Marks as started the recorded command that a new one repeats, and returns its index. Among
    /// commands with the same text, one with the same directory comes first.
    pub fn claim_command(&self, text: &OsText, cwd: &OsText) -> Option<usize> {
        let mut progress = self.progress.lock();
        if self.has_parted() {
            return None;
        }
        let candidates = || {
            self.recorded.commands.iter().enumerate().filter(|(index, command)| {
                !progress.started.contains(index) && command.shell_text == *text
            })
        };
        let in_same_directory = candidates().find(|(_, command)| command.cwd == *cwd);
        let (index, _) = in_same_directory.or_else(|| candidates().next())?;
        progress.started.insert(index);
        Some(index)
    }

    pub fn command_ended(&self, index: usize, exit: Exit) {
        self.progress.lock().ended.insert(index, exit);
    }

    /// Whether all that the recording had by `time_us` has happened again.
    pub fn has_caught_up(&self, time_us: u64) -> bool {
        self.missing_before(time_us, None).is_none()
    }

    /// Says what a stalled replay is waiting for.
    pub fn describe_awaited(&self) -> String {
        match self.missing_before(u64::MAX, None) {
            Some(missing) => missing.to_string(),
            None => "the agent to exit".into(),
        }
    }

    /// An event that the recording had by `time_us`, and the replay has not. The command with the
    /// index `except_command` does not count.
    fn missing_before(&self, time_us: u64, except_command: Option<usize>) -> Option<Missing<'_>> {
        let progress = self.progress.lock();
        let due = progress.given_up_us..time_us;
        let exchange = (self.recorded.exchanges.iter())
            .find(|exchange| progress.lacks_exchange(exchange, &due))
            .map(Missing::Exchange);
        let command = self.recorded.commands.iter().enumerate().find(|&(index, command)| {
            except_command != Some(index) && progress.lacks_command(index, command, &due)
        });
        // A command that is still running is the likeliest reason why a request has not come.
        match command {
            Some((index, command)) if progress.started.contains(&index) => {
                Some(Missing::CommandEnd(command))
            }
            Some((_, command)) => exchange.or(Some(Missing::CommandStart(command))),
            None => exchange,
        }
    }

    /// Whether a wait that began at `since`, for all that the recording had by `time_us`, should go
    /// on. It times out only while nothing is recorded, so a replay that is merely slow is waited for.
    pub fn must_hold(
        &self,
        time_us: u64,
        except_command: Option<usize>,
        since: Instant,
        recorder: &Recorder,
    ) -> bool {
        if self.has_parted() || self.missing_before(time_us, except_command).is_none() {
            return false;
        }
        if since.elapsed().min(recorder.quiet_for()) > HOLD_TIMEOUT {
            let mut progress = self.progress.lock();
            progress.given_up_us = progress.given_up_us.max(time_us);
            return false;
        }
        true
    }

    /// Waits until all that the recording had by `time_us` has happened again, apart from the
    /// command with the index `except_command`.
    pub async fn hold(&self, time_us: u64, except_command: Option<usize>, recorder: &Recorder) {
        let since = Instant::now();
        while self.must_hold(time_us, except_command, since, recorder) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Whether the verdict is sure to be `diverged`, given the replay's `trees` at the start of `step`.
    pub fn differs_at(&self, step: u32, trees: &[Hash], objects: &Objects) -> bool {
        let Some(previous_step) = step.checked_sub(1) else { return false };
        let Some(expected) = self.recorded.state_after(previous_step) else { return false };
        self.recorded.is_settled_at(step)
            && (self.exits_differ(previous_step)
                || self.files_differ(&expected.trees, trees, objects))
    }

    /// Whether a command of `step` has ended otherwise than in the recording. Only a command in the
    /// foreground counts, and only if no other of that step has the same text.
    fn exits_differ(&self, step: u32) -> bool {
        let commands = &self.recorded.commands;
        let is_unique = |command: &Command| {
            let is_alike =
                |other: &&Command| other.step == command.step && other.text == command.text;
            commands.iter().filter(is_alike).count() == 1
        };
        self.progress.lock().ended.iter().any(|(&index, &exit)| {
            let command = &commands[index];
            command.step == Some(step)
                && command.exit != Some(exit)
                && !self.recorded.is_background(command)
                && is_unique(command)
        })
    }

    /// Compares the trees of each root but git's own.
    fn files_differ(&self, expected: &[Hash], actual: &[Hash], objects: &Objects) -> bool {
        let roots = self.recorded.launch.covered_roots();
        roots.zip(expected.iter().zip(actual)).any(|(root, (&expected, &actual))| {
            root.kind != RootKind::Git
                && runpen_checkpoint::diff(objects, expected, actual)
                    .is_ok_and(|changes| !changes.is_empty())
        })
    }
}

impl Progress {
    /// Whether the exchange's request or answer came within `due`, and has not come again.
    fn lacks_exchange(&self, exchange: &Exchange, due: &Range<u64>) -> bool {
        let number = exchange.request.exchange;
        let was_awaited =
            exchange.response.as_ref().is_some_and(|answer| answer.ending != Ending::ClientLeft);
        let is_request_due =
            (was_awaited || exchange.request.step.is_some()) && due.contains(&exchange.started_us);
        let is_answer_due = was_awaited && exchange.ended_us.is_some_and(|end| due.contains(&end));
        (is_request_due && !self.requested.contains(&number))
            || (is_answer_due && !self.answered.contains(&number))
    }

    /// Whether the command's start or end came within `due`, and has not come again.
    fn lacks_command(&self, index: usize, command: &Command, due: &Range<u64>) -> bool {
        let is_start_due = due.contains(&command.started_us);
        let is_end_due = command.ended_us().is_some_and(|end| due.contains(&end));
        (is_start_due && !self.started.contains(&index))
            || (is_end_due && !self.ended.contains_key(&index))
    }
}

impl fmt::Display for Missing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let excerpt = |command: &Command| -> String {
            command.text.lossy().chars().take(MAX_COMMAND_CHARS_SHOWN).collect()
        };
        match self {
            Self::Exchange(Exchange { request, .. }) => {
                write!(f, "request {}, on the {} thread", request.exchange, request.thread)
            }
            Self::CommandStart(command) => write!(f, "the start of `{}`", excerpt(command)),
            Self::CommandEnd(command) => write!(f, "the end of `{}`", excerpt(command)),
        }
    }
}
