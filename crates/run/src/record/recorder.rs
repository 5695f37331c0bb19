//! The way into the store for all that happens in a run: it masks secrets, counts steps and takes
//! checkpoints. Only the launch, masked by `Launch::to_stored`, and what a parent run had stored go around it.
//!
//! Invariant: a failure to record never fails the agent's work. The first one is kept and told.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use runpen_secrets::Masker;
use runpen_snapshot::Scanner;
use runpen_store::{
    Body, Checkpoint, Command, Event, Gap, GapKind, Hash, Moment, Request, RunWriter,
};
use runpen_terminal::{Input, OnInput};

use crate::record::event_log::log_event;

pub const MAX_TITLE_CHARS: usize = 200;
const MAX_SAID_ONCE: usize = 100;

const JUST_TAKEN: Duration = Duration::from_millis(20);

pub struct Recorder {
    /// `None` if the user wants no record.
    run: Option<Arc<RunWriter>>,
    pub masker: Arc<Masker>,
    pub scanners: Mutex<Vec<Scanner>>,
    state: Mutex<State>,
}

struct State {
    exchanges: u32,
    commands: u32,
    step: u32,
    begun_steps: HashSet<u32>,
    /// The newest request on the main thread: its number, its place, and whether it failed.
    newest: Option<(u32, Hash, bool)>,
    /// Those that are recorded only the first time.
    said_once: Vec<Event>,
    tokens: u64,
    /// The trees of the newest checkpoint.
    trees: Vec<Hash>,
    /// Keys, then standard input, that may be the start of a secret.
    unsettled_input: [Vec<u8>; 2],
    last_event: Instant,
    last_checkpoint: Instant,
    failure: Option<String>,
}

/// Which step a request belongs to.
pub enum StepOf {
    Side,
    /// The next one, unless it repeats a request at this place that has just failed.
    Next(Hash),
    /// As in the recording.
    Given(u32),
}

impl State {
    fn step_for(&self, step: &StepOf) -> Option<u32> {
        match step {
            StepOf::Side => None,
            StepOf::Given(step) => Some(*step),
            StepOf::Next(place) => {
                let is_retry = matches!(self.newest, Some((_, before, true)) if before == *place);
                Some(self.step + u32::from(!is_retry))
            }
        }
    }
}

impl Recorder {
    pub fn new(run: Option<Arc<RunWriter>>, masker: Arc<Masker>) -> Arc<Self> {
        let state = State {
            exchanges: 0,
            commands: 0,
            step: 0,
            begun_steps: HashSet::new(),
            newest: None,
            said_once: Vec::new(),
            tokens: 0,
            trees: Vec::new(),
            unsettled_input: Default::default(),
            last_event: Instant::now(),
            last_checkpoint: Instant::now(),
            failure: None,
        };
        Arc::new(Self { run, masker, scanners: Mutex::default(), state: Mutex::new(state) })
    }

    pub fn event(&self, event: Event) {
        self.state.lock().last_event = Instant::now();
        log_event(&event);
        self.write(|run| run.event(event));
    }

    pub fn objects(&self) -> Option<&Arc<runpen_store::Objects>> {
        Some(self.run.as_ref()?.objects())
    }

    pub fn is_on(&self) -> bool {
        self.run.is_some()
    }

    pub fn takes_checkpoints(&self) -> bool {
        !self.scanners.lock().is_empty()
    }

    fn write<T>(&self, write: impl FnOnce(&RunWriter) -> io::Result<T>) -> Option<T> {
        self.check(write(self.run.as_ref()?))
    }

    pub fn body(&self, bytes: &[u8]) -> Body {
        self.write(|run| run.body(&self.masker.mask(bytes))).unwrap_or_default()
    }

    pub fn output(&self, bytes: &[u8]) -> Body {
        self.write(|run| run.output(&self.masker.mask(bytes))).unwrap_or_default()
    }

    pub fn content(&self, bytes: &[u8]) -> Option<Hash> {
        self.write(|run| run.objects().put(&self.masker.mask(bytes)))
    }

    pub fn gap(&self, mut gap: Gap) {
        gap.message = self.masker.mask_text(&gap.message);
        self.once(Event::Gap(gap));
    }

    /// For what is met again and again.
    pub fn once(&self, event: Event) {
        let mut state = self.state.lock();
        if state.said_once.len() < MAX_SAID_ONCE && !state.said_once.contains(&event) {
            state.said_once.push(event.clone());
            drop(state);
            self.event(event);
        }
    }

    pub fn spend(&self, tokens: u64) {
        let mut state = self.state.lock();
        state.tokens = state.tokens.saturating_add(tokens);
    }

    /// They are counted only where they have a limit.
    pub fn tokens(&self) -> u64 {
        self.state.lock().tokens
    }

    pub fn step_for(&self, step: &StepOf) -> Option<u32> {
        self.state.lock().step_for(step)
    }

