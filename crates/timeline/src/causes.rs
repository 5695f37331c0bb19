//! Which command or tool call made each change: as the write journal saw it, or else judged by what
//! was under way between two checkpoints.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use runpen_checkpoint::{Change, Node, diff_with_git, is_in_git_dir, is_same};
use runpen_dialect::ToolCall;
use runpen_store::{Checkpoint, Exit, Moment, RootKind};

use crate::command::Command;
use crate::edit::{Cause, Edit};
use crate::exchange::CallPosition;
use crate::observed_writes::WrittenPaths;
use crate::timeline::Timeline;
use crate::tool_input::strings_in;

/// Words in the names of tools that write no file, though they may name one.
const READ_ONLY_TOOL_WORDS: [&str; 13] = [
    "read", "glob", "grep", "list", "search", "view", "fetch", "todo", "task", "agent", "plan",
    "lsp", "question",
];

/// A tool call that may write files by itself.
struct WritingCall {
    position: CallPosition,
    /// The strings in the call's input.
    input: String,
    /// Times alone do not place a call: a step's checkpoint is later than its request, and earlier
    /// than its answer.
    step: u32,
    times: Range<u64>,
}

/// What was under way between two checkpoints. Commands are given by their index in the timeline.
struct Activity<'a> {
    run: &'a Timeline,
    commands: Vec<usize>,
    /// The background commands that run until they are killed. The user goes on working beside them.
    servers: Vec<usize>,
    calls: Vec<&'a WritingCall>,
    /// The record has every command and call by which the run can write.
    sees_all_writers: bool,
    /// What the write journal saw. `None` if there was none.
    written: Option<&'a WrittenPaths<'a>>,
    /// The journal has missed no write.
    has_seen_all_writes: bool,
    purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Authorship,
    Replay,
}

/// How well a run accounts for an edit, weakest first.
#[derive(PartialEq, PartialOrd)]
enum Evidence {
    Nothing,
    ProgramWasRunning,
    CommandWasRunning,
    FileWasNamed,
    WriteWasSeen,
}

/// The changes between two neighbouring checkpoints, for each covered root.
type ChangesByRoot = Box<[Box<[Change]>]>;

impl Timeline {
    /// Every change in order, git's own files included.
    pub fn history(&self) -> io::Result<Vec<Edit>> {
        self.edits(Purpose::Authorship)
    }

    /// Like [`Timeline::history`], but what the box wrote with no command or tool call at work counts as
    /// outside. A replay cannot count on that to happen again: its MCP servers, for one, do not run.
    pub fn history_for_replay(&self) -> io::Result<Vec<Edit>> {
        self.edits(Purpose::Replay)
    }

    fn edits(&self, purpose: Purpose) -> io::Result<Vec<Edit>> {
        let observed = if self.has_write_journal() { self.observed_writes() } else { Vec::new() };
        let has_seen_all_writes = self.has_seen_all_writes();
        let calls = self.writing_calls();
        let sees_all_writers = self.agent.is_known()
            && !self.launch.switches.no_shell
            && self.has_read_all_answers()
            && self.unseen_commands().is_none();
        let closing_checkpoints = self.closing_checkpoints();
        let mut unstarted = (0..self.commands.len()).peekable();
        let mut running = Vec::new();
        let mut step = 0;
        let mut edits = Vec::new();
        for (checkpoint, changes) in self.checkpoint_diffs()?.into_iter().enumerate() {
            if let Moment::Step(number) = self.checkpoints[checkpoint].moment {
                step = number;
            }
            if self.checkpoints[checkpoint].trees == self.checkpoints[checkpoint + 1].trees {
                continue;
            }
            let times = self.checkpoint_times[checkpoint]..self.checkpoint_times[checkpoint + 1];
            while let Some(index) =
                unstarted.next_if(|index| self.commands[*index].started_us < times.end)
            {
                running.push(index);
            }
            running.retain(|index| {
                let closing = closing_checkpoints.get(&self.commands[*index].number);
                closing.is_none_or(|closing| *closing > checkpoint)
            });
            let (servers, commands) =
                running.iter().partition(|index| self.is_server_at(&self.commands[**index], step));
            let is_open = |call: &&WritingCall| {
                call.step <= step && call.times.start < times.end && call.times.end > times.start
            };
            let calls = calls.iter().filter(is_open).collect();
            let activity = Activity {
                run: self,
                commands,
                servers,
                calls,
                sees_all_writers,
                written: observed.get(checkpoint),
                has_seen_all_writes,
                purpose,
            };
            activity.add_edits(&mut edits, checkpoint, step, changes);
        }
        Ok(edits)
    }

