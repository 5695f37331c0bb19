//! Numbers and records a run's requests and commands, and keeps its summary up to date.

use std::sync::Arc;

use runpen_store::{Command, Event, Moment, Request, Spending};

use super::Recorder;
use crate::record::steps::{Numbered, StepOf};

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
