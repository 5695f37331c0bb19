//! The way into the store for all that happens in a run: it masks secrets, numbers steps and
//! commands, and takes checkpoints. Only the launch, masked by `Launch::to_stored`, and what a
//! parent run had stored go around it.
//!
//! Invariant: a failure to record never fails the agent's work. The first failure is kept, and is
//! reported after the run.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use runpen_checkpoint::Scanner;
use runpen_pod::Pod;
use runpen_secrets::Masker;
use runpen_store::{
    Body, Checkpoint, Command, Event, Gap, GapKind, Hash, Moment, Objects, Request, RunWriter,
    Spending, WriteJournal,
};
use runpen_terminal::{Input, OnInput};
use runpen_write_journal::watcher::BoxFiles;
use runpen_write_journal::{Journal, Seal, SealingDue, StillWriting, Write};

use crate::record::event_log::log_event;
use crate::record::event_masking::mask_event;
use crate::record::first_checkpoint::{FirstCheckpoint, finish_surveys};
pub use crate::record::steps::StepOf;
use crate::record::steps::{Numbered, StepCounter};

/// How many different events [`Recorder::event_once`] records.
const MAX_ONCE_EVENTS: usize = 100;
/// A command needs no checkpoint before it while the newest is at most this old.
const FRESH_CHECKPOINT_AGE: Duration = Duration::from_millis(20);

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

#[derive(Clone, Copy)]
enum InputKind {
    Keystrokes,
    Stdin,
}

/// The end of each kind of input, held back while it may be the start of a secret.
#[derive(Default)]
struct UnsettledInput {
    keystrokes: Vec<u8>,
    stdin: Vec<u8>,
}

impl UnsettledInput {
    fn of(&mut self, kind: InputKind) -> &mut Vec<u8> {
        match kind {
            InputKind::Keystrokes => &mut self.keystrokes,
            InputKind::Stdin => &mut self.stdin,
        }
    }
}

/// Events and their content.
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

/// Steps, requests and commands.
impl Recorder {
    /// The step that the main thread is at.
    pub fn step(&self) -> u32 {
        self.state.lock().steps.current()
    }

    /// The step that a request would get if it came now.
    pub fn step_for(&self, step_of: &StepOf) -> Option<u32> {
        self.state.lock().steps.peek(*step_of)
    }

    pub fn has_seen_a_model_call(&self) -> bool {
        self.state.lock().steps.exchanges() > 0
    }

    /// Gives the request its number and its step, and records it with `body`. Returns the number,
    /// and the step if the request begins one.
    pub fn request(
        &self,
        mut request: Request,
        step_of: StepOf,
        body: &[u8],
    ) -> (u32, Option<u32>) {
        request.body =
            self.write(|writer| writer.request_body(&self.masker.mask(body))).unwrap_or_default();
        let Numbered { exchange, step, begun_step } = self.state.lock().steps.count(step_of);
        request.exchange = exchange;
        request.step = step;
        let model = request.model.clone();
        let prompt = request.prompt.clone();
        self.event(Event::Request(request.into()));
        if let Some(step) = begun_step {
            self.summarise_step(step, model, prompt);
        }
        (exchange, begun_step)
    }

    /// Brings the run's summary up to `step`. The first step's prompt becomes the title.
    fn summarise_step(&self, step: u32, model: Option<String>, prompt: Option<String>) {
        if let Some(writer) = &self.writer {
            writer.summarise_later(|summary| {
                summary.steps = summary.steps.max(step);
                summary.model = model;
                if step == 1
                    && let Some(prompt) = prompt
                {
                    summary.title =
                        prompt.chars().take(runpen_store::Summary::MAX_TITLE_CHARS).collect();
                }
            });
        }
    }

    /// Stores the summary of the step that has just begun, and starts its checkpoint. The call to the model
    /// waits for neither.
    pub fn begin_step(self: &Arc<Self>, step: u32) -> tokio::task::JoinHandle<()> {
        let recorder = self.clone();
        tokio::task::spawn_blocking(move || {
            recorder.write(|writer| writer.summarise(|_| {}));
        });
        self.checkpoint(Moment::Step(step))
    }

