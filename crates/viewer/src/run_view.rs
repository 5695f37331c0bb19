//! One run as the page shows it: a row for each exchange, and each row's detail.
//! `page/types.d.ts` has the shapes.
//!
//! A row has its exchange's number. Row 0 holds what happened before the first exchange.

use std::collections::{BTreeMap, HashMap};
use std::io;

use runpen_agents::AUXILIARY_THREAD;
use runpen_checkpoint::patch;
use runpen_dialect::{Role, event_stream};
use runpen_host::{Error, Machine};
use runpen_store::{Body, Exit, Stream};
use runpen_timeline::{ChangeKind, Command, Edit, Exchange, Timeline, runs};
use serde_json::{Value, json};

const MAX_LINE_CHARS: usize = 160;
const MAX_TEXT_LEN: usize = 200_000;
const MAX_PATCHES: usize = 300;

pub struct RunView {
    pub run: Timeline,
    history: Vec<Edit>,
    /// For each row, the indexes of its commands in the timeline.
    commands_by_row: HashMap<u32, Vec<usize>>,
    /// The last exchange of each step, whose row shows the step's changes.
    last_exchange_by_step: HashMap<u32, u32>,
}

/// The user's messages that open a sub-agent's conversation.
type Opening = Vec<String>;

impl RunView {
    /// Reads the run `id` from the user's store.
    pub fn open(machine: &Machine, id: &str) -> Result<Self, Error> {
        let run = runs::open(machine, id)?;
        let history = runs::history(machine, &run)?;
        Ok(Self::new(run, history))
    }

    pub fn new(run: Timeline, history: Vec<Edit>) -> Self {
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
        Self { run, history, commands_by_row, last_exchange_by_step }
    }

    /// The rows' numbers. There is a row 0 only if something happened before the first exchange.
    pub fn row_numbers(&self) -> impl Iterator<Item = u32> {
        let has_row_0 = !self.commands_of(0).is_empty() || !self.edits_of(0).is_empty();
        let exchanges = self.run.exchanges.iter().map(|exchange| exchange.request.exchange);
        has_row_0.then_some(0).into_iter().chain(exchanges)
    }

    fn commands_of(&self, row: u32) -> Vec<&Command> {
        let indexes = self.commands_by_row.get(&row).into_iter().flatten();
        indexes.map(|index| &self.run.commands[*index]).collect()
    }

    /// The edits of the step that this row ends. Other rows have none.
    fn edits_of(&self, row: u32) -> &[Edit] {
        let step = match self.run.exchange(row).map(|exchange| exchange.request.step) {
            None => 0,
            Some(Some(step)) if self.last_exchange_by_step.get(&step) == Some(&row) => step,
            Some(_) => return &[],
        };
        let start = self.history.partition_point(|edit| edit.step < step);
        let end = self.history.partition_point(|edit| edit.step <= step);
        &self.history[start..end]
    }

    /// Adds the rows, and a few totals, to the run's JSON `outline`.
    pub fn overview(&self, mut outline: Value) -> Value {
        let mut openings = Vec::new();
        outline["rows"] =
            self.row_numbers().map(|number| self.row(number, &mut openings)).collect();
        outline["providers"] = json!(self.exchanges_by_host());
        outline["files"] = self.count_changed_files(&self.history).into();
        outline
    }

    fn exchanges_by_host(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        for exchange in &self.run.exchanges {
            if let Some((_, rest)) = exchange.request.url.split_once("://") {
                let host = rest.split('/').next().unwrap_or_default();
                *counts.entry(host).or_default() += 1;
            }
        }
        counts
    }

    fn count_changed_files(&self, edits: &[Edit]) -> usize {
        self.run.net_changes(edits.iter()).iter().filter_map(ChangeKind::of).count()
    }