    /// For each command's number, the index of the checkpoint that was taken after the command.
    fn closing_checkpoints(&self) -> HashMap<u32, usize> {
        let closed_command = |(index, checkpoint): (usize, &Checkpoint)| match checkpoint.moment {
            Moment::AfterCommand(number) => Some((number, index)),
            _ => None,
        };
        self.checkpoints.iter().enumerate().filter_map(closed_command).collect()
    }

    /// The changes from each checkpoint to the next.
    fn checkpoint_diffs(&self) -> io::Result<Vec<ChangesByRoot>> {
        let diff_pair = |pair: &[Checkpoint]| {
            let trees = pair[0].trees.iter().zip(&pair[1].trees);
            trees
                .map(|(before, after)| {
                    diff_with_git(&self.record.objects, *before, *after).map(Vec::into_boxed_slice)
                })
                .collect()
        };
        self.checkpoints.par_windows(2).with_min_len(16).map(diff_pair).collect()
    }

    /// Whether a command has outlived its own step by `step`, and runs until it is killed.
    fn is_server_at(&self, command: &Command, step: u32) -> bool {
        !matches!(command.exit, Some(Exit::Code(_)))
            && step > command.during_step
            && self.is_background(command)
    }

    fn writing_calls(&self) -> Vec<WritingCall> {
        let may_write = |call: &ToolCall| {
            let name = call.name.to_ascii_lowercase();
            self.agent.shell_command(call).is_none()
                && !READ_ONLY_TOOL_WORDS.iter().any(|word| name.contains(word))
        };
        let mut calls = Vec::new();
        for (index, exchange) in self.exchanges.iter().enumerate() {
            for (position, call) in exchange.calls().filter(|(_, call)| may_write(call)) {
                calls.push(WritingCall {
                    position,
                    input: strings_in(&call.input),
                    step: exchange.during_step,
                    times: exchange.started_us..self.calls_end_us(index),
                });
            }
        }
        calls
    }

    /// The time by which the calls of the exchange at `index` have surely ended.
    fn calls_end_us(&self, index: usize) -> u64 {
        let exchange = &self.exchanges[index];
        let next_step_us = self.exchanges[index..]
            .iter()
            .find(|later| later.is_on_main_thread() && later.started_us > exchange.started_us)
            .map_or(u64::MAX, |later| later.started_us);
        if exchange.is_on_main_thread() {
            return next_step_us;
        }
        // A sub-agent's calls keep no time with the main thread.
        next_step_us.max(self.following(exchange).last().map_or(0, |later| later.started_us))
    }

    /// Marks as outside each of this run's `edits` that `other`, a run at the same time, accounts
    /// for better.
    pub(crate) fn disown(&self, edits: &mut [Edit], other: &Timeline) -> io::Result<()> {
        let mut rivals_by_path: HashMap<_, Vec<_>> = HashMap::new();
        for rival in other.history()? {
            rivals_by_path.entry(other.absolute_path_of(&rival)).or_default().push(rival);
        }
        for edit in edits.iter_mut().filter(|edit| !edit.is_observed) {
            let is_better = |rival: &Edit| {
                is_same(&rival.change.after, &edit.change.after)
                    && other.evidence_for(rival) > self.evidence_for(edit)
            };
            let rivals = rivals_by_path.get(&self.absolute_path_of(edit));
            if rivals.is_some_and(|rivals| rivals.iter().any(is_better)) {
                edit.cause = Cause::Outside(Vec::new());
            }
        }
        Ok(())
    }

    fn absolute_path_of(&self, edit: &Edit) -> Option<PathBuf> {
        Some(self.launch.covered_roots().nth(edit.root)?.path.path().join(&edit.change.path))
    }

    fn evidence_for(&self, edit: &Edit) -> Evidence {
        let names_file = |index: &usize| self.command_names_file(*index, &edit.change.path);
        match &edit.cause {
            Cause::Run { .. } | Cause::Program if edit.is_observed => Evidence::WriteWasSeen,
            Cause::Run { commands, calls }
                if !calls.is_empty() || commands.iter().any(names_file) =>
            {
                Evidence::FileWasNamed
            }
            Cause::Run { .. } => Evidence::CommandWasRunning,
            Cause::Program => Evidence::ProgramWasRunning,
            Cause::Outside(_) => Evidence::Nothing,
        }
    }

    fn command_names_file(&self, index: usize, path: &Path) -> bool {
        names_file(&self.commands[index].text.lossy(), path)
    }
}