    /// Notes that an exchange has failed, so that a retry of its request stays in the same step.
    pub fn exchange_failed(&self, exchange: u32) {
        self.state.lock().steps.mark_failed(exchange);
    }

    /// Puts what the run has spent so far into its summary. The names in it must be masked.
    pub fn set_spending(&self, spending: &Spending) {
        self.write(|writer| writer.summarise(|summary| summary.spending = Some(spending.clone())));
    }

    /// Gives the command its number and its step, records it, and returns the number.
    pub fn command(&self, command: Command) -> u32 {
        let mut state = self.state.lock();
        state.commands += 1;
        let number = state.commands;
        let step = state.steps.current();
        drop(state);
        self.event(Event::Command(Command { command: number, step, ..command }));
        number
    }
}

/// Checkpoints.
impl Recorder {
    pub fn takes_checkpoints(&self) -> bool {
        !self.scanners.lock().is_empty()
    }

    /// From now on, a checkpoint is the newest one with the changes that `pod` returns.
    pub fn take_checkpoints_in(&self, pod: Arc<Pod>) -> io::Result<()> {
        let Some(objects) = self.objects() else { return Ok(()) };
        let mut scanners = self.scanners.lock();
        let trees = scanners.iter_mut().map(|scanner| scanner.checkpoint(objects));
        self.state.lock().trees = trees.collect::<io::Result<_>>()?;
        self.pod.get_or_init(|| pod);
        Ok(())
    }

    /// The trees of the newest checkpoint, one for each root.
    pub fn newest_trees(&self) -> Vec<Hash> {
        self.state.lock().trees.clone()
    }

    /// Starts a checkpoint at once, on another thread. It is finished even if nobody waits for it.
    pub fn checkpoint(self: &Arc<Self>, moment: Moment) -> tokio::task::JoinHandle<()> {
        let recorder = self.clone();
        tokio::task::spawn_blocking(move || recorder.checkpoint_or_gap(moment))
    }

    /// Sets what others have written since the last checkpoint apart from what a command will write.
    pub async fn checkpoint_before_command(self: &Arc<Self>) {
        if self.state.lock().last_checkpoint.elapsed() > FRESH_CHECKPOINT_AGE {
            let _ = self.checkpoint(Moment::BeforeCommand).await;
        }
    }

    /// Waits until checkpoint 0 is whole. After an error, the box must not write.
    pub fn finish_first_checkpoint(&self) -> io::Result<()> {
        drop(self.ready_scanners());
        self.first_checkpoint.lock().check()
    }

