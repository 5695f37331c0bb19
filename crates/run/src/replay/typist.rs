//! Types a recording's keystrokes again, each when the replay has got as far as the recording had.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use runpen_store::Event;
use runpen_terminal::{Keyboard, Tap, keystrokes_in};
use runpen_timeline::Timeline;

use crate::record::recorder::Recorder;
use crate::replay::pacer::{POLL_INTERVAL, ReplayPacer};

/// A screen that has not changed for this long is waiting for a keystroke.
const QUIET: Duration = Duration::from_millis(600);
/// The longest wait for the agent to react or to come to rest, since a cursor may blink for ever.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(4);
/// The longest wait for the agent to draw a screen that the recording had.
const SCREEN_TIMEOUT: Duration = Duration::from_secs(60);
/// How much of a recorded pause is kept. Agents tell a paste from typing by the time before Enter.
const MAX_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE_WITHIN_TEXT: Duration = Duration::from_millis(10);
/// Once a run has gone live, its recording no longer says when a turn is over. This much silence does.
const LIVE_QUIET: Duration = Duration::from_secs(20);

/// How long the first prompt may go unsent before Enter is pressed again.
const ENTER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_EXTRA_ENTERS: u32 = 3;

const ENTER: &[u8] = b"\r";
const ESCAPE: &[u8] = b"\x1b";
/// A shell reports a signal as an exit code that is this plus the signal's number.
const SIGNAL_CODE_BASE: i32 = 128;

pub struct Typist<'a> {
    pub pacer: &'a ReplayPacer,
    pub recorder: &'a Recorder,
    pub keyboard: Keyboard,
    pub screen: &'a Tap,
    /// Set once the agent has ended, which cuts every wait short.
    pub is_over: &'a AtomicBool,
}

/// Keystrokes that are typed in one go.
struct Burst<'a> {
    keystrokes: &'a [u8],
    /// When the user typed them, in the recording.
    at_us: u64,
    /// They are all ordinary characters.
    is_text: bool,
    /// The recorded agent was at work when they came.
    interrupts_agent: bool,
}

/// What came before the next burst. Times are the recording's.
#[derive(Default)]
struct Preceding {
    /// `None` before the first burst.
    burst_us: Option<u64>,
    burst_was_text: bool,
    /// How much the replayed agent had shown when that burst was typed.
    screen_len: usize,
    /// When the last request, response, or start or end of a command came.
    agent_event_us: u64,
}

