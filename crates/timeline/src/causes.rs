//! Which command or tool call made each change, judged by what was under way between two checkpoints.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;
use runpen_agents::AUXILIARY_THREAD;
use runpen_dialect::ToolCall;
use runpen_snapshot::{Change, Node, diff_with_git, is_in_git, is_same};
use runpen_store::{Checkpoint, Exit, Moment, RootKind};

use crate::{Command, Exchange, Timeline};

/// Words in the names of tools that write no file, though they may name one.
const READING: [&str; 13] = [
    "read", "glob", "grep", "list", "search", "view", "fetch", "todo", "task", "agent", "plan",
    "lsp", "question",
];

/// One path's change from one checkpoint to the next.
#[derive(Clone, Debug)]
pub struct Edit {
    /// The first of the two.
    pub checkpoint: usize,
    pub step: u32,
    /// Among the covered ones.
    pub root: usize,
    pub change: Change,
    pub is_gits: bool,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// Commands by their place in the timeline, and tool calls by exchange and place in its answer.
    /// With more than one in all, it is uncertain.
    Run { commands: Vec<usize>, calls: Vec<(u32, usize)> },
    /// Under `exec` and the like, the program may write by itself.
    Program,
    /// These commands were running in the background, and so may have made it after all.
    Outside(Vec<usize>),
}

impl Cause {
    pub fn is_outside(&self) -> bool {
        matches!(self, Self::Outside(_))
    }
}

/// Whether `text` has the file's name as a word of its own.
fn names(text: &str, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_part = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let is_whole = |(at, _): (usize, &str)| {
        !text[..at].ends_with(is_part) && !text[at + name.len()..].starts_with(is_part)
    };
    text.match_indices(&*name).any(is_whole)
}

/// All the texts in a call's input, a line each.
fn text_of(input: &serde_json::Value) -> String {
    let inner = input
        .as_array()
        .into_iter()
        .flatten()
        .chain(input.as_object().into_iter().flat_map(|it| it.values()));
    // Code has its line breaks spelled out.
    input
        .as_str()
        .map_or_else(|| inner.map(text_of).collect(), |text| text.replace("\\n", "\n") + "\n")
}

/// A tool call that may write files by itself.
struct WritingCall {
    place: (u32, usize),
    text: String,
    /// A step's checkpoint is later than its request, and earlier than its answer.
    step: u32,
    times: Range<u64>,
}

impl Timeline {
    /// Whether the agent went on to its next step while this command ran.
    pub fn is_background(&self, command: &Command) -> bool {
        let later = self.exchanges
            [self.exchanges.partition_point(|it| it.started_us <= command.started_us)..]
            .iter();
        let mut next = later.filter(|it| it.request.step.is_some()).take(1);
        next.any(|it| command.ended_us().is_none_or(|ended| it.started_us < ended))
    }

    /// Whether nothing else was at work when this step began, so that its files are the same in any
    /// faithful run.
    pub fn is_settled_at(&self, step: u32) -> bool {
        let Some(time) =
            self.exchanges.iter().find(|it| it.request.step == Some(step)).map(|it| it.started_us)
        else {
            return true;
        };
        let is_running =
            |it: &Command| it.started_us < time && it.ended_us().is_none_or(|ended| ended > time);
        let answered = self
            .exchanges
            .iter()
            .find(|it| it.started_us == time)
            .and_then(|it| it.ended_us)
            .unwrap_or(u64::MAX);
        let is_beside = self.exchanges.iter().any(|it| {
            it.request.step.is_some_and(|other| other != step)
                && it.started_us < answered
                && it.ended_us.is_none_or(|ended| ended > time)
        });
        // A sub-agent that goes on after this step's request, and began before its answer.
        let is_side =
            |it: &&Exchange| it.request.step.is_none() && it.request.thread != AUXILIARY_THREAD;
        let opens = |it: &Exchange| it.request.prompt.is_some() && it.started_us > answered;
        let next_side = self.exchanges.iter().filter(is_side).find(|it| it.started_us > time);
        !is_beside && !self.commands.iter().any(is_running) && next_side.is_none_or(opens)
    }

    fn writing_calls(&self) -> Vec<WritingCall> {
        let may_write = |call: &ToolCall| {
            let name = call.name.to_ascii_lowercase();
            self.agent.shell_command(call).is_none()
                && !READING.iter().any(|word| name.contains(word))
        };
        let mut all = Vec::new();
        for (place, exchange) in self.exchanges.iter().enumerate() {
            let is_next = |later: &&Exchange| {
                later.request.step.is_some() && later.started_us > exchange.started_us
            };
            let calls =
                exchange.answer.calls.iter().enumerate().filter(|(_, call)| may_write(call));
            all.extend(calls.map(|(index, call)| {
                let end = self.exchanges[place..]
                    .iter()
                    .find(is_next)
                    .map_or(u64::MAX, |it| it.started_us);
                // A sub-agent's calls keep no time with the main thread.
                let own_next =
                    self.following(exchange).filter(|_| exchange.request.step.is_none()).last();
                WritingCall {
                    place: (exchange.request.exchange, index),
                    text: text_of(&call.input),
                    step: exchange.during_step,
                    times: exchange.started_us..end.max(own_next.map_or(0, |it| it.started_us)),
                }
            }));
        }
        all
    }

