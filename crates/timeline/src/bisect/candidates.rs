//! The checkpoints of a run that a check could tell apart, and what led from one to another.

use std::collections::BTreeSet;
use std::path::Path;

use runpen_host::Error;
use runpen_store::Moment;

use crate::edit::{Cause, Edit};
use crate::runs;
use crate::timeline::Timeline;
use crate::tool_input::CallLabel;

/// One state of the files.
pub struct Candidate {
    /// The index of a checkpoint that has the state.
    pub checkpoint: usize,
    /// The step that led to the state. `None` for the first.
    pub step: Option<u32>,
}

pub struct Candidates<'a> {
    /// In order, and never empty.
    pub states: Vec<Candidate>,
    run: &'a Timeline,
    /// The edits that make a new state.
    edits: Vec<&'a Edit>,
}

/// What happened between two states.
pub struct Suspects<'a> {
    pub edits: Vec<&'a Edit>,
    pub steps: BTreeSet<u32>,
    /// The texts of the commands that made the edits, in order.
    pub commands: Vec<String>,
    pub tools: Vec<CallLabel>,
    /// Whether the agent made an edit by itself, with no command or tool call.
    pub includes_program: bool,
    /// Whether an edit came from outside the run.
    pub includes_outside: bool,
}

impl<'a> Candidates<'a> {
    /// The states from the start of `first_step` to the end of `last_step`, by default of the whole run.
    pub fn new(
        run: &'a Timeline,
        history: &'a [Edit],
        first_step: Option<u32>,
        last_step: Option<u32>,
    ) -> Result<Self, Error> {
        let start = checkpoint_at(run, first_step.unwrap_or(0))?;
        let end = match last_step {
            Some(step) if step < run.steps() => checkpoint_at(run, step + 1)?,
            Some(step) => runs::check_step(run, step).map(|()| run.checkpoints.len() - 1)?,
            None => run.checkpoints.len() - 1,
        };
        if first_step.zip(last_step).is_some_and(|(first, last)| first > last) {
            return Err(Error::usage("the first step comes after the last").hint("swap them"));
        }
        let is_in_range = |edit: &&Edit| (start..end).contains(&edit.checkpoint);
        let edits: Vec<_> =
            history.iter().filter(is_in_range).filter(|edit| counts(edit)).collect();

        let mut states = vec![Candidate { checkpoint: start, step: None }];
        let mut groups = edits.chunk_by(|a, b| a.checkpoint == b.checkpoint).peekable();
        while let Some(group) = groups.next() {
            // A state lasts until the next edit, and git has finished its own work by then.
            let next = groups.peek().map(|next| next[0]);
            let checkpoint = next.map_or(end, |next| next.checkpoint);
            let is_half_done = next.is_some_and(|next| {
                let mut between = run.checkpoints[group[0].checkpoint + 1..=checkpoint].iter();
                between.all(|checkpoint| checkpoint.moment == Moment::BetweenWrites)
                    && group.iter().any(|edit| edit.cause == next.cause)
            });
            if !is_half_done {
                states.push(Candidate { checkpoint, step: Some(group[0].step) });
            }
        }
        Ok(Self { states, run, edits })
    }

    /// What led from the state at the index `from` to the one at `to`.
    pub fn between(&self, from: usize, to: usize) -> Suspects<'a> {
        let checkpoints = self.states[from].checkpoint..self.states[to].checkpoint;
        let edits: Vec<_> = self
            .edits
            .iter()
            .copied()
            .filter(|edit| checkpoints.contains(&edit.checkpoint))
            .collect();
        let mut command_indexes = BTreeSet::new();
        let mut call_positions = BTreeSet::new();
        for edit in &edits {
            if let Cause::Run { commands, calls } = &edit.cause {
                command_indexes.extend(commands.iter().copied());
                call_positions.extend(calls.iter().copied());
            }
        }
        let run = self.run;
        let label = |(exchange, index): (u32, usize)| {
            Some(run.label_of(run.exchange(exchange)?.answer.calls.get(index)?))
        };
        let text = |index: usize| run.commands[index].text.lossy().into_owned();
        Suspects {
            steps: edits.iter().map(|edit| edit.step).collect(),
            commands: command_indexes.into_iter().map(text).collect(),
            tools: call_positions.into_iter().filter_map(label).collect(),
            includes_program: edits.iter().any(|edit| edit.cause == Cause::Program),
            includes_outside: edits.iter().any(|edit| edit.cause.is_outside()),
            edits,
        }
    }
}

/// The index of the checkpoint at the start of `step`.
fn checkpoint_at(run: &Timeline, step: u32) -> Result<usize, Error> {
    runs::check_step(run, step)?;
    let mut checkpoints = run.checkpoints.iter();
    let index = checkpoints.position(|checkpoint| {
        checkpoint.moment == Moment::Step(step) && !checkpoint.trees.is_empty()
    });
    index.ok_or_else(|| {
        let id = run.id();
        Error::not_found(format!("run {id} has no checkpoint of its files at step {step}"))
            .hint(format!("runpen show {id}"))
    })
}

/// Of git's own files only the refs count. Even `git status` writes the index.
fn counts(edit: &Edit) -> bool {
    let has_part = |names: &[&str]| {
        edit.change.path.iter().any(|part| names.iter().any(|name| Path::new(name) == part))
    };
    !edit.is_in_git_dir
        || has_part(&["refs", "HEAD", "packed-refs", "reftable"]) && !has_part(&["logs"])
}
