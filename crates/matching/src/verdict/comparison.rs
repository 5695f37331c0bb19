//! What the comparisons of requests, commands and files share.

use std::collections::HashMap;
use std::io;

use runpen_files::OsText;
use runpen_store::{Exit, Stream};
use runpen_timeline::{Command, Exchange, Timeline};

use super::drift::Drift;
use crate::difference::Difference;
use crate::normalise::{IgnorePattern, Normalisers, OutputRules};
use crate::stream_order::{MAX_STREAM_LEN, Streams};

/// The divergences that a comparison found.
pub type Found = io::Result<Vec<Difference>>;

/// A recording and its replay, while they are compared.
pub struct Comparison<'a> {
    pub recorded: &'a Timeline,
    pub replayed: &'a Timeline,
    pub normalisers: Normalisers,
    /// The differences in mere text. Unlike a divergence, they do not end the comparison.
    pub drift: Drift,
    /// The replay's exchanges, by the number of the recorded exchange that answered each.
    answered: HashMap<u32, &'a Exchange>,
    /// The texts of the commands that ran in the background in the recording.
    background_commands: Vec<&'a OsText>,
}

impl<'a> Comparison<'a> {
    pub fn new(recorded: &'a Timeline, replayed: &'a Timeline, ignored: &[IgnorePattern]) -> Self {
        let answered = replayed
            .exchanges
            .iter()
            .filter_map(|exchange| Some((exchange.request.answered_by?, exchange)));
        let background = recorded.commands.iter().filter(|command| recorded.is_background(command));
        let rules = OutputRules {
            ignored: ignored.to_vec(),
            new_commits: [recorded, replayed].into_iter().flat_map(new_commits).collect(),
            streams: [recorded, replayed].into_iter().flat_map(outputs_in_two_streams).collect(),
        };
        Self {
            recorded,
            replayed,
            normalisers: Normalisers::of(recorded.agent).with_tool_output(rules),
            drift: Drift::default(),
            answered: answered.collect(),
            background_commands: background.map(|command| &command.text).collect(),
        }
    }

    /// The replay's exchange that got its answer from the `recorded` one.
    pub fn replay_of(&self, recorded: &Exchange) -> Option<&'a Exchange> {
        self.answered.get(&recorded.request.exchange).copied()
    }

    /// Whether a command with this text ran in the background in the recording.
    pub fn is_background(&self, command: &Command) -> bool {
        self.background_commands.contains(&&command.text)
    }
}

pub fn describe_exit(exit: Option<Exit>) -> Option<String> {
    Some(exit.map_or("no end".into(), |exit| exit.to_string()))
}

/// The ids of the commits that a run has made. One that cannot be read can only make its id differ.
fn new_commits(run: &Timeline) -> Vec<String> {
    let moves = run.history().and_then(|history| run.branch_moves(&history)).unwrap_or_default();
    moves.into_iter().flat_map(|moved| moved.commits).map(|commit| commit.id).collect()
}

/// The output of each command that wrote to both stdout and stderr. Output that cannot be read can
/// only make a request differ.
fn outputs_in_two_streams(run: &Timeline) -> impl Iterator<Item = Streams> {
    let has_both = |command: &&Command| {
        command.has_written_to(Stream::Stdout) && command.has_written_to(Stream::Stderr)
    };
    run.commands.iter().filter(has_both).filter_map(|command| {
        let text_of = |stream| {
            let bytes = run.output(command, stream).ok()?;
            String::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_STREAM_LEN)
        };
        Some(Streams { stdout: text_of(Stream::Stdout)?, stderr: text_of(Stream::Stderr)? })
    })
}
