//! A stored run as steps, commands and changes.
//!
//! It derives everything from the record, each time, and writes nothing. It knows no box and no
//! network, and nothing of how it is shown.

mod causes;
mod changes;
mod coverage;
mod pairing;
mod servers;

use std::collections::HashMap;
use std::io;

use rayon::prelude::*;
use runpen_agents::Agent;
use runpen_dialect::{Answer, Conversation, ToolCall, ToolResult, Usage};
use runpen_files::OsText;
use runpen_store::{
    Body, Catalogue, Checkpoint, Event, Exit, Gap, Launch, Request, Response, RunReader, Stream,
    Visit,
};

pub use causes::{Cause, Edit};
pub use changes::{ChangeKind, FileChange};
pub use servers::{RpcCall, RpcMessage, Server};

pub struct Timeline {
    pub run: RunReader,
    pub launch: Launch,
    pub agent: &'static dyn Agent,
    /// In order of arrival.
    pub exchanges: Vec<Exchange>,
    /// In order of starting.
    pub commands: Vec<Command>,
    pub servers: Vec<Server>,
    pub checkpoints: Vec<Checkpoint>,
    /// When each of them was finished.
    pub checkpoint_times: Vec<u64>,
    pub catalogues: Vec<Catalogue>,
    pub visits: Vec<Visit>,
    pub exit: Option<Exit>,
    noted_gaps: Vec<Gap>,
}

pub struct Exchange {
    pub request: Request,
    /// `None` if it is still under way, or the run was cut off.
    pub response: Option<Response>,
    pub answer: Answer,
    /// Its own step; on a side thread, the step that the main one was at.
    pub during_step: u32,
    pub started_us: u64,
    pub ended_us: Option<u64>,
}

impl Exchange {
    pub fn status(&self) -> Option<u16> {
        self.response.as_ref()?.status
    }

    pub fn succeeded(&self) -> bool {
        matches!(self.status(), Some(200..300))
    }

    /// Whether a request that came later was sent before this one's answer ended.
    pub fn overlaps(&self, later: &Self) -> bool {
        self.ended_us.is_none_or(|ended| later.started_us < ended)
    }
}

pub struct Command {
    pub number: u32,
    /// What the shell was given, less the agent's wrapper.
    pub ran: OsText,
    /// `None` if a side thread asked for it.
    pub step: Option<u32>,
    /// The model's own text where a tool call matches, else what the shell was given.
    pub text: OsText,
    pub cwd: OsText,
    /// `None` if it never ended, or changed directory in a way that was not followed.
    pub end_cwd: Option<OsText>,
    /// What runpen told the model of it.
    pub note: Option<String>,
    /// The directory of a `cd` that it shows to have been lost.
    pub lost: Option<OsText>,
    pub shell: String,
    pub merged: bool,
    /// `None` if it never ended, or was killed together with its shim.
    pub exit: Option<Exit>,
    pub started_us: u64,
    pub duration_us: Option<u64>,
    pub during_step: u32,
    /// The exchange, and the index of the tool call in its answer.
    pub call: Option<(u32, usize)>,
    output: Vec<(Stream, Body)>,
}

impl Command {
    pub fn ended_us(&self) -> Option<u64> {
        Some(self.started_us + self.duration_us?)
    }
}

/// What a tool was used on, if its input says. A path in the project is relative to it.
pub fn subject_of<'a>(call: &'a ToolCall, project: &str) -> Option<&'a str> {
    const KEYS: [&str; 8] =
        ["command", "file_path", "filePath", "pattern", "path", "url", "query", "description"];
    let subject = KEYS.iter().find_map(|key| call.input[key].as_str())?;
    Some(subject.strip_prefix(project).and_then(|it| it.strip_prefix('/')).unwrap_or(subject))
}

impl Timeline {
    /// The steps that begin with a prompt of the user's, each with it.
    pub fn prompts(&self) -> Vec<(u32, &str)> {
        let mut all: Vec<_> = self
            .exchanges
            .iter()
            .filter_map(|it| it.request.step.zip(it.request.prompt.as_deref()))
            .collect();
        all.dedup_by_key(|(step, _)| *step);
        all
    }