    /// Which sub-agent made an exchange, from 1, or 0 for the agent itself. Sub-agents share their
    /// thread's name, so they are told apart by how their conversations open. `openings` has the
    /// openings seen so far.
    fn lane(&self, exchange: &Exchange, openings: &mut Vec<Opening>) -> usize {
        if exchange.request.step.is_some()
            || [AUXILIARY_THREAD, "compaction"].contains(&&*exchange.request.thread)
        {
            return 0;
        }
        let messages = self.run.conversation(exchange).unwrap_or_default().messages.into_iter();
        let opening: Opening = messages
            .take_while(|message| message.role != Role::Assistant)
            .filter(|message| message.role == Role::User)
            .flat_map(|message| message.texts)
            .collect();
        if let Some(index) = openings.iter().position(|seen| *seen == opening) {
            return index + 1;
        }
        openings.push(opening);
        openings.len()
    }

    fn row(&self, number: u32, openings: &mut Vec<Opening>) -> Value {
        let exchange = self.run.exchange(number);
        let request = exchange.map(|exchange| &exchange.request);
        let answer = exchange.map(|exchange| &exchange.answer);
        let commands = self.commands_of(number);
        let has_failed_command =
            commands.iter().any(|command| command.exit.is_some_and(|exit| exit != Exit::SUCCESS));
        let has_failed_call =
            exchange.is_some_and(|exchange| exchange.response.is_some() && !exchange.succeeded());
        let model_us = exchange
            .and_then(|exchange| Some(exchange.ended_us?.saturating_sub(exchange.started_us)));
        let command_us =
            commands.iter().filter_map(|command| command.duration_us).fold(0, u64::saturating_add);
        json!({
            "exchange": number,
            "step": request.map_or(Some(0), |request| request.step),
            "thread": request.map_or("main", |request| &request.thread),
            "lane": exchange.map_or(0, |exchange| self.lane(exchange, openings)),
            "prompt": request.and_then(|request| request.prompt.as_deref()).map(excerpt),
            "text": answer.map(|answer| excerpt(answer.error.as_ref().unwrap_or(&answer.text))),
            "acts": self.actions(number, &commands),
            "failed": has_failed_command || has_failed_call,
            "files": self.count_changed_files(self.edits_of(number)),
            "usage": answer.map(|answer| answer.usage).unwrap_or_default(),
            "model_ms": model_us.unwrap_or(0) / 1000,
            "command_ms": command_us / 1000,
        })
    }

    /// A row's tool calls and commands in the model's order, each as a name and an excerpt.
    fn actions(&self, number: u32, commands: &[&Command]) -> Vec<[String; 2]> {
        let mut actions = Vec::new();
        if let Some(exchange) = self.run.exchange(number) {
            for (position, call) in exchange.answer.calls.iter().enumerate() {
                if !has_command_for(commands, number, position) {
                    let label = self.run.label_of(call);
                    actions.push((position, [label.tool, excerpt(&label.subject)]));
                }
            }
        }
        for command in commands {
            actions.push((position_of(command), ["$".into(), excerpt(&command.text.lossy())]));
        }
        actions.sort_by_key(|(position, _)| *position);
        actions.into_iter().map(|(_, action)| action).collect()
    }

    /// What the page shows when a row is chosen.
    pub fn detail(&self, number: u32) -> io::Result<Value> {
        let exchange = self.run.exchange(number);
        let commands = self.commands_of(number);
        let tools = exchange.map(|exchange| self.tool_details(exchange, &commands));
        let command_details = commands.iter().map(|command| self.command_detail(command));
        let mut detail = json!({
            "tools": tools.unwrap_or_default(),
            "commands": command_details.collect::<io::Result<Value>>()?,
            "patches": self.patches_of(self.edits_of(number))?,
        });
        if let Some(exchange @ Exchange { request, answer, .. }) = exchange {
            detail["call"] = json!({
                "model": request.model,
                "url": request.url,
                "status": exchange.status(),
                "prompt": request.prompt,
                "reasoning": answer.reasoning,
                "text": answer.text,
                "error": answer.error,
            });
        }
        Ok(detail)
    }

