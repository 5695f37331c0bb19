//! Types a recording's keys again, each when the replay has got as far as the recording had.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use runpen_store::Event;
use runpen_terminal::{Keyboard, Tap, keystrokes_in};

use crate::record::recorder::Recorder;
use crate::replay::pacer::{LOOK_EVERY, ReplayPacer};

/// A screen that has not changed for this long is waiting for a key.
const QUIET: Duration = Duration::from_millis(600);
/// A cursor may blink for ever.
const MAX_UNREST: Duration = Duration::from_secs(4);
const MAX_START: Duration = Duration::from_secs(60);
/// Agents tell a paste from typing by the time before Enter.
const MAX_PAUSE: Duration = Duration::from_secs(1);
const MAX_BETWEEN_LETTERS: Duration = Duration::from_millis(10);
/// Once a run has gone live, its recording no longer says when a turn is over.
const LIVE_QUIET: Duration = Duration::from_secs(20);

const ENTER_AGAIN: Duration = Duration::from_secs(10);
const MAX_ENTERS: u32 = 3;

pub struct Typist<'a> {
    pub pacer: &'a ReplayPacer,
    pub recorder: &'a Recorder,
    pub keyboard: Keyboard,
    pub screen: &'a Tap,
    pub is_over: &'a AtomicBool,
}

impl Typist<'_> {
    /// Gives up after `limit`, or when the run is over.
    fn wait(&self, limit: Duration, mut is_ready: impl FnMut() -> bool) {
        let since = Instant::now();
        while !self.is_over.load(Ordering::Relaxed) && since.elapsed() < limit && !is_ready() {
            std::thread::sleep(LOOK_EVERY);
        }
    }

    fn wait_for_quiet(&self, quiet: Duration) {
        let mut last = (self.screen.len_so_far(), Instant::now());
        self.wait(MAX_UNREST, || {
            if self.screen.len_so_far() != last.0 {
                last = (self.screen.len_so_far(), Instant::now());
            }
            last.1.elapsed() >= quiet
        });
    }

    fn catch_up(&self, time_us: u64) {
        let since = Instant::now();
        self.wait(Duration::MAX, || !self.pacer.must_hold(time_us, None, since, self.recorder));
    }

    /// An agent that is still starting may draw its prompt and yet drop an Enter. On an empty prompt,
    /// one more does nothing.
    fn see_it_sent(&self, time_us: u64) {
        let later = self.pacer.recorded.record.records.iter().filter(|it| it.at_us > time_us);
        let mut unprompted = later.take_while(|it| !matches!(it.event, Event::Keystrokes { .. }));
        let step = unprompted
            .find_map(|it| if let Event::Request(it) = &it.event { it.step } else { None });
        let is_sent =
            || step != Some(1) || self.recorder.step() > 0 || self.is_over.load(Ordering::Relaxed);
        for _ in 0..MAX_ENTERS {
            self.wait(ENTER_AGAIN, is_sent);
            if !is_sent() {
                self.keyboard.type_in(b"\r");
            }
        }
    }

    pub fn type_all(&self) {
        let run = &self.pacer.recorded;
        // When the last key came, and the last of the agent's own doings.
        let (mut typed_us, mut event_us, mut was_letter, mut shown) = (None, 0, false, 0);
        for record in &run.record.records {
            let (time, body) = match &record.event {
                Event::Screen { words } => {
                    // Keys that come before a screen is ready may be lost.
                    self.wait(MAX_START, || {
                        let now = self.screen.words_so_far();
                        2 * words.iter().filter(|it| now.contains(*it)).count() >= words.len()
                    });
                    continue;
                }
                Event::Request(_)
                | Event::Response(_)
                | Event::Command(_)
                | Event::CommandEnd { .. } => {
                    event_us = record.at_us;
                    continue;
                }
                Event::Keystrokes { body } => (record.at_us, *body),
                _ => continue,
            };
            let keys = keystrokes_in(&run.record.body(body).unwrap_or_default());
            // Masking holds back what may start a secret, which can join a letter to the Enter after it.
            let (text, enter) = keys.split_at(keys.len() - usize::from(keys.ends_with(b"\r")));
            for keys in [text, enter].into_iter().filter(|it| !it.is_empty()) {
                let is_letter = keys.iter().all(|byte| !byte.is_ascii_control());
                let pause =
                    Duration::from_micros(time.saturating_sub(typed_us.unwrap_or(0).max(event_us)));
                let is_under_way =
                    |start: u64, end: Option<u64>| start < time && end.is_none_or(|end| end > time);
                let was_busy = run.exchanges.iter().any(|it| {
                    it.request.step.is_some() && is_under_way(it.started_us, it.ended_us)
                }) || run.commands.iter().any(|it| {
                    is_under_way(it.started_us, it.ended_us())
                        && (!run.is_background(it) || keys == b"\x1b")
                });
                self.catch_up(time);
                self.wait(MAX_UNREST, || !self.keyboard.has_unread());
                if self.pacer.has_parted() && typed_us < Some(event_us) {
                    self.wait(Duration::MAX, || self.recorder.quiet_for() > LIVE_QUIET);
                } else if was_busy {
                    self.wait(pause, || false);
                } else if typed_us.is_none_or(|typed| typed < event_us) {
                    self.wait_for_quiet(QUIET);
                } else if is_letter && was_letter {
                    self.wait(pause.min(MAX_BETWEEN_LETTERS), || false);
                } else {
                    self.wait(MAX_UNREST, || self.screen.len_so_far() > shown);
                    self.wait(pause.clamp(QUIET / 2, MAX_PAUSE), || false);
                    self.wait_for_quiet(QUIET / 2);
                }
                if self.is_over.load(Ordering::Relaxed) {
                    return;
                }
                (typed_us, was_letter, shown) = (Some(time), is_letter, self.screen.len_so_far());
                self.recorder.on_keys(keys);
                self.keyboard.type_in(keys);
                if keys == b"\r" && !was_busy {
                    self.see_it_sent(time);
                }
            }
        }
        // As when its terminal was closed.
        if run.exit.is_some_and(|exit| exit.code() > 128) {
            self.catch_up(u64::MAX);
            self.wait(MAX_UNREST, || false);
            self.pacer.has_run_out.store(true, Ordering::Relaxed);
        }
    }
}