    /// Every change in order, git's own files included.
    pub fn history(&self) -> io::Result<Vec<Edit>> {
        let (mut edits, mut step, calls) = (Vec::new(), 0, self.writing_calls());
        let sees_all = self.agent.is_named()
            && !self.launch.switches.no_shell
            && self.unseen_commands().is_none();
        let closed_at: HashMap<_, _> = (self.checkpoints.iter().enumerate())
            .filter_map(|(at, it)| {
                if let Moment::AfterCommand(number) = it.moment { Some((number, at)) } else { None }
            })
            .collect();
        let diffs = |pair: &[Checkpoint]| {
            let trees = pair[0].trees.iter().zip(&pair[1].trees);
            trees
                .map(|(before, after)| {
                    diff_with_git(&self.run.objects, *before, *after).map(Vec::into_boxed_slice)
                })
                .collect::<io::Result<Box<_>>>()
        };
        let diffs: Vec<_> = self
            .checkpoints
            .par_windows(2)
            .with_min_len(16)
            .map(diffs)
            .collect::<io::Result<_>>()?;
        let (mut unstarted, mut running) = ((0..self.commands.len()).peekable(), Vec::new());
        for ((at, pair), changes) in self.checkpoints.windows(2).enumerate().zip(diffs) {
            step = if let Moment::Step(number) = pair[0].moment { number } else { step };
            if pair[0].trees == pair[1].trees {
                continue;
            }
            let (from, to) = (self.checkpoint_times[at], self.checkpoint_times[at + 1]);
            running.extend(std::iter::from_fn(|| {
                unstarted.next_if(|it| self.commands[*it].started_us < to)
            }));
            running.retain(|it| {
                closed_at.get(&self.commands[*it].number).is_none_or(|closed| *closed > at)
            });
            // A server runs until it is killed, and the user goes on working beside it.
            let is_server = |it: &Command| {
                !matches!(it.exit, Some(Exit::Code(_)))
                    && step > it.during_step
                    && self.is_background(it)
            };
            let (servers, commands): (Vec<usize>, Vec<usize>) =
                running.iter().partition(|it| is_server(&self.commands[**it]));
            let open_calls: Vec<_> = calls
                .iter()
                .filter(|it| it.step <= step && it.times.start < to && it.times.end > from)
                .collect();
            let cause_of = |path: &Path, is_gits: bool| {
                let calls: Vec<_> = open_calls
                    .iter()
                    .filter(|it| !is_gits && names(&it.text, path))
                    .map(|it| it.place)
                    .collect();
                // Code that only ran a command is that command.
                let is_commands = |call: &(u32, usize)| {
                    commands.iter().any(|it| self.commands[*it].call == Some(*call))
                };
                let calls: Vec<_> = calls.into_iter().filter(|it| !is_commands(it)).collect();
                match (commands.is_empty(), calls.is_empty()) {
                    (true, true) if sees_all => Cause::Outside(servers.clone()),
                    (true, true) => Cause::Program,
                    _ => {
                        let is_likely = |it: &usize| {
                            calls.is_empty() || names(&self.commands[*it].text.lossy(), path)
                        };
                        Cause::Run {
                            commands: commands.iter().copied().filter(is_likely).collect(),
                            calls,
                        }
                    }
                }
            };
            for (root, (its, changes)) in self.launch.covered_roots().zip(changes).enumerate() {
                let first = edits.len();
                for change in changes {
                    let is_gits = its.kind == RootKind::Git || is_in_git(&change.path);
                    edits.push(Edit {
                        checkpoint: at,
                        step,
                        root,
                        cause: cause_of(&change.path, is_gits),
                        is_gits,
                        change,
                    });
                }
                give_folders_their_files_causes(&mut edits[first..]);
            }
        }
        Ok(edits)
    }

    /// Marks as outside each change that `other`, a run at the same time, accounts for better.
    pub fn disown(&self, edits: &mut [Edit], other: &Timeline) -> io::Result<()> {
        let path_of = |run: &Timeline, edit: &Edit| {
            Some(run.launch.covered_roots().nth(edit.root)?.path.path().join(&edit.change.path))
        };
        let certainty = |run: &Timeline, edit: &Edit| match &edit.cause {
            Cause::Run { calls, .. } if !calls.is_empty() => 3,
            Cause::Run { commands, .. }
                if commands
                    .iter()
                    .any(|it| names(&run.commands[*it].text.lossy(), &edit.change.path)) =>
            {
                3
            }
            Cause::Run { .. } => 2,
            Cause::Program => 1,
            Cause::Outside(_) => 0,
        };
        let mut theirs: HashMap<_, Vec<_>> = HashMap::new();
        other
            .history()?
            .into_iter()
            .for_each(|it| theirs.entry(path_of(other, &it)).or_default().push(it));
        for edit in edits {
            let is_better = |it: &Edit| {
                is_same(&it.change.after, &edit.change.after)
                    && certainty(other, it) > certainty(self, edit)
            };
            if theirs.get(&path_of(self, edit)).is_some_and(|all| all.iter().any(is_better)) {
                edit.cause = Cause::Outside(Vec::new());
            }
        }
        Ok(())
    }
}

/// A tool that writes a file makes the folders above it. What a folder holds follows it in `edits`.
fn give_folders_their_files_causes(edits: &mut [Edit]) {
    for at in (0..edits.len()).rev() {
        let (folder, later) = (&edits[at], &edits[at + 1..]);
        if !matches!(folder.cause, Cause::Run { .. })
            && matches!(folder.change.after, Some(Node::Dir { .. }))
        {
            let mut inside =
                later.iter().take_while(|it| it.change.path.starts_with(&folder.change.path));
            if let Some(cause) =
                inside.find(|it| matches!(it.cause, Cause::Run { .. })).map(|it| it.cause.clone())
            {
                edits[at].cause = cause;
            }
        }
    }
}