    /// Locks the scanners, and has them read what is left of checkpoint 0.
    pub(super) fn ready_scanners(&self) -> MutexGuard<'_, Vec<Scanner>> {
        let mut scanners = self.scanners.lock();
        let after_reading = self.first_checkpoint.lock().after_reading();
        let (Some(after_reading), Some(writer)) = (after_reading, &self.writer) else {
            return scanners;
        };
        let outcome = self
            .read_first_checkpoint(writer, &mut scanners)
            .and_then(|()| after_reading(&scanners));
        if let Err(error) = outcome {
            scanners.clear();
            *self.first_checkpoint.lock() = FirstCheckpoint::failed(&error);
            let message = format!(
                "the first checkpoint failed, so the agent was not allowed to change any file: {error}"
            );
            self.state.lock().failure = Some(message.clone());
            self.gap(Gap::new(GapKind::Checkpoint, message));
        }
        scanners
    }

    fn read_first_checkpoint(
        &self,
        writer: &RunWriter,
        scanners: &mut [Scanner],
    ) -> io::Result<()> {
        let trees = finish_surveys(scanners, writer.objects());
        let mut first = self.first_checkpoint.lock();
        let steps = first.settle();
        let marked = self.record_masked_content(writer, scanners);
        writer.release_events(trees.as_deref().unwrap_or_default())?;
        drop(first);
        marked?;
        self.state.lock().trees = trees?;
        if let Some((journal, _)) = &mut *self.journal.lock() {
            for step in steps {
                journal.after_checkpoint(step, StillWriting::default(), None, scanners);
            }
        }
        Ok(())
    }

    /// Takes a checkpoint on this thread.
    pub(super) fn checkpoint_now(&self, moment: Moment) -> io::Result<()> {
        let mut scanners = self.ready_scanners();
        let mut journal = self.journal.lock();
        let journal = journal.as_mut().map(|(journal, files)| (journal, &**files));
        self.checkpoint_with(moment, &mut scanners, journal)
    }

    fn checkpoint_with(
        &self,
        moment: Moment,
        scanners: &mut [Scanner],
        journal: Option<(&mut Journal, &BoxFiles)>,
    ) -> io::Result<()> {
        let Some(writer) = &self.writer else { return Ok(()) };
        if let Some(pod) = self.pod.get() {
            let trees = pod.checkpoint(writer.objects(), &self.newest_trees())?;
            self.state.lock().last_checkpoint = Instant::now();
            return self.record_checkpoint(Vec::new(), Checkpoint { moment, trees }, scanners);
        }
        let journal = journal.map(|(journal, files)| (still_writing(journal, files), journal));
        let trees: Vec<_> = scanners
            .iter_mut()
            .map(|scanner| match moment {
                Moment::BeforeCommand | Moment::AfterCommand(_) | Moment::BetweenWrites => {
                    scanner.quick_checkpoint(writer.objects())
                }
                Moment::Step(0) | Moment::End => scanner.checkpoint(writer.objects()),
                Moment::Step(_) => {
                    scanner.start_watching();
                    scanner.checkpoint(writer.objects())
                }
            })
            .collect::<io::Result<_>>()?;
        let writes =
            journal.map(|(busy, journal)| journal.after_checkpoint(moment, busy, None, scanners));
        self.state.lock().last_checkpoint = Instant::now();
        self.record_checkpoint(writes.unwrap_or_default(), Checkpoint { moment, trees }, scanners)
    }

    /// `writes` are the journal's events on what the checkpoint shows.
    pub(super) fn record_checkpoint(
        &self,
        writes: Vec<Event>,
        checkpoint: Checkpoint,
        scanners: &[Scanner],
    ) -> io::Result<()> {
        let Some(writer) = &self.writer else { return Ok(()) };
        self.record_masked_content(writer, scanners)?;
        self.state.lock().trees = checkpoint.trees.clone();
        for event in writes {
            writer.event(mask_event(event, &self.masker)?)?;
        }
        let event = Event::Checkpoint(checkpoint);
        log_event(&event);
        writer.event(event)
    }

    fn record_masked_content(&self, writer: &RunWriter, scanners: &[Scanner]) -> io::Result<()> {
        let mut state = self.state.lock();
        for content in scanners.iter().flat_map(Scanner::masked) {
            if !state.masked.contains(&content) {
                writer.event(Event::KeyMasked { content })?;
                state.masked.insert(content);
            }
        }
        Ok(())
    }

    /// The last checkpoint is taken whatever the quota says, so that the whole run can be undone.
    fn has_room_for(&self, moment: Moment) -> bool {
        let (Some(writer), Some(make_room)) = (&self.writer, self.make_room.get()) else {
            return true;
        };
        moment == Moment::End || make_room(writer.id()) || !self.takes_checkpoints()
    }

    fn note_full_quota(&self) {
        let message = "the run filled `store.quota`, so checkpoints between its first and its last were skipped";
        self.gap(Gap::new(GapKind::Quota, message).hint(
            "raise `store.quota`, or name the large files that keep changing in `checkpoint.exclude`",
        ));
    }

    fn checkpoint_or_gap(&self, moment: Moment) {
        if let Some(writer) = &self.writer
            && self.first_checkpoint.lock().stands_in_for(moment, writer)
        {
            return;
        }
        // The quota allows for growth from checkpoint 0 on.
        if self.finish_first_checkpoint().is_err() {
            return;
        }
        if !self.has_room_for(moment) {
            return self.note_full_quota();
        }
        if let Err(error) = self.checkpoint_now(moment) {
            self.gap(Gap::new(
                GapKind::Checkpoint,
                format!("a checkpoint failed, so undo may not cover all that changed: {error}"),
            ));
        }
    }

    /// Records the input that was held back, and takes the last checkpoint. Call it once nothing in
    /// the box is alive.
    pub(super) fn finish(&self) {
        for kind in [InputKind::Keystrokes, InputKind::Stdin] {
            let rest = std::mem::take(self.state.lock().unsettled.of(kind));
            self.write_input(kind, &rest);
        }
        self.checkpoint_or_gap(Moment::End);
    }
}

