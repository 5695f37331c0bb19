//! What the comparisons of requests, commands and files share.

use std::collections::HashMap;
use std::io;

use runpen_files::OsText;
use runpen_store::Exit;
use runpen_timeline::{Command, Exchange, Timeline};

use super::drift::Drift;
use crate::difference::Difference;
use crate::normalise::{IgnorePattern, Normalisers};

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
        Self {
            recorded,
            replayed,
            normalisers: Normalisers::of(recorded.agent).with_tool_output(ignored),
            drift: Drift::new([recorded, replayed].map(new_commits)),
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
