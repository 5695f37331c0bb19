//! Reads a run's log into a [`Timeline`], and looks things up in one.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use runpen_agents::{Agent, EXEC, Provenance, by_name, from_record};
use runpen_dialect::{Answer, Conversation, ToolCall, ToolResult, Usage};
use runpen_store::{
    AuxResponse, Body, Checkpoint, Event, Exit, Gap, GapKind, Hash, Moment, NetworkRequest,
    Objects, Request, ResourceLimit, RunReader, Status, StoredLaunch, Stream,
};

use crate::command::Command;
use crate::edit::FileChange;
use crate::exchange::Exchange;
use crate::mcp::{Line, McpServer, RpcCall, RpcMessage};
use crate::pairing;
use crate::tool_input::{CallLabel, as_identifier};

/// How many exchanges of a thread are searched for the result of a tool call.
const RESULT_LOOK_AHEAD: usize = 16;

/// A run's record, with its events sorted by kind and joined up.
pub struct Timeline {
    pub record: RunReader,
    pub launch: StoredLaunch,
    pub agent: &'static dyn Agent,
    /// In order of arrival.
    pub exchanges: Vec<Exchange>,
    /// In order of starting.
    pub commands: Vec<Command>,
    pub servers: Vec<McpServer>,
    pub checkpoints: Vec<Checkpoint>,
    /// When each checkpoint was finished, in microseconds since the run began.
    pub checkpoint_times: Vec<u64>,
    pub aux_responses: Vec<AuxResponse>,
    pub network_requests: Vec<NetworkRequest>,
    pub exit: Option<Exit>,
    /// The limits that killed or starved a process in the box.
    pub limits_reached: Vec<ResourceLimit>,
    /// The limits that the box had.
    pub limits_set: Vec<ResourceLimit>,
    /// The gaps that the log names, and the answers that could not be read.
    pub(crate) recorded_gaps: Vec<Gap>,
    /// The result of [`Timeline::changes`]. Whatever adds a checkpoint must clear it.
    pub(crate) cached_changes: OnceLock<Vec<FileChange>>,
}

/// The agent that is built in under the launch's name, or else the one of its stored profile.
fn agent_of(launch: &StoredLaunch) -> &'static dyn Agent {
    let provenance = if launch.imported.is_some() { Provenance::Imported } else { Provenance::Own };
    let profiled = || from_record(&launch.agent, launch.profile.as_deref()?, provenance);
    by_name(&launch.agent).or_else(profiled).unwrap_or(EXEC)
}

impl Timeline {
    pub fn new(record: RunReader) -> io::Result<Self> {
        let Some(Event::Start(launch)) = record.records.first().map(|first| &first.event) else {
            return Err(io::Error::other("the start of its log is damaged"));
        };
        let mut timeline = Self {
            launch: (**launch).clone(),
            agent: agent_of(launch),
            exchanges: Vec::new(),
            commands: Vec::new(),
            servers: Vec::new(),
            checkpoints: Vec::new(),
            checkpoint_times: Vec::new(),
            aux_responses: Vec::new(),
            network_requests: Vec::new(),
            exit: None,
            limits_reached: Vec::new(),
            limits_set: Vec::new(),
            recorded_gaps: Vec::new(),
            cached_changes: OnceLock::new(),
            record,
        };
        timeline.read_events();
        timeline.agent = runpen_agents::as_seen_in(timeline.agent, timeline.user_agents());
        timeline.read_answers();
        if timeline.launch.fork.is_some() && timeline.agent.profile().forking.is_some() {
            // The commands before a fork's first step are runpen's warm-up.
            timeline.commands.retain(|command| command.during_step > 0);
        }
        pairing::pair(timeline.agent, &timeline.exchanges, &mut timeline.commands);
        Ok(timeline)
    }

    /// The name by which the sender of each request called itself.
    fn user_agents(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let headers = self.exchanges.iter().flat_map(|exchange| &exchange.request.headers);
        headers.filter(|(name, _)| name == "user-agent").map(|(_, value)| value.lossy())
    }