impl Activity<'_> {
    /// Adds the `changes` that follow `checkpoint` to `edits`, each with its cause.
    fn add_edits(
        &self,
        edits: &mut Vec<Edit>,
        checkpoint: usize,
        step: u32,
        changes: ChangesByRoot,
    ) {
        let roots = self.run.launch.covered_roots();
        for (index, (root, changes)) in roots.zip(changes).enumerate() {
            let first = edits.len();
            for change in changes {
                let is_in_git_dir = root.kind == RootKind::Git || is_in_git_dir(&change.path);
                let calls =
                    if is_in_git_dir { Vec::new() } else { self.calls_naming(&change.path) };
                let observed = self.observed_cause(index, &change, &calls);
                let inferred = self.cause_of(&change.path, calls);
                let observed = observed
                    .filter(|_| self.purpose == Purpose::Authorship || !inferred.is_outside());
                let is_observed = observed.is_some();
                let cause = observed.unwrap_or(inferred);
                edits.push(Edit {
                    checkpoint,
                    step,
                    root: index,
                    change,
                    is_in_git_dir,
                    cause,
                    is_observed,
                });
            }
            give_folders_their_files_causes(&mut edits[first..]);
        }
    }

    /// The cause that the journal vouches for. `calls` are the tool calls that name the file.
    fn observed_cause(
        &self,
        root: usize,
        change: &Change,
        calls: &[CallPosition],
    ) -> Option<Cause> {
        let Some(writers) = self.written?.get(&(root, &*change.path)) else {
            // The journal does not see a folder being made, removed, or made anew with another mode.
            let is_folder_alone = change.files() == (false, false);
            return (self.has_seen_all_writes && !is_folder_alone)
                .then(|| Cause::Outside(Vec::new()));
        };
        let numbers = writers.iter().flatten();
        let commands: Vec<_> =
            numbers.filter_map(|number| self.run.command_index(*number)).collect();
        let calls = if writers.contains(&None) { calls.to_vec() } else { Vec::new() };
        let is_unexplained = commands.is_empty() && calls.is_empty();
        Some(if is_unexplained { Cause::Program } else { Cause::Run { commands, calls } })
    }

    fn calls_naming(&self, path: &Path) -> Vec<CallPosition> {
        // Code that only ran a command counts as that command.
        let ran_a_command = |position: &CallPosition| {
            self.commands.iter().any(|index| self.run.commands[*index].call == Some(*position))
        };
        self.calls
            .iter()
            .filter(|call| names_file(&call.input, path))
            .map(|call| call.position)
            .filter(|position| !ran_a_command(position))
            .collect()
    }

    /// `calls` are the tool calls that name the file at `path`.
    fn cause_of(&self, path: &Path, calls: Vec<CallPosition>) -> Cause {
        if !self.commands.is_empty() || !calls.is_empty() {
            let is_likely =
                |index: &usize| calls.is_empty() || self.run.command_names_file(*index, path);
            let commands = self.commands.iter().copied().filter(is_likely).collect();
            Cause::Run { commands, calls }
        } else if self.sees_all_writers {
            Cause::Outside(self.servers.clone())
        } else {
            Cause::Program
        }
    }
}

/// Whether `text` has the file's name as a word of its own.
fn names_file(text: &str, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_word_char = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let is_whole_word = |(at, _): (usize, &str)| {
        !text[..at].ends_with(is_word_char) && !text[at + name.len()..].starts_with(is_word_char)
    };
    text.match_indices(&*name).any(is_whole_word)
}

/// Whoever writes a file also makes the folders above it, and likewise removes them. In `edits`, a
/// folder's content must follow the folder.
fn give_folders_their_files_causes(edits: &mut [Edit]) {
    let is_by_run = |edit: &Edit| matches!(edit.cause, Cause::Run { .. });
    for index in (0..edits.len()).rev() {
        let folder = &edits[index];
        if folder.is_observed {
            continue;
        }
        let inside = || {
            let later = edits[index + 1..].iter();
            later.take_while(|edit| edit.change.path.starts_with(&folder.change.path))
        };
        let observed =
            inside().filter(|edit| edit.is_observed).min_by_key(|edit| edit.cause.is_outside());
        let is_made = matches!(folder.change.after, Some(Node::Dir { .. }));
        let inferred = || inside().find(|edit| is_made && !is_by_run(folder) && is_by_run(edit));
        if let Some(Edit { cause, is_observed, .. }) = observed.or_else(inferred).cloned() {
            edits[index].cause = cause;
            edits[index].is_observed = is_observed;
        }
    }
}