    /// The exchange's tool calls, less the shell calls that are shown as one of `commands`.
    fn tool_details(&self, exchange: &Exchange, commands: &[&Command]) -> Vec<Value> {
        let mut details = Vec::new();
        for (position, call) in exchange.answer.calls.iter().enumerate() {
            if has_command_for(commands, exchange.request.exchange, position)
                && self.run.agent.shell_command(call).is_some()
            {
                continue;
            }
            let result = self.run.result_of(exchange, &call.id);
            details.push(json!({
                "place": position,
                "name": call.name,
                "input": call.input,
                "result": result.as_ref().map(|result| shortened(result.text.as_bytes())),
                "failed": result.is_some_and(|result| result.is_error),
            }));
        }
        details
    }

    fn command_detail(&self, command: &Command) -> io::Result<Value> {
        Ok(json!({
            "place": position_of(command),
            "text": command.text.lossy(),
            "cwd": command.cwd.lossy(),
            "exit": command.exit.map(|exit| match command.limit {
                Some(limit) => format!("{exit}, at the limit {}", limit.option()),
                None => exit.to_string(),
            }),
            "ms": command.duration_us.map(|micros| micros / 1000),
            "stdout": shortened(&self.run.output(command, Stream::Stdout)?),
            "stderr": shortened(&self.run.output(command, Stream::Stderr)?),
            "note": command.note,
        }))
    }

    /// The whole run's changes.
    pub fn patches(&self) -> io::Result<Value> {
        self.patches_of(&self.history)
    }

    /// Each changed file, the run's own changes first. Files past [`MAX_PATCHES`] have no text.
    fn patches_of(&self, edits: &[Edit]) -> io::Result<Value> {
        let mut files = Vec::new();
        for is_outside in [false, true] {
            let edits = edits.iter().filter(|edit| edit.cause.is_outside() == is_outside);
            for change in self.run.net_changes(edits) {
                let Some(kind) = ChangeKind::of(&change) else { continue };
                let mut file = json!({
                    "path": change.path.to_string_lossy(),
                    "kind": kind,
                    "outside": is_outside,
                    "counts": null,
                    "text": null,
                });
                if files.len() < MAX_PATCHES {
                    let patch = patch(&self.run.record.objects, &change)?;
                    let is_binary = patch.counts.is_none();
                    file["counts"] = json!(patch.counts);
                    file["text"] =
                        if is_binary { "".into() } else { shortened(&patch.text).into() };
                }
                files.push(file);
            }
        }
        Ok(files.into())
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

/// Whether the tool call at `position` in the answer of `exchange` ran one of `commands`.
fn has_command_for(commands: &[&Command], exchange: u32, position: usize) -> bool {
    commands.iter().any(|command| command.call == Some((exchange, position)))
}

/// A command's position among the tool calls of its answer. A command that no call asked for comes
/// after all the calls.
fn position_of(command: &Command) -> usize {
    command.call.map_or(u32::MAX as usize, |(_, position)| position)
}

/// As much of the start of `text` as a row has room for.
fn excerpt(text: &str) -> String {
    text.trim().chars().take(MAX_LINE_CHARS).collect()
}

/// The bytes as text, without the middle if they are very long.
fn shortened(bytes: &[u8]) -> String {
    if bytes.len() <= MAX_TEXT_LEN {
        return String::from_utf8_lossy(bytes).into();
    }
    let hidden = bytes.len() - MAX_TEXT_LEN;
    let start = String::from_utf8_lossy(&bytes[..MAX_TEXT_LEN / 2]);
    let end = String::from_utf8_lossy(&bytes[MAX_TEXT_LEN / 2 + hidden..]);
    format!("{start}\n… {hidden} bytes are not shown …\n{end}")
}