    fn read_events(&mut self) {
        // Each maps a number in the log to an index in the timeline.
        let mut exchange_indexes = HashMap::new();
        let mut command_indexes = HashMap::new();
        let mut server_indexes = HashMap::new();
        let mut step = 0;
        for record in &self.record.records {
            let at_us = record.at_us;
            match record.event.clone() {
                Event::Request(request) => {
                    step = request.step.unwrap_or(step);
                    exchange_indexes.insert(request.exchange, self.exchanges.len());
                    self.exchanges.push(Exchange {
                        request,
                        response: None,
                        answer: Answer::default(),
                        stop: None,
                        hour_cache_write: 0,
                        service_tier: None,
                        form: None,
                        during_step: step,
                        started_us: at_us,
                        ended_us: None,
                    });
                }
                Event::Response(response) => {
                    if let Some(&index) = exchange_indexes.get(&response.exchange) {
                        let exchange = &mut self.exchanges[index];
                        exchange.response = Some(response);
                        exchange.ended_us = Some(at_us);
                    }
                }
                Event::Command(start) => {
                    command_indexes.insert(start.command, self.commands.len());
                    self.commands.push(Command::started(start, at_us));
                }
                Event::Output { command, stream, body } => {
                    if let Some(&index) = command_indexes.get(&command) {
                        self.commands[index].output.push((stream, body));
                    }
                }
                Event::CommandEnd { command, exit, cwd, note, lost, limit } => {
                    if let Some(&index) = command_indexes.get(&command) {
                        let command = &mut self.commands[index];
                        command.exit = Some(exit);
                        command.end_cwd = cwd;
                        command.note = note;
                        command.lost_cwd = lost;
                        command.limit = limit;
                        command.duration_us = Some(at_us.saturating_sub(command.started_us));
                    }
                }
                Event::Server { server, name } => {
                    server_indexes.insert(server, self.servers.len());
                    self.servers.push(McpServer { name, lines: Vec::new() });
                }
                Event::Rpc { server, from_server, body } => {
                    if let Some(&index) = server_indexes.get(&server) {
                        self.servers[index].lines.push(Line { from_server, body, step, at_us });
                    }
                }
                Event::Checkpoint(checkpoint) => {
                    self.checkpoints.push(checkpoint);
                    self.checkpoint_times.push(at_us);
                }
                Event::AuxResponse(response) => self.aux_responses.push(response),
                Event::NetworkRequest(request) => self.network_requests.push(*request),
                Event::LimitSet(limit) => self.limits_set.push(limit),
                Event::LimitReached(limit) => self.limits_reached.push(limit),
                Event::Gap(gap) => self.recorded_gaps.push(gap),
                Event::End { exit } => self.exit = Some(exit),
                Event::Start(_)
                | Event::WriteJournal(_)
                | Event::Writes { .. }
                | Event::UncoveredWrite { .. }
                | Event::Obstacle(_)
                | Event::ObstacleNote { .. }
                | Event::OwnName { .. }
                | Event::Shell { .. }
                | Event::Stdin { .. }
                | Event::Keystrokes { .. }
                | Event::Screen { .. }
                | Event::Resize { .. }
                | Event::KeyMasked { .. }
                | Event::Lost { .. }
                | Event::OtherBoxAtStart
                | Event::Limit { .. }
                | Event::Terminated
                | Event::Check { .. } => {}
            }
        }
    }

    /// Parses each response's body, and notes a gap for each that cannot be read.
    fn read_answers(&mut self) {
        let read_answer = |exchange: &mut Exchange| {
            let response = exchange.response.as_ref()?;
            match self.record.body(response.body) {
                Ok(body) => {
                    let reading = exchange.request.dialect.read_reply(&body);
                    exchange.answer = reading.answer;
                    if !exchange.succeeded() && exchange.answer.error.is_none() {
                        exchange.answer.error = reading.unmarked_message;
                    }
                    exchange.stop = reading.stop;
                    exchange.hour_cache_write = reading.hour_cache_write;
                    exchange.service_tier = reading.service_tier;
                    exchange.form = Some(reading.form);
                    None
                }
                Err(error) => Some(Gap::new(
                    GapKind::Damaged,
                    format!("answer {}: {error}", response.exchange),
                )),
            }
        };
        // Neighbours share a segment of the log, and only a few segments are kept at hand.
        for neighbours in self.exchanges.chunks_mut(64) {
            let gaps = neighbours.par_iter_mut().with_min_len(8).filter_map(read_answer);
            self.recorded_gaps.par_extend(gaps);
        }
    }