    pub fn new(run: RunReader) -> io::Result<Self> {
        let Some(Event::Start(launch)) = run.records.first().map(|record| &record.event) else {
            return Err(io::Error::other("the start of its log is damaged"));
        };
        let mut timeline = Self {
            launch: (**launch).clone(),
            agent: runpen_agents::by_name(&launch.agent).unwrap_or(runpen_agents::EXEC),
            exchanges: Vec::new(),
            commands: Vec::new(),
            servers: Vec::new(),
            checkpoints: Vec::new(),
            checkpoint_times: Vec::new(),
            catalogues: Vec::new(),
            visits: Vec::new(),
            exit: None,
            noted_gaps: Vec::new(),
            run,
        };
        timeline.read_records();
        timeline.read_answers();
        if timeline.launch.fork.is_some() && timeline.agent.forking().is_some() {
            // They are runpen's warm-up.
            timeline.commands.retain(|it| it.during_step > 0);
        }
        pairing::pair(timeline.agent, &timeline.exchanges, &mut timeline.commands);
        Ok(timeline)
    }

    fn read_records(&mut self) {
        let (mut exchanges, mut commands, mut servers) =
            (HashMap::new(), HashMap::new(), HashMap::new());
        let mut step = 0;
        for record in &self.run.records {
            match record.event.clone() {
                Event::Request(request) => {
                    step = request.step.unwrap_or(step);
                    exchanges.insert(request.exchange, self.exchanges.len());
                    self.exchanges.push(Exchange {
                        request: *request,
                        response: None,
                        answer: Answer::default(),
                        during_step: step,
                        started_us: record.at_us,
                        ended_us: None,
                    });
                }
                Event::Response(response) => {
                    let Some(exchange) =
                        exchanges.get(&response.exchange).map(|at| &mut self.exchanges[*at])
                    else {
                        continue;
                    };
                    (exchange.response, exchange.ended_us) = (Some(response), Some(record.at_us));
                }
                Event::Command(command) => {
                    commands.insert(command.command, self.commands.len());
                    self.commands.push(Command {
                        number: command.command,
                        ran: command.text.clone(),
                        step: Some(command.step),
                        text: command.text,
                        cwd: command.cwd,
                        end_cwd: None,
                        note: None,
                        lost: None,
                        shell: command.shell,
                        merged: command.merged,
                        exit: None,
                        started_us: record.at_us,
                        duration_us: None,
                        during_step: command.step,
                        call: None,
                        output: Vec::new(),
                    });
                }
                Event::Output { command, stream, body } => {
                    if let Some(at) = commands.get(&command) {
                        self.commands[*at].output.push((stream, body));
                    }
                }
                Event::CommandEnd { command, exit, cwd, note, lost } => {
                    if let Some(command) = commands.get(&command).map(|at| &mut self.commands[*at])
                    {
                        (command.exit, command.end_cwd, command.note, command.lost) =
                            (Some(exit), cwd, note, lost);
                        command.duration_us = Some(record.at_us.saturating_sub(command.started_us));
                    }
                }
                Event::Server { server, name } => {
                    servers.insert(server, self.servers.len());
                    self.servers.push(Server { name, lines: Vec::new() });
                }
                Event::Rpc { server, from_server, body } => {
                    if let Some(at) = servers.get(&server) {
                        let line = servers::Line { from_server, body, step, at_us: record.at_us };
                        self.servers[*at].lines.push(line);
                    }
                }
                Event::Checkpoint(checkpoint) => {
                    self.checkpoints.push(checkpoint);
                    self.checkpoint_times.push(record.at_us);
                }
                Event::Catalogue(catalogue) => self.catalogues.push(catalogue),
                Event::Visit(visit) => self.visits.push(*visit),
                Event::Gap(gap) => self.noted_gaps.push(gap),
                Event::End { exit } => self.exit = Some(exit),
                Event::Start(_)
                | Event::Shell { .. }
                | Event::Stdin { .. }
                | Event::Keys { .. }
                | Event::Screen { .. }
                | Event::Resize { .. }
                | Event::Lost { .. }
                | Event::Limit { .. }
                | Event::Check { .. } => {}
            }
        }
    }

