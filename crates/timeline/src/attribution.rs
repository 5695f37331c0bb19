//! The answer to `runpen why`: which run, step, command and prompt changed a file.

use std::cmp::Reverse;
use std::path::Path;

use runpen_host::{Error, Machine};
use serde::Serialize;

use crate::edit::{Cause, ChangeKind, Edit};
use crate::exchange::{CallPosition, Exchange};
use crate::runs;
use crate::timeline::Timeline;

/// One change to a file, with all that the record says of how it came about.
#[derive(Debug)]
pub struct Attribution {
    /// The run's id.
    pub run: String,
    /// When a checkpoint saw the change, in microseconds since the Unix epoch.
    pub at_us: u64,
    pub step: u32,
    /// Relative to the project, or absolute in an added folder.
    pub path: String,
    pub kind: ChangeKind,
    pub author: Author,
    /// The commands that may have made the change.
    pub commands: Vec<String>,
    /// The names of the tools that may have made the change.
    pub tools: Vec<String>,
    /// The user's last prompt before the change.
    pub prompt: Option<String>,
    /// What the model said before it asked for the change.
    pub explanation: Option<String>,
}

/// The kind of a change's [`Cause`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    Run,
    Program,
    Outside,
}

/// Every recorded change at or below the absolute `path`, newest first.
pub fn attribute(
    machine: &Machine,
    project: &Path,
    path: &Path,
) -> Result<Vec<Attribution>, Error> {
    let mut attributions = Vec::new();
    for run in runs::in_project(machine, project)? {
        for edit in runs::history(machine, &run)?.iter().rev() {
            if !edit.is_in_git_dir && project.join(run.path_of(edit)).starts_with(path) {
                attributions.extend(Attribution::of(&run, edit));
            }
        }
    }
    attributions.sort_by_key(|attribution| Reverse(attribution.at_us));
    Ok(attributions)
}

impl Attribution {
    /// `None` for a folder.
    fn of(run: &Timeline, edit: &Edit) -> Option<Self> {
        let kind = ChangeKind::of(&edit.change)?;
        let (author, commands, calls): (_, &[usize], &[CallPosition]) = match &edit.cause {
            Cause::Run { commands, calls } => (Author::Run, commands, calls),
            Cause::Program => (Author::Program, &[], &[]),
            Cause::Outside(servers) => (Author::Outside, servers, &[]),
        };
        let prompt = match author {
            Author::Outside => None,
            _ => run.prompts().into_iter().rfind(|(step, _)| *step <= edit.step),
        };
        let prompt_step = prompt.map_or(0, |(step, _)| step);
        let explanation = asking_exchange(run, &edit.cause)
            .and_then(|exchange| last_words(run, exchange, prompt_step));
        let tool_name = |(exchange, index): &CallPosition| {
            Some(run.exchange(*exchange)?.answer.calls.get(*index)?.name.clone())
        };
        let seen_us = run.checkpoint_times[edit.checkpoint + 1];
        Some(Self {
            run: run.id().to_owned(),
            at_us: run.record.summary.started_us.saturating_add(seen_us),
            step: edit.step,
            path: run.path_of(edit).to_string_lossy().into(),
            kind,
            author,
            commands: commands
                .iter()
                .map(|index| run.commands[*index].text.lossy().into())
                .collect(),
            tools: calls.iter().filter_map(tool_name).collect(),
            prompt: prompt.map(|(_, text)| text.into()),
            explanation: explanation.map(Into::into),
        })
    }

    /// Whether the record leaves only one way in which the change can have come about.
    pub fn is_certain(&self) -> bool {
        let suspects = self.commands.len() + self.tools.len();
        match self.author {
            Author::Run => suspects == 1,
            Author::Program => false,
            Author::Outside => suspects == 0,
        }
    }
}

/// The exchange in which the model asked for a change.
fn asking_exchange<'a>(run: &'a Timeline, cause: &Cause) -> Option<&'a Exchange> {
    let Cause::Run { commands, calls } = cause else { return None };
    let call_of_command = || commands.iter().find_map(|index| run.commands[*index].call);
    let (number, _) = calls.first().copied().or_else(call_of_command)?;
    run.exchange(number)
}

/// What the model said in `asking`. A call often comes with no words, and then the thread's last
/// words since the prompt at `prompt_step` still hold.
fn last_words<'a>(run: &'a Timeline, asking: &Exchange, prompt_step: u32) -> Option<&'a str> {
    run.exchanges
        .iter()
        .rev()
        .skip_while(|exchange| exchange.request.exchange > asking.request.exchange)
        .take_while(|exchange| exchange.during_step >= prompt_step)
        .filter(|exchange| exchange.request.thread == asking.request.thread)
        .map(|exchange| exchange.answer.text.trim())
        .find(|text| !text.is_empty())
}