    /// Ends the run, in memory alone, with a checkpoint that its record lacks. `objects` must hold
    /// `trees` as well as the run's own content.
    pub fn push_final_checkpoint(&mut self, trees: Vec<Hash>, objects: Arc<Objects>) {
        self.record.objects = objects;
        self.checkpoints.push(Checkpoint { moment: Moment::End, trees });
        self.checkpoint_times.push(u64::MAX);
        self.cached_changes.take();
    }

    pub fn id(&self) -> &str {
        &self.record.summary.id
    }

    /// The project that the run is listed under. An import is listed where it was imported.
    pub fn project(&self) -> &Path {
        self.record.summary.project.path()
    }

    /// Whether the run is still going, and waits for the model or for a command in the foreground.
    /// A call with no result does not count: an interrupt leaves one, with nothing under way.
    pub fn is_busy(&self) -> bool {
        if self.record.status != Status::Running {
            return false;
        }
        // Until checkpoint 0 has been read, the log says nothing of what the agent does.
        if self.has_nothing_but_its_start() {
            return true;
        }
        self.last_step().is_some_and(|exchange| exchange.response.is_none())
            || self
                .commands
                .iter()
                .any(|command| command.exit.is_none() && !self.is_background(command))
    }

    /// Whether the run has not got past reading checkpoint 0. If so, its box has changed no file.
    pub fn has_nothing_but_its_start(&self) -> bool {
        self.record.records.len() == 1 && !self.record.is_damaged
    }

    /// Where the host has the files on which the run, or the run that it forks, worked.
    pub fn folder_on_host(&self) -> &Path {
        let copy = self.launch.branch.as_ref().and_then(|branch| branch.copies.first());
        copy.map_or(self.project(), |copy| copy.path())
    }

    /// The run with the paths that its files have on the host, if those are a branch's.
    pub fn in_its_branch(mut self) -> Self {
        if let Some(branch) = &self.launch.branch {
            branch.relocate(&mut self.launch.roots);
            self.record.summary.project = branch.copies.first().cloned().unwrap_or_default();
        }
        self
    }

    /// A tool call of this run in a few words.
    pub fn label_of(&self, call: &ToolCall) -> CallLabel {
        let project = self.launch.roots.first().map(|root| root.path.lossy());
        CallLabel::of(call, &project.unwrap_or_default())
    }

    /// The tree of the covered root at `root_index`, at each checkpoint.
    pub fn trees_of_root(&self, root_index: usize) -> Vec<Hash> {
        let checkpoints = self.checkpoints.iter();
        checkpoints.filter_map(|checkpoint| checkpoint.trees.get(root_index).copied()).collect()
    }

    /// The user's prompts, each with the step that it begins.
    pub fn prompts(&self) -> Vec<(u32, &str)> {
        let requests = self.exchanges.iter().map(|exchange| &exchange.request);
        let mut prompts: Vec<_> =
            requests.filter_map(|request| request.step.zip(request.prompt.as_deref())).collect();
        prompts.dedup_by_key(|(step, _)| *step);
        prompts
    }