    fn read_answers(&mut self) {
        let read = |it: &mut Exchange| {
            let response = it.response.as_ref()?;
            let body = self
                .run
                .body(response.body)
                .map(|body| it.answer = it.request.dialect.read_answer(&body));
            Some(Gap::new("damaged", format!("answer {}: {}", response.exchange, body.err()?)))
        };
        // Neighbours share a segment of the log, of which only a few are kept at hand.
        for neighbours in self.exchanges.chunks_mut(64) {
            self.noted_gaps.par_extend(neighbours.par_iter_mut().with_min_len(8).filter_map(read));
        }
    }

    /// The user's check of a fork's result, how it ended, and its output.
    pub fn check(&self) -> Option<(&str, Exit, Body)> {
        self.run.records.iter().rev().find_map(|it| match &it.event {
            Event::Check { command, exit, output } => Some((&**command, *exit, *output)),
            _ => None,
        })
    }

    pub fn steps(&self) -> u32 {
        self.exchanges.iter().filter_map(|exchange| exchange.request.step).max().unwrap_or(0)
    }

    pub fn usage(&self) -> Usage {
        self.exchanges.iter().map(|exchange| exchange.answer.usage).sum()
    }

    /// By its number, from 1.
    pub fn exchange(&self, number: u32) -> Option<&Exchange> {
        let at = self.exchanges.binary_search_by_key(&number, |exchange| exchange.request.exchange);
        at.ok().map(|at| &self.exchanges[at])
    }

    /// What the agent told the model of a call of this exchange, if it told of a failure.
    pub fn failure_of(&self, exchange: &Exchange, call_id: &str) -> Option<&str> {
        let mut failures = self.following(exchange).flat_map(|later| &later.request.failed_calls);
        failures.find(|(id, _)| id == call_id).map(|(_, text)| text.as_str())
    }

    /// What the agent told the model that a call of this exchange gave.
    pub fn result_of(&self, exchange: &Exchange, call_id: &str) -> Option<ToolResult> {
        self.following(exchange).find_map(|later| {
            let messages = self.conversation(later).ok()?.messages.into_iter().rev();
            messages.flat_map(|message| message.results).find(|result| result.call_id == call_id)
        })
    }

    /// The exchanges that may carry the results of this one's calls. Sub-agents share a thread's name.
    fn following(&self, exchange: &Exchange) -> impl Iterator<Item = &Exchange> + use<'_> {
        let (number, thread) = (exchange.request.exchange, exchange.request.thread.clone());
        let later = &self.exchanges
            [self.exchanges.partition_point(|other| other.request.exchange <= number)..];
        later.iter().filter(move |later| later.request.thread == thread).take(16)
    }

    /// A request's history; empty if its body does not parse.
    pub fn conversation(&self, exchange: &Exchange) -> io::Result<Conversation> {
        let body =
            serde_json::from_slice(&self.run.body(exchange.request.body)?).unwrap_or_default();
        Ok(exchange.request.dialect.read_request(&body))
    }

    pub fn output(&self, command: &Command, stream: Stream) -> io::Result<Vec<u8>> {
        self.joined(command.output.iter().filter(|(of, _)| *of == stream).map(|(_, body)| *body))
    }

    /// All that the agent took from its standard input or its terminal.
    pub fn input(&self) -> io::Result<Vec<u8>> {
        self.joined(self.run.records.iter().filter_map(|record| match record.event {
            Event::Stdin { body } | Event::Keys { body } => Some(body),
            _ => None,
        }))
    }

    fn joined(&self, bodies: impl Iterator<Item = Body>) -> io::Result<Vec<u8>> {
        Ok(bodies.map(|body| self.run.body(body)).collect::<io::Result<Vec<_>>>()?.concat())
    }
}
