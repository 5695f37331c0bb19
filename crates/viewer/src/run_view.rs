//! An open run, with its commands and edits sorted into rows.
//!
//! A row has its exchange's number. Row 0 holds what happened before the first exchange.

use std::collections::HashMap;
use std::io;
use std::sync::OnceLock;

use runpen_dialect::event_stream;
use runpen_host::{Error, Machine};
use runpen_store::{Body, Status};
use runpen_timeline::{Command, Edit, Timeline, runs};

/// Who looks at a run.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// The user, who has the store and can act on the run.
    Owner,
    /// The reader of an exported page, who has nothing else.
    Reader,
}

pub struct RunView {
    pub run: Timeline,
    pub history: Vec<Edit>,
    pub audience: Audience,
    /// Each row's number and all its text in lower case, once the run has been searched.
    pub searched_texts: OnceLock<Vec<(u32, String)>>,
    /// For each row, the indexes of its commands in the timeline.
    commands_by_row: HashMap<u32, Vec<usize>>,
    /// The last exchange of each step, whose row shows the step's changes.
    last_exchange_by_step: HashMap<u32, u32>,
}

impl RunView {
    /// Reads the run `id` from the user's store.
    pub fn open(machine: &Machine, id: &str) -> Result<Self, Error> {
        let run = runs::open(machine, id)?;
        let history = runs::history(machine, &run)?;
        Ok(Self::new(run, history, Audience::Owner))
    }

    pub fn of_export(run: Timeline) -> io::Result<Self> {
        let history = run.history()?;
        Ok(Self::new(run, history, Audience::Reader))
    }

    fn new(run: Timeline, history: Vec<Edit>, audience: Audience) -> Self {
        let last_exchange_by_step: HashMap<_, _> = run
            .exchanges
            .iter()
            .filter_map(|exchange| Some((exchange.request.step?, exchange.request.exchange)))
            .collect();
        let mut commands_by_row = HashMap::<_, Vec<_>>::new();
        for (index, command) in run.commands.iter().enumerate() {
            let row = match command.call {
                Some((exchange, _)) => exchange,
                None => last_exchange_by_step.get(&command.during_step).copied().unwrap_or(0),
            };
            commands_by_row.entry(row).or_default().push(index);
        }
        Self {
            run,
            history,
            audience,
            searched_texts: OnceLock::new(),
            commands_by_row,
            last_exchange_by_step,
        }
    }

    pub fn is_live(&self) -> bool {
        self.run.record.status == Status::Running
    }

    /// Whether the audience can have the run's files written into their project, by `undo` or `apply`.
    pub fn can_write_project(&self) -> bool {
        self.audience == Audience::Owner && self.run.launch.imported.is_none() && self.has_files()
    }

    pub fn can_undo(&self) -> bool {
        self.can_write_project() && self.run.launch.parent.is_none()
    }

    /// Whether changes to files were recorded.
    pub fn has_files(&self) -> bool {
        self.run.checkpoints.iter().any(|checkpoint| !checkpoint.trees.is_empty())
    }

    /// The rows' numbers. There is a row 0 only if it has something to show.
    pub fn row_numbers(&self) -> impl Iterator<Item = u32> {
        let changes = self.run.net_changes(self.edits_of(0).iter());
        let has_row_0 = !self.commands_of(0).is_empty()
            || changes.iter().any(|change| change.files() != (false, false));
        let exchanges = self.run.exchanges.iter().map(|exchange| exchange.request.exchange);
        has_row_0.then_some(0).into_iter().chain(exchanges)
    }

    pub fn commands_of(&self, row: u32) -> Vec<&Command> {
        let indexes = self.commands_by_row.get(&row).into_iter().flatten();
        indexes.map(|index| &self.run.commands[*index]).collect()
    }

    /// The edits of the step that this row ends. Other rows have none.
    pub fn edits_of(&self, row: u32) -> &[Edit] {
        let step = match self.run.exchange(row).map(|exchange| exchange.request.step) {
            None => 0,
            Some(Some(step)) if self.last_exchange_by_step.get(&step) == Some(&row) => step,
            Some(_) => return &[],
        };
        let start = self.history.partition_point(|edit| edit.step < step);
        let end = self.history.partition_point(|edit| edit.step <= step);
        &self.history[start..end]
    }

    /// An exchange's request, exactly as it was sent. It is empty if there is no such exchange.
    pub fn request_body(&self, number: u32) -> io::Result<String> {
        self.text_of(self.run.exchange(number).map(|exchange| exchange.request.body))
    }

    /// An exchange's response, exactly as it came, but with Bedrock's binary frames as text. It is
    /// empty if none came.
    pub fn response_body(&self, number: u32) -> io::Result<String> {
        let response = self.run.exchange(number).and_then(|exchange| exchange.response.as_ref());
        self.text_of(response.map(|response| response.body))
    }

    fn text_of(&self, body: Option<Body>) -> io::Result<String> {
        let bytes = self.run.record.body(body.unwrap_or_default())?;
        Ok(String::from_utf8_lossy(&event_stream::to_text(&bytes)).into())
    }
}
