//! Keeps a replay in step with its recording: knows what has happened again, holds back what came
//! later, and sees when the two have parted.
//!
//! Invariant: every wait ends. It orders only what the recording ordered.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use runpen_files::OsText;
use runpen_matching::Handles;
use runpen_store::{Ending, Exit, Hash, RootKind};
use runpen_timeline::{Command, Exchange, Timeline};

use crate::record::recorder::Recorder;
use crate::replay::effects::Effects;

/// How long something is held back for another that came first in the recording.
const HOLD: Duration = Duration::from_secs(20);
pub const LOOK_EVERY: Duration = Duration::from_millis(5);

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
    pub frozen: Option<PathBuf>,
    /// The recording was typed into and then killed, and all of it has happened again.
    pub has_run_out: AtomicBool,
    /// Where the recording has no answer, a real provider takes over.
    pub may_go_live: bool,
    /// What the replayed agent showed on its terminal, once it has ended.
    pub screen: OnceLock<Vec<u8>>,
    has_parted: AtomicBool,
    state: Mutex<State>,
}

/// Exchanges by their recorded number, and commands by their place.
#[derive(Default)]
struct State {
    asked: HashSet<u32>,
    answered: HashSet<u32>,
    started: HashSet<usize>,
    ended: HashMap<usize, Exit>,
    /// All that is older has been waited for in vain.
    given_up_us: u64,
}

impl ReplayPacer {
    pub fn new(
        recorded: &Arc<Timeline>,
        effects: Effects,
        frozen: Option<PathBuf>,
        at_parting: AtParting,
    ) -> Arc<Self> {
        let handles = Handles::of(recorded.agent).into();
        Arc::new(Self {
            recorded: recorded.clone(),
            handles,
            effects,
            frozen,
            may_go_live: at_parting == AtParting::GoLive,
            screen: OnceLock::new(),
            has_run_out: false.into(),
            has_parted: false.into(),
            state: Mutex::default(),
        })
    }

    pub fn part(&self) {
        self.has_parted.store(true, Ordering::Relaxed);
    }

    pub fn has_parted(&self) -> bool {
        self.has_parted.load(Ordering::Relaxed)
    }

    /// Whether the replay has parted from its recording, and cannot go on.
    pub fn has_diverged(&self) -> bool {
        self.has_parted() && !self.may_go_live
    }

    pub fn asked(&self, exchange: u32) {
        self.state.lock().asked.insert(exchange);
    }

    pub fn answered(&self, exchange: u32) {
        self.state.lock().answered.insert(exchange);
    }

    /// The place of the recorded command that this one repeats.
    pub fn start(&self, text: &OsText, cwd: &OsText) -> Option<usize> {
        let mut state = self.state.lock();
        let mut unused = self
            .recorded
            .commands
            .iter()
            .enumerate()
            .filter(|(at, it)| !state.started.contains(at) && it.shell_text == *text);
        let (at, _) = unused
            .clone()
            .find(|(_, it)| it.cwd == *cwd)
            .or(unused.next())
            .filter(|_| !self.has_parted())?;
        state.started.insert(at);
        Some(at)
    }

    pub fn ended(&self, command: usize, exit: Exit) {
        self.state.lock().ended.insert(command, exit);
    }

    /// The first thing that the recording had by this time, and the replay has not. `own` is a
    /// command that does not count.
    pub fn missing_before(&self, time_us: u64, own: Option<usize>) -> Option<String> {
        let state = self.state.lock();
        let is_due =
            |time: Option<u64>| time.is_some_and(|it| (state.given_up_us..time_us).contains(&it));
        let is_missing = |it: &&Exchange| {
            let (number, was_awaited) = (
                it.request.exchange,
                it.response.as_ref().is_some_and(|it| it.ending != Ending::ClientLeft),
            );
            (was_awaited || it.request.step.is_some())
                && is_due(Some(it.started_us))
                && !state.asked.contains(&number)
                || was_awaited && is_due(it.ended_us) && !state.answered.contains(&number)
        };
        let request = self.recorded.exchanges.iter().find(is_missing).map(|it| {
            format!("request {}, on the {} thread", it.request.exchange, it.request.thread)
        });
        let is_missing = |(at, it): &(usize, &Command)| {
            own != Some(*at)
                && (is_due(Some(it.started_us)) && !state.started.contains(at)
                    || is_due(it.ended_us()) && !state.ended.contains_key(at))
        };
        let command = self.recorded.commands.iter().enumerate().find(is_missing);
        let name = |(at, it): (usize, &Command)| {
            format!(
                "the {} of `{}`",
                if state.started.contains(&at) { "end" } else { "start" },
                it.text.lossy().chars().take(80).collect::<String>()
            )
        };
        command
            .filter(|(at, _)| state.started.contains(at))
            .map(name)
            .or(request)
            .or(command.map(name))
    }

    /// True while it is worth waiting on. What is only slow, such as a command, shows as activity.
    pub fn must_hold(
        &self,
        time_us: u64,
        own: Option<usize>,
        since: Instant,
        recorder: &Recorder,
    ) -> bool {
        let is_missing = !self.has_parted() && self.missing_before(time_us, own).is_some();
        if is_missing && since.elapsed().min(recorder.quiet_for()) > HOLD {
            let mut state = self.state.lock();
            state.given_up_us = state.given_up_us.max(time_us);
            return false;
        }
        is_missing
    }

    pub async fn hold(&self, time_us: u64, own: Option<usize>, recorder: &Recorder) {
        let since = Instant::now();
        while self.must_hold(time_us, own, since, recorder) {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Whether the verdict is sure to be `diverged`, given the files at the start of this step.
    pub fn differs_at(&self, step: u32, trees: &[Hash], objects: &runpen_store::Objects) -> bool {
        let (recorded, state) = (&self.recorded, self.state.lock());
        let is_unlike = |(at, exit): (&usize, &Exit)| {
            let command = &recorded.commands[*at];
            command.step == step.checked_sub(1)
                && command.exit != Some(*exit)
                && !recorded.is_background(command)
                && recorded
                    .commands
                    .iter()
                    .filter(|it| it.step == command.step && it.text == command.text)
                    .count()
                    == 1
        };
        let Some(expected) = step
            .checked_sub(1)
            .and_then(|it| recorded.state_after(it))
            .filter(|_| recorded.is_settled_at(step))
        else {
            return false;
        };
        let mut roots = recorded
            .launch
            .covered_roots()
            .zip(expected.trees.iter().zip(trees))
            .filter(|(root, _)| root.kind != RootKind::Git);
        state.ended.iter().any(is_unlike)
            || roots.any(|(_, (a, b))| {
                runpen_snapshot::diff(objects, *a, *b).is_ok_and(|it| !it.is_empty())
            })
    }
}
