//! What went on side by side in a run: background commands, overlapping steps and sub-agents.

use runpen_store::Status;

use crate::command::Command;
use crate::timeline::Timeline;

/// A shell's statuses for SIGINT, SIGKILL and SIGTERM.
const STOPPED_STATUSES: [i32; 3] = [130, 137, 143];

impl Timeline {
    /// Whether the agent went on to its next step while this command ran.
    pub fn is_background(&self, command: &Command) -> bool {
        let later =
            self.exchanges.partition_point(|exchange| exchange.started_us <= command.started_us);
        let next_step = self.exchanges[later..].iter().find(|later| later.is_on_main_thread());
        next_step.is_some_and(|exchange| command.ends_after(exchange.started_us))
    }

    /// The command that the model had asked for, and that a signal ended together with the run, so that
    /// the model never heard of it again.
    pub fn cut_off_command(&self) -> Option<&Command> {
        if self.record.status == Status::Running {
            return None;
        }
        let last_step = self.last_step()?;
        let recent = self.commands.iter().rev();
        let is_of_last_step = |command: &Command| {
            command.call.is_some_and(|(exchange, _)| exchange >= last_step.request.exchange)
        };
        // A shell that outlives its child passes on the signal as a status.
        let was_stopped = |command: &Command| {
            command.exit.is_none_or(|exit| {
                exit.signal().is_some() || STOPPED_STATUSES.contains(&exit.code())
            })
        };
        recent
            .take_while(|command| command.started_us > last_step.started_us)
            .find(|command| is_of_last_step(command) && was_stopped(command))
    }

    /// Whether nothing else was at work when this step began, so that the step's files are the same
    /// in any faithful run.
    pub fn is_settled_at(&self, step: u32) -> bool {
        let exchanges = || self.exchanges.iter();
        let Some(first) = exchanges().find(|exchange| exchange.request.step == Some(step)) else {
            return true;
        };
        let asked_us = first.started_us;
        let answered_us = exchanges()
            .find(|exchange| exchange.started_us == asked_us)
            .and_then(|exchange| exchange.ended_us)
            .unwrap_or(u64::MAX);

        let overlaps_another_step = exchanges().any(|exchange| {
            exchange.request.step.is_some_and(|other| other != step)
                && exchange.started_us < answered_us
                && exchange.ended_us.is_none_or(|ended| ended > asked_us)
        });
        let is_running =
            |command: &Command| command.started_us < asked_us && command.ends_after(asked_us);
        // A sub-agent's next request is harmless only if it starts a new sub-agent, after the answer.
        let has_busy_subagent = exchanges()
            .find(|exchange| exchange.is_by_subagent() && exchange.started_us > asked_us)
            .is_some_and(|next| next.request.prompt.is_none() || next.started_us <= answered_us);
        !overlaps_another_step && !self.commands.iter().any(is_running) && !has_busy_subagent
    }
}