    /// Gives the request its number and its step, and records it with `body`. Returns the number,
    /// and the step if the request begins one.
    pub fn request(&self, mut request: Request, step: StepOf, body: &[u8]) -> (u32, Option<u32>) {
        request.body =
            self.write(|run| run.request_body(&self.masker.mask(body))).unwrap_or_default();
        let mut state = self.state.lock();
        state.exchanges += 1;
        request.exchange = state.exchanges;
        request.step = state.step_for(&step);
        if let StepOf::Next(place) = step {
            state.newest = Some((request.exchange, place, false));
        }
        state.step = request.step.unwrap_or(state.step);
        let begun = request.step.filter(|step| state.begun_steps.insert(*step));
        drop(state);

        let (number, prompt, model) =
            (request.exchange, request.prompt.clone(), request.model.clone());
        self.event(Event::Request(request.into()));
        if let Some(step) = begun {
            self.write(|run| {
                run.summarise(|summary| {
                    (summary.steps, summary.model) = (summary.steps.max(step), model);
                    if let Some(prompt) = prompt.filter(|_| step == 1) {
                        summary.title = prompt.chars().take(MAX_TITLE_CHARS).collect();
                    }
                })
            });
        }
        (number, begun)
    }

    pub fn exchange_failed(&self, exchange: u32) {
        if let Some((_, _, failed)) =
            self.state.lock().newest.as_mut().filter(|(newest, ..)| *newest == exchange)
        {
            *failed = true;
        }
    }

    /// Gives the command its number and its step, records it, and returns the number.
    pub fn command(&self, mut command: Command) -> u32 {
        let mut state = self.state.lock();
        state.commands += 1;
        (command.command, command.step) = (state.commands, state.step);
        drop(state);
        let number = command.command;
        self.event(Event::Command(command));
        number
    }

    pub fn checkpoint_now(&self, moment: Moment) -> io::Result<()> {
        let Some(run) = &self.run else { return Ok(()) };
        let mut scanners = self.scanners.lock();
        let trees: Vec<_> = scanners
            .iter_mut()
            .map(|scanner| match moment {
                Moment::BeforeCommand | Moment::AfterCommand(_) => {
                    scanner.quick_checkpoint(run.objects())
                }
                Moment::Step(0) | Moment::End => scanner.checkpoint(run.objects()),
                Moment::Step(_) => {
                    scanner.start_watching();
                    scanner.checkpoint(run.objects())
                }
            })
            .collect::<io::Result<_>>()?;
        let mut state = self.state.lock();
        state.trees = trees.clone();
        state.last_checkpoint = Instant::now();
        drop(state);
        let event = Event::Checkpoint(Checkpoint { moment, trees });
        log_event(&event);
        run.event(event)
    }

    pub fn newest_trees(&self) -> Vec<Hash> {
        self.state.lock().trees.clone()
    }

    /// Starts a checkpoint at once. It is finished even if nobody waits for it.
    pub fn checkpoint(self: &Arc<Self>, moment: Moment) -> tokio::task::JoinHandle<()> {
        let recorder = self.clone();
        tokio::task::spawn_blocking(move || recorder.checkpoint_or_note(moment))
    }

    /// Sets what others have written meanwhile apart from what the command will.
    pub async fn checkpoint_before_command(self: &Arc<Self>) {
        if self.state.lock().last_checkpoint.elapsed() > JUST_TAKEN {
            let _ = self.checkpoint(Moment::BeforeCommand).await;
        }
    }

    fn checkpoint_or_note(&self, moment: Moment) {
        if let Err(error) = self.checkpoint_now(moment) {
            self.gap(Gap::new(
                GapKind::Checkpoint,
                format!("a checkpoint failed, so undo may not cover all that changed: {error}"),
            ));
        }
    }

    pub fn on_input(self: &Arc<Self>) -> OnInput {
        let recorder = self.clone();
        Arc::new(move |input| match input {
            Input::Keystrokes(keys) => recorder.input(0, keys, false),
            Input::Screen(words) => recorder.event(Event::Screen {
                words: words.iter().map(|it| recorder.masker.mask_text(it)).collect(),
            }),
            Input::Stream(bytes) => recorder.input(1, bytes, false),
            Input::Resize { rows, columns } => recorder.event(Event::Resize { rows, columns }),
        })
    }

    pub fn on_keys(&self, keys: &[u8]) {
        self.input(0, keys, false);
    }

    fn input(&self, kind: usize, bytes: &[u8], is_last: bool) {
        let mut state = self.state.lock();
        let unsettled = &mut state.unsettled_input[kind];
        unsettled.extend_from_slice(bytes);
        let settled =
            if is_last { std::mem::take(unsettled) } else { self.masker.take_settled(unsettled) };
        drop(state);
        if !settled.is_empty() {
            let body = self.body(&settled);
            self.event(if kind == 0 { Event::Keystrokes { body } } else { Event::Stdin { body } });
        }
    }

    /// Takes the last checkpoint. Call it once nothing in the box is alive.
    pub fn wind_up(&self) {
        (0..2).for_each(|kind| self.input(kind, &[], true));
        self.checkpoint_or_note(Moment::End);
    }

    /// The step that the main thread is at.
    pub fn step(&self) -> u32 {
        self.state.lock().step
    }

    pub fn has_seen_a_model_call(&self) -> bool {
        self.state.lock().exchanges > 0
    }

    pub fn quiet_for(&self) -> Duration {
        self.state.lock().last_event.elapsed()
    }

    pub fn failure(&self) -> Option<String> {
        self.state.lock().failure.clone()
    }

    pub fn check<T>(&self, result: io::Result<T>) -> Option<T> {
        let note = |error| {
            let mut state = self.state.lock();
            let step = state.step;
            state.failure.get_or_insert(format!(
                "recording failed at step {step}, so the rest is missing, and undo does not cover what changed from then on: {error}"
            ));
        };
        result.map_err(note).ok()
    }
}