    /// All of the prompt that begins `step`, of which [`Timeline::prompts`] has only the `start`.
    pub fn whole_prompt<'a>(&self, step: u32, start: &'a str) -> Cow<'a, str> {
        let from_request = || {
            let exchange =
                self.exchanges.iter().find(|exchange| exchange.request.step == Some(step))?;
            self.agent.prompt_in(&self.conversation(exchange).ok()?)
        };
        let whole = if start.len() < Request::MAX_PROMPT_CHARS { None } else { from_request() };
        whole.filter(|whole| whole.len() > start.len()).map_or(start.into(), Cow::from)
    }

    /// The user's check of a fork's result: its command, how that ended, and its output.
    pub fn fork_check(&self) -> Option<(&str, Exit, Body)> {
        self.record.records.iter().rev().find_map(|record| match &record.event {
            Event::Check { command, exit, output } => Some((&**command, *exit, *output)),
            _ => None,
        })
    }

    /// The step under which a command is listed: that of the answer which asked for it.
    pub fn step_of(&self, command: &Command) -> u32 {
        let asking = command.call.and_then(|(number, _)| self.exchange(number));
        asking.map_or(command.during_step, |exchange| exchange.during_step)
    }

    /// The number of the last step.
    pub fn steps(&self) -> u32 {
        self.exchanges.iter().filter_map(|exchange| exchange.request.step).max().unwrap_or(0)
    }

    /// The newest exchange of the main thread.
    pub(crate) fn last_step(&self) -> Option<&Exchange> {
        self.exchanges.iter().rfind(|exchange| exchange.is_on_main_thread())
    }

    /// The tokens of all exchanges together.
    pub fn usage(&self) -> Usage {
        self.exchanges.iter().map(|exchange| exchange.answer.usage).sum()
    }

    /// Finds an exchange by its number, which counts from 1.
    pub fn exchange(&self, number: u32) -> Option<&Exchange> {
        let found =
            self.exchanges.binary_search_by_key(&number, |exchange| exchange.request.exchange);
        Some(&self.exchanges[found.ok()?])
    }

    /// The start of a tool call's result, if the agent told the model that the call failed.
    pub fn failure_of(&self, exchange: &Exchange, call_id: &str) -> Option<&str> {
        let mut failures = self.following(exchange).flat_map(|later| &later.request.failed_calls);
        failures.find(|(id, _)| id == call_id).map(|(_, text)| text.as_str())
    }

    /// The result of a tool call, as the agent gave it to the model.
    pub fn result_of(&self, exchange: &Exchange, call_id: &str) -> Option<ToolResult> {
        self.following(exchange).find_map(|later| {
            let messages = self.conversation(later).ok()?.messages.into_iter().rev();
            messages.flat_map(|message| message.results).find(|result| result.call_id == call_id)
        })
    }

    /// The exchanges that may carry the results of the calls in `exchange`. It need not be the very
    /// next one of the thread, since sub-agents share a thread's name.
    pub(crate) fn following(
        &self,
        exchange: &Exchange,
    ) -> impl Iterator<Item = &Exchange> + use<'_> {
        let number = exchange.request.exchange;
        let thread = exchange.request.thread.clone();
        let next = self.exchanges.partition_point(|other| other.request.exchange <= number);
        let later = self.exchanges[next..].iter();
        later.filter(move |later| later.request.thread == thread).take(RESULT_LOOK_AHEAD)
    }

    /// The history in an exchange's request. Empty if the body does not parse.
    pub fn conversation(&self, exchange: &Exchange) -> io::Result<Conversation> {
        let body =
            serde_json::from_slice(&self.record.body(exchange.request.body)?).unwrap_or_default();
        Ok(exchange.request.dialect.read_request(&body))
    }

    /// All that a command wrote to one of its streams.
    pub fn output(&self, command: &Command, stream: Stream) -> io::Result<Vec<u8>> {
        let chunks = command.output.iter().filter(|(written_to, _)| *written_to == stream);
        self.concat_bodies(chunks.map(|(_, body)| *body))
    }

    /// All that the agent took from its standard input or its terminal.
    pub fn input(&self) -> io::Result<Vec<u8>> {
        self.concat_bodies(self.record.records.iter().filter_map(|record| match record.event {
            Event::Stdin { body } | Event::Keystrokes { body } => Some(body),
            _ => None,
        }))
    }

    fn concat_bodies(&self, bodies: impl Iterator<Item = Body>) -> io::Result<Vec<u8>> {
        Ok(bodies.map(|body| self.record.body(body)).collect::<io::Result<Vec<_>>>()?.concat())
    }

    /// The messages to and from an MCP server. No client takes a line that is not JSON for a
    /// message, so such lines are left out.
    pub fn messages_of(&self, server: &McpServer) -> Vec<RpcMessage> {
        server.messages(&self.record)
    }

    /// The calls to and from all MCP servers, in order of time.
    pub fn rpc_calls(&self) -> Vec<RpcCall<'_>> {
        let mut calls: Vec<_> =
            self.servers.iter().flat_map(|server| server.calls(&self.record)).collect();
        calls.sort_by_key(|call| call.request.at_us);
        calls
    }

    /// The MCP tools that the record has a call to, spelled as the model sees them.
    pub(crate) fn seen_mcp_tools(&self) -> HashSet<String> {
        let over_http =
            self.network_requests.iter().filter_map(|request| request.rpc.as_ref()?.1.as_deref());
        let on_stdio = self.rpc_calls();
        on_stdio.iter().filter_map(|call| call.tool()).chain(over_http).map(as_identifier).collect()
    }
}
