//! The way into the store for all that happens in a run: it masks secrets, numbers steps and
//! commands, and takes checkpoints. Only the launch, masked by `Launch::to_stored`, and what a
//! parent run had stored go around it.
//!
//! Invariant: a failure to record never fails the agent's work. The first failure is kept, and is
//! reported after the run.

mod checkpoints;
mod input;
mod journal;
mod requests;

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use runpen_checkpoint::Scanner;
use runpen_pod::Pod;
use runpen_secrets::Masker;
use runpen_store::{Body, Event, Gap, GapKind, Hash, Objects, RunWriter};
use runpen_write_journal::Journal;
use runpen_write_journal::watcher::BoxFiles;

use crate::record::event_log::log_event;
use crate::record::event_masking::mask_event;
use crate::record::first_checkpoint::FirstCheckpoint;
use crate::record::steps::StepCounter;
pub use crate::record::steps::StepOf;
use crate::record::unsettled_input::UnsettledInput;

/// How many different events [`Recorder::event_once`] records.
const MAX_ONCE_EVENTS: usize = 100;

/// Is given a live run's id before a checkpoint, and returns whether the quota has room for one.
pub type MakeRoom = Arc<dyn Fn(&str) -> bool + Send + Sync>;

pub struct Recorder {
    /// `None` if the user wants no record.
    writer: Option<Arc<RunWriter>>,
    pub masker: Arc<Masker>,
    /// One for each root that checkpoints cover.
    pub(super) scanners: Mutex<Vec<Scanner>>,
    /// Lock `scanners` first.
    pub(super) first_checkpoint: Mutex<FirstCheckpoint>,
    pub(super) make_room: OnceLock<MakeRoom>,
    /// The pod that has the files, if the scanners' folders are only what it started with.
    pod: OnceLock<Arc<Pod>>,
    /// The box's write journal, and its view of its files. Lock `scanners` first.
    journal: Mutex<Option<(Journal, Arc<BoxFiles>)>>,
    state: Mutex<State>,
}

struct State {
    steps: StepCounter,
    commands: u32,
    /// What [`Recorder::event_once`] has recorded.
    once_events: Vec<Event>,
    /// The trees of the newest checkpoint.
    trees: Vec<Hash>,
    /// The content for which [`Event::KeyMasked`] has been recorded.
    masked: HashSet<Hash>,
    unsettled: UnsettledInput,
    last_event: Instant,
    last_checkpoint: Instant,
    /// The message for the first failure to record.
    failure: Option<String>,
}

impl Recorder {
    /// With no `writer`, steps are still counted, but nothing is stored.
    pub fn new(writer: Option<Arc<RunWriter>>, masker: Arc<Masker>) -> Arc<Self> {
        let state = State {
            steps: StepCounter::default(),
            commands: 0,
            once_events: Vec::new(),
            trees: Vec::new(),
            masked: HashSet::new(),
            unsettled: UnsettledInput::default(),
            last_event: Instant::now(),
            last_checkpoint: Instant::now(),
            failure: None,
        };
        Arc::new(Self {
            writer,
            masker,
            scanners: Mutex::default(),
            first_checkpoint: Mutex::new(FirstCheckpoint::Settled),
            make_room: OnceLock::new(),
            pod: OnceLock::new(),
            journal: Mutex::default(),
            state: Mutex::new(state),
        })
    }

    /// Whether the run has a record.
    pub fn is_on(&self) -> bool {
        self.writer.is_some()
    }

    pub fn objects(&self) -> Option<&Arc<Objects>> {
        Some(self.writer.as_ref()?.objects())
    }

    /// Masks and records `event`. A text that is cut short, or is not UTF-8, must be masked before.
    pub fn event(&self, event: Event) {
        self.state.lock().last_event = Instant::now();
        match mask_event(event, &self.masker) {
            Ok(event) => {
                log_event(&event);
                self.write(|writer| writer.event(event));
            }
            Err(error) => self.note_failure(&error),
        }
    }

    /// Records `event`, unless an equal one has been recorded this way before.
    pub fn event_once(&self, event: Event) {
        let mut state = self.state.lock();
        if state.once_events.len() < MAX_ONCE_EVENTS && !state.once_events.contains(&event) {
            state.once_events.push(event.clone());
            drop(state);
            self.event(event);
        }
    }

    /// Masks a gap's message, and records the gap once.
    pub fn gap(&self, mut gap: Gap) {
        gap.message = self.masker.mask_text(&gap.message);
        self.event_once(Event::Gap(gap));
    }

    /// The first gap of this kind that [`Self::gap`] was given.
    pub fn gap_of(&self, kind: &GapKind) -> Option<Gap> {
        self.state.lock().once_events.iter().find_map(|event| match event {
            Event::Gap(gap) if gap.kind == *kind => Some(gap.clone()),
            _ => None,
        })
    }

    /// Masks and stores the body of an event.
    pub fn body(&self, bytes: &[u8]) -> Body {
        self.write(|writer| writer.body(&self.masker.mask(bytes))).unwrap_or_default()
    }

    /// Masks and stores a part of a command's output.
    pub fn output(&self, bytes: &[u8]) -> Body {
        self.write(|writer| writer.output(&self.masker.mask(bytes))).unwrap_or_default()
    }

    /// Masks and stores an object that events refer to by its hash.
    pub fn content(&self, bytes: &[u8]) -> Option<Hash> {
        self.write(|writer| writer.objects().put(&self.masker.mask(bytes)))
    }

    /// The time since the last event.
    pub fn quiet_for(&self) -> Duration {
        self.state.lock().last_event.elapsed()
    }

    /// The message for the user, if recording has failed.
    pub fn failure(&self) -> Option<String> {
        self.state.lock().failure.clone()
    }

    /// Keeps `error` for the user, if it is the first.
    pub(super) fn note_failure(&self, error: &io::Error) {
        let mut state = self.state.lock();
        let step = state.steps.current();
        state.failure.get_or_insert_with(|| {
            format!(
                "recording failed at step {step}, so the rest is missing, and undo does not cover what changed from then on: {error}"
            )
        });
    }

    /// `None` if there is no record, or if `write` fails.
    fn write<T>(&self, write: impl FnOnce(&RunWriter) -> io::Result<T>) -> Option<T> {
        write(self.writer.as_ref()?).inspect_err(|error| self.note_failure(error)).ok()
    }
}