/// The write journal.
impl Recorder {
    pub(super) fn start_journal(&self, journal: Journal, files: Arc<BoxFiles>) {
        *self.journal.lock() = Some((journal, files));
        self.event(Event::WriteJournal(WriteJournal::On));
    }

    /// `reason` ends the sentence "this run has no write journal, since".
    pub fn note_no_journal(&self, reason: &str) {
        if self.takes_checkpoints() {
            self.event(Event::WriteJournal(WriteJournal::Off(reason.into())));
        }
    }

    /// After an error, the box's call must not go on. Otherwise `prepare` is called last, and no
    /// checkpoint sees its work half done.
    pub(super) fn before_write(&self, write: &Write, prepare: impl FnOnce()) -> io::Result<()> {
        let mut scanners = self.ready_scanners();
        self.first_checkpoint.lock().check()?;
        let Some((journal, files)) = &mut *self.journal.lock() else { return Ok(()) };
        // If this checkpoint fails, the next will too, and says so.
        journal.before_write(write, &mut scanners, |journal, scanners| {
            let _ = self.checkpoint_with(Moment::BetweenWrites, scanners, Some((journal, files)));
        })?;
        prepare();
        Ok(())
    }

    /// Seals the files that the box has finished writing, and returns when to do so again.
    pub(super) fn seal_writes(&self) -> SealingDue {
        let moment = Moment::BetweenWrites;
        let has_room = self.has_room_for(moment);
        let mut scanners = self.scanners.lock();
        let mut journal = self.journal.lock();
        let (Some((journal, files)), Some(objects)) = (&mut *journal, self.objects()) else {
            return SealingDue::Never;
        };
        let busy = still_writing(journal, files);
        let Seal { paths, events } = journal.seal(&busy, &scanners);
        for event in events {
            self.event(event);
        }
        let has_paths = paths.iter().any(|paths| !paths.is_empty());
        if has_paths && !has_room {
            self.note_full_quota();
        } else if has_paths {
            let by_root = scanners.iter_mut().zip(&paths);
            let trees = by_root.map(|(scanner, paths)| scanner.checkpoint_paths(objects, paths));
            if let Ok(trees) = trees.collect() {
                let writes = journal.after_checkpoint(moment, busy, Some(&paths), &scanners);
                let _ = self.record_checkpoint(writes, Checkpoint { moment, trees }, &scanners);
            }
        }
        journal.sealing_due()
    }
}

fn still_writing(journal: &mut Journal, files: &BoxFiles) -> StillWriting {
    journal.still_writing(|thread| files.may_be_in_call(thread), || files.open_for_writing())
}

/// The agent's input.
impl Recorder {
    /// A callback that records what the user gives the agent.
    pub fn on_input(self: &Arc<Self>) -> OnInput {
        let recorder = self.clone();
        Arc::new(move |input| match input {
            Input::Keystrokes(keystrokes) => recorder.keystrokes(keystrokes),
            Input::Screen(words) => recorder.event(Event::Screen {
                words: words.iter().map(|word| recorder.masker.mask_text(word)).collect(),
            }),
            Input::Stream(bytes) => recorder.add_input(InputKind::Stdin, bytes),
            Input::Resize { rows, columns } => recorder.event(Event::Resize { rows, columns }),
        })
    }

    pub fn keystrokes(&self, keystrokes: &[u8]) {
        self.add_input(InputKind::Keystrokes, keystrokes);
    }

    fn add_input(&self, kind: InputKind, bytes: &[u8]) {
        let mut state = self.state.lock();
        let unsettled = state.unsettled.of(kind);
        unsettled.extend_from_slice(bytes);
        let settled = self.masker.take_settled(unsettled);
        drop(state);
        self.write_input(kind, &settled);
    }

    fn write_input(&self, kind: InputKind, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let body = self.body(bytes);
        self.event(match kind {
            InputKind::Keystrokes => Event::Keystrokes { body },
            InputKind::Stdin => Event::Stdin { body },
        });
    }
}