impl Typist<'_> {
    /// Returns when all is typed, or the run is over.
    pub fn type_all(&self) {
        let recorded = &self.pacer.recorded;
        let mut preceding = Preceding::default();
        for record in &recorded.record.records {
            match &record.event {
                Event::Screen { words } => self.wait_for_screen(words),
                Event::Request(_)
                | Event::Response(_)
                | Event::Command(_)
                | Event::CommandEnd { .. } => preceding.agent_event_us = record.at_us,
                Event::Keystrokes { body } => {
                    let input = keystrokes_in(&recorded.record.body(*body).unwrap_or_default());
                    for keystrokes in split_off_enter(&input) {
                        let burst = Burst::new(recorded, keystrokes, record.at_us);
                        self.wait_for_turn(&burst, &preceding);
                        if self.is_over() {
                            return;
                        }
                        self.type_burst(&burst, &mut preceding);
                    }
                }
                _ => {}
            }
        }
        // An agent that a signal ended, as when its terminal was closed, will not exit by itself.
        if recorded.exit.is_some_and(|exit| exit.code() > SIGNAL_CODE_BASE) {
            self.catch_up(u64::MAX);
            self.sleep(SETTLE_TIMEOUT);
            self.pacer.mark_run_out();
        }
    }

    /// Waits until the agent is as ready for `burst` as it was in the recording.
    fn wait_for_turn(&self, burst: &Burst<'_>, preceding: &Preceding) {
        let last_event_us = preceding.burst_us.unwrap_or(0).max(preceding.agent_event_us);
        let pause = Duration::from_micros(burst.at_us.saturating_sub(last_event_us));
        let starts_turn = preceding.burst_us.is_none_or(|typed| typed < preceding.agent_event_us);

        self.catch_up(burst.at_us);
        self.wait(SETTLE_TIMEOUT, || !self.keyboard.has_unread());
        if starts_turn && self.pacer.has_parted() {
            self.wait(Duration::MAX, || self.recorder.quiet_for() > LIVE_QUIET);
        } else if burst.interrupts_agent {
            self.sleep(pause);
        } else if starts_turn {
            self.wait_for_quiet(QUIET);
        } else if burst.is_text && preceding.burst_was_text {
            self.sleep(pause.min(MAX_PAUSE_WITHIN_TEXT));
        } else {
            self.wait(SETTLE_TIMEOUT, || self.screen.len_so_far() > preceding.screen_len);
            self.sleep(pause.clamp(QUIET / 2, MAX_PAUSE));
            self.wait_for_quiet(QUIET / 2);
        }
    }

    fn type_burst(&self, burst: &Burst<'_>, preceding: &mut Preceding) {
        preceding.burst_us = Some(burst.at_us);
        preceding.burst_was_text = burst.is_text;
        preceding.screen_len = self.screen.len_so_far();
        self.recorder.keystrokes(burst.keystrokes);
        self.keyboard.type_in(burst.keystrokes);
        if burst.keystrokes == ENTER
            && !burst.interrupts_agent
            && led_to_first_step(&self.pacer.recorded, burst.at_us)
        {
            self.repeat_enter_until_sent();
        }
    }

    /// An agent that is still starting may draw its prompt and yet drop an Enter. On an empty prompt,
    /// one more Enter does nothing.
    fn repeat_enter_until_sent(&self) {
        let is_sent = || self.recorder.step() > 0 || self.is_over();
        for _ in 0..MAX_EXTRA_ENTERS {
            self.wait(ENTER_TIMEOUT, is_sent);
            if !is_sent() {
                self.keyboard.type_in(ENTER);
            }
        }
    }

    /// Waits until the screen shows half of `words`, since keystrokes that come sooner may be lost.
    fn wait_for_screen(&self, words: &[String]) {
        self.wait(SCREEN_TIMEOUT, || {
            let shown = self.screen.words_so_far();
            2 * words.iter().filter(|word| shown.contains(*word)).count() >= words.len()
        });
    }

    /// Waits until the screen has not changed for `quiet`.
    fn wait_for_quiet(&self, quiet: Duration) {
        let mut screen_len = self.screen.len_so_far();
        let mut last_change = Instant::now();
        self.wait(SETTLE_TIMEOUT, || {
            if self.screen.len_so_far() != screen_len {
                screen_len = self.screen.len_so_far();
                last_change = Instant::now();
            }
            last_change.elapsed() >= quiet
        });
    }

    /// Waits until all that the recording had by `time_us` has happened again.
    fn catch_up(&self, time_us: u64) {
        let since = Instant::now();
        self.wait(Duration::MAX, || !self.pacer.must_hold(time_us, None, since, self.recorder));
    }

    fn sleep(&self, duration: Duration) {
        self.wait(duration, || false);
    }

    /// Gives up after `timeout`, or when the run is over.
    fn wait(&self, timeout: Duration, mut is_ready: impl FnMut() -> bool) {
        let since = Instant::now();
        while !self.is_over() && since.elapsed() < timeout && !is_ready() {
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }
}

impl<'a> Burst<'a> {
    fn new(recorded: &Timeline, keystrokes: &'a [u8], at_us: u64) -> Self {
        let is_under_way =
            |start: u64, end: Option<u64>| start < at_us && end.is_none_or(|end| end > at_us);
        let during_step = recorded.exchanges.iter().any(|exchange| {
            exchange.request.step.is_some() && is_under_way(exchange.started_us, exchange.ended_us)
        });
        let interrupts_agent = during_step
            || recorded.commands.iter().any(|command| {
                is_under_way(command.started_us, command.ended_us())
                    && (!recorded.is_background(command) || keystrokes == ESCAPE)
            });
        let is_text = !keystrokes.iter().any(u8::is_ascii_control);
        Self { keystrokes, at_us, is_text, interrupts_agent }
    }
}

/// Makes a final Enter a burst of its own. Masking holds back what may start a secret, which can
/// join a letter to the Enter after it in the record.
fn split_off_enter(keystrokes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let text = keystrokes.strip_suffix(ENTER).unwrap_or(keystrokes);
    let enter = &keystrokes[text.len()..];
    [text, enter].into_iter().filter(|burst| !burst.is_empty())
}

/// Whether step 1 was the next step after `time_us`, and began with no further keystroke.
fn led_to_first_step(recorded: &Timeline, time_us: u64) -> bool {
    let later = recorded.record.records.iter().filter(|record| record.at_us > time_us);
    let next_step = later
        .take_while(|record| !matches!(record.event, Event::Keystrokes { .. }))
        .find_map(|record| match &record.event {
            Event::Request(request) => request.step,
            _ => None,
        });
    next_step == Some(1)
}
