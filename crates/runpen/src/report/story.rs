//! A run as `runpen show` prints it: step by step, with long things shortened.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

use runpen_agents::AUXILIARY_THREAD;
use runpen_dialect::{Stop, ToolCall};
use runpen_report::{mcp_servers, traffic_by_host};
use runpen_store::{Ending, Exit, Status, Stream, Uncovered};
use runpen_timeline::{Command, Exchange, FileChange, RpcCall, Timeline};

use super::outcome::fork_lines;
use super::phrases::{allow_host_options, gap_lines, journal_line, kind_word, limit_lines, totals};
use crate::output::{BOLD, CYAN, DIM, RED, YELLOW, duration, local_time, one_line};

const MAX_LINES: usize = 8;
const MAX_WIDTH: usize = 160;
const MAX_LISTED: usize = 12;

/// The whole run in words. With `is_full`, nothing is shortened or left out.
pub fn render(timeline: &Timeline, changes: &[FileChange], is_full: bool) -> io::Result<String> {
    let mut story = Story { timeline, prompts: timeline.prompts(), is_full, text: String::new() };
    story.heading();
    for (number, step) in &story.steps(changes) {
        story.step(*number, step)?;
    }
    story.closing(changes)?;
    story.text += &fork_lines(timeline)?;
    Ok(story.text)
}

/// What is shown of one step.
#[derive(Default)]
struct Step<'a> {
    /// The first exchange of the step's main thread.
    main_exchange: Option<&'a Exchange>,
    exchanges: Vec<&'a Exchange>,
    commands: Vec<&'a Command>,
    rpc_calls: Vec<RpcCall<'a>>,
    changes: Vec<&'a FileChange>,
}

impl Step<'_> {
    fn is_empty(&self) -> bool {
        self.exchanges.is_empty()
            && self.commands.is_empty()
            && self.rpc_calls.is_empty()
            && self.changes.is_empty()
    }
}

struct Story<'a> {
    timeline: &'a Timeline,
    /// The user's prompts, each with the step that it begins.
    prompts: Vec<(u32, &'a str)>,
    is_full: bool,
    /// What has been written so far.
    text: String,
}

impl<'a> Story<'a> {
    /// Sorts all that is shown by step. A step with nothing to show is left out.
    fn steps(&self, changes: &'a [FileChange]) -> BTreeMap<u32, Step<'a>> {
        let mut steps = BTreeMap::<u32, Step<'a>>::new();
        for exchange in &self.timeline.exchanges {
            let step = steps.entry(exchange.during_step).or_default();
            if exchange.request.step.is_some() {
                step.main_exchange.get_or_insert(exchange);
            }
            // Requests for titles and the like are in the JSON, and would only be noise here.
            if self.is_full || exchange.request.thread != AUXILIARY_THREAD {
                step.exchanges.push(exchange);
            }
        }
        for command in &self.timeline.commands {
            let number = command.step.unwrap_or(command.during_step);
            steps.entry(number).or_default().commands.push(command);
        }
        for call in self.timeline.rpc_calls() {
            if self.is_full || call.tool().is_some() {
                steps.entry(call.request.step).or_default().rpc_calls.push(call);
            }
        }
        for change in changes {
            steps.entry(change.step).or_default().changes.push(change);
        }
        steps.retain(|_, step| !step.is_empty());
        steps
    }

    fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend([line.as_ref(), "\n"]);
    }

    /// Recorded text on one line, safe for a terminal, and cut if it is long.
    fn short(&self, text: &str) -> String {
        one_line(text, if self.is_full { usize::MAX } else { MAX_WIDTH })
    }

    /// Writes lines of recorded text, and leaves out the middle of a long text. The first line
    /// starts with `first_prefix`, and the others with `prefix`.
    fn block(&mut self, first_prefix: &str, prefix: &str, text: &str) {
        let lines: Vec<_> = text.trim_end().lines().collect();
        let left_out = if self.is_full || lines.len() <= MAX_LINES + 1 {
            0..0
        } else {
            MAX_LINES / 2..lines.len() - MAX_LINES / 2
        };
        for (index, line) in lines.iter().enumerate() {
            let prefix = if index == 0 { first_prefix } else { prefix };
            if !left_out.contains(&index) {
                self.line(format!("{prefix}{}", self.short(line)));
            } else if index == left_out.start {
                self.line(format!("{prefix}{DIM}… {} more lines{DIM:#}", left_out.len()));
            }
        }
    }

    /// Writes what a command or an MCP server gave, behind a bar.
    fn output_block(&mut self, text: &str) {
        let bar = format!("    {DIM}│{DIM:#} ");
        self.block(&bar, &bar, text);
    }

    /// The first few of `entries`, and then how many more there are.
    fn first_few(&self, entries: impl ExactSizeIterator<Item = String>) -> Vec<String> {
        let total = entries.len();
        let limit = if self.is_full { total } else { MAX_LISTED };
        let mut shown: Vec<_> = entries.take(limit).collect();
        if total > limit {
            shown.push(format!("… and {} more", total - limit));
        }
        shown
    }

    fn heading(&mut self) {
        let summary = &self.timeline.record.summary;
        let launch = &self.timeline.launch;
        let state = match (self.timeline.record.status, self.timeline.exit) {
            (Status::Finished, Some(exit)) => {
                format!("{exit} after {}", duration(summary.duration_us))
            }
            (Status::Running, _) => "running".into(),
            _ => "interrupted".into(),
        };
        self.line(format!(
            "{BOLD}Run {}{BOLD:#}  {}  {state}",
            summary.id,
            local_time(summary.started_us)
        ));
        self.line(self.short(&launch.command_line()));
        let unboxed = if launch.switches.no_box { ", with no box" } else { "" };
        self.line(format!("{DIM}in {}{unboxed}{DIM:#}", self.short(&launch.cwd.lossy())));
        if let Some(branch) = &summary.branch {
            self.line(format!("on the branch {}", self.short(branch)));
        }
        if let Some(parent) = &launch.parent {
            let step = launch.fork.as_ref().map_or(0, |fork| fork.step);
            self.line(format!("on a copy, from step {step} of run {parent}"));
        }
    }

    fn step(&mut self, number: u32, step: &Step<'_>) -> io::Result<()> {
        let mut subtitle = String::new();
        if let Some(Exchange { request, .. }) = step.main_exchange {
            if let Some(prompt) = &request.prompt {
                self.prompt(number, prompt);
            }
            let model = request.model.as_deref().unwrap_or("no model named");
            subtitle = self.short(&format!("{model}, exchange {}", request.exchange));
        }
        self.line(format!("\n{BOLD}Step {number}{BOLD:#}  {DIM}{subtitle}{DIM:#}"));

        let calls_with_commands = step.commands.iter().filter_map(|command| command.call).collect();
        for exchange in &step.exchanges {
            self.exchange(exchange, &calls_with_commands);
        }
        for command in &step.commands {
            self.command(command)?;
        }
        for call in &step.rpc_calls {
            self.rpc_call(call);
        }
        for change in self.first_few(step.changes.iter().map(|change| self.change_text(change))) {
            self.line(format!("  {change}"));
        }
        Ok(())
    }

    /// Writes the prompt that begins the step `first`, with the range of steps that answer it.
    fn prompt(&mut self, first: u32, prompt: &str) {
        let index = self.prompts.partition_point(|(step, _)| *step < first);
        let last = match self.prompts.get(index + 1) {
            Some((next_prompts_step, _)) => next_prompts_step.saturating_sub(1),
            None => self.timeline.steps(),
        };
        let steps =
            if last > first { format!("steps {first} to {last}") } else { format!("step {first}") };
        self.line(format!("\n{BOLD}Prompt {}{BOLD:#}  {DIM}{steps}{DIM:#}", index + 1));
        let mark = format!("{CYAN}>{CYAN:#} ");
        self.block(&mark, &mark, prompt);
    }

    fn change_text(&self, change: &FileChange) -> String {
        let path = self.short(&change.path.to_string_lossy());
        let outside =
            if change.is_outside { format!(" {DIM}(outside){DIM:#}") } else { String::new() };
        format!("{} {path}{outside}", kind_word(change.kind))
    }

    /// Writes an answer and its tool calls, less the calls that are shown as commands.
    fn exchange(&mut self, exchange: &Exchange, calls_with_commands: &HashSet<(u32, usize)>) {
        let Exchange { request, answer, .. } = exchange;
        let prefix = if request.step.is_some() {
            "  ".into()
        } else {
            format!("  {DIM}{}:{DIM:#} ", self.short(&request.thread))
        };
        self.block(&prefix, &prefix, &answer.text);
        for (position, call) in answer.calls.iter().enumerate() {
            let has_command = calls_with_commands.contains(&(request.exchange, position));
            // A call whose input is code may do more than run its commands.
            let is_code = call.input.is_string();
            if !has_command || (is_code && self.is_full) {
                self.tool_call(&prefix, exchange, call);
            }
        }
        if let Some(problem) = problem_of(exchange) {
            self.line(format!("{prefix}{RED}{}{RED:#}", self.short(&problem)));
        }
    }

    fn tool_call(&mut self, prefix: &str, exchange: &Exchange, call: &ToolCall) {
        let tool = self.short(&call.name);
        let subject = self.short(&self.subject(call));
        self.line(format!("{prefix}{CYAN}{tool}{CYAN:#} {subject}"));
        if let Some(failure) = self.timeline.failure_of(exchange, &call.id) {
            let failure = failure
                .trim_start_matches("<tool_use_error>")
                .trim_end_matches("</tool_use_error>");
            let first_line = self.short(failure.lines().next().unwrap_or_default());
            self.line(format!("{prefix}  {RED}failed:{RED:#} {first_line}"));
        }
    }

    /// What a tool was used on, or else all of its input.
    fn subject(&self, call: &ToolCall) -> String {
        let project = self.timeline.record.summary.project.lossy();
        match runpen_timeline::subject_of(call, &project) {
            Some(subject) if !self.is_full => subject.to_owned(),
            _ => call.input.as_str().map_or_else(|| call.input.to_string(), str::to_owned),
        }
    }

    fn rpc_call(&mut self, call: &RpcCall<'_>) {
        let name = call.tool().or(call.request.json["method"].as_str()).unwrap_or_default();
        self.line(format!("  {BOLD}mcp{BOLD:#} {}: {}", self.short(call.server), self.short(name)));
        let Some(answer) = &call.answer else { return };
        let parts = answer["result"]["content"].as_array().into_iter().flatten();
        let mut texts: Vec<_> = parts.filter_map(|part| part["text"].as_str()).collect();
        texts.extend(answer["error"]["message"].as_str());
        self.output_block(&texts.join("\n"));
    }

    fn command(&mut self, command: &Command) -> io::Result<()> {
        let text = command.text.lossy();
        self.block(
            &format!("  {BOLD}${BOLD:#} "),
            "    ",
            if text.trim().is_empty() { &command.shell } else { &text },
        );
        for stream in [Stream::Stdout, Stream::Stderr] {
            self.output_block(&String::from_utf8_lossy(&self.timeline.output(command, stream)?));
        }
        let style = if command.exit == Some(Exit::SUCCESS) { DIM } else { RED };
        self.line(format!("    {style}{}{style:#}", self.command_facts(command).join(", ")));
        if let Some(note) = &command.note {
            self.line(format!("    {YELLOW}told the model:{YELLOW:#} {}", self.short(note)));
        }
        Ok(())
    }

    /// How a command ended and how long it took, and its folders where those are unusual.
    fn command_facts(&self, command: &Command) -> Vec<String> {
        let mut facts = vec![command.exit.map_or("not finished".into(), |exit| exit.to_string())];
        facts.extend(command.limit.map(|limit| limit.describe_hit()));
        facts.extend(command.duration_us.map(duration));
        if command.cwd != self.timeline.launch.cwd {
            facts.push(format!("in {}", self.folder_text(command.cwd.path())));
        }
        if let Some(end_cwd) = &command.end_cwd
            && *end_cwd != command.cwd
        {
            facts.push(format!("ended in {}", self.folder_text(end_cwd.path())));
        }
        facts
    }

    /// A folder's path, relative to where the run started if the folder is below that.
    fn folder_text(&self, folder: &Path) -> String {
        let shown = match folder.strip_prefix(self.timeline.launch.cwd.path()) {
            Ok(relative) if relative != Path::new("") => relative,
            _ => folder,
        };
        self.short(&shown.to_string_lossy())
    }

    /// Writes the totals, a few lists about the whole run, and whether the record is complete.
    fn closing(&mut self, changes: &[FileChange]) -> io::Result<()> {
        self.line(format!("\n{}", totals(self.timeline, changes)));
        self.text += &limit_lines(self.timeline);
        self.labelled_list("Lost `cd`s", self.lost_cds());
        self.labelled_list("MCP servers", self.servers());
        self.labelled_list("Other traffic", self.hosts());
        if let Some(options) = allow_host_options(self.timeline) {
            self.line(format!("To allow what was refused: {options}"));
        }
        self.labelled_list("Not checkpointed", self.left_out()?);
        self.labelled_list("Changed, and saved for undo", self.uncovered(Uncovered::Saved));
        self.labelled_list("Changed, and not saved", self.uncovered(Uncovered::Output));
        if let Some(line) = journal_line(self.timeline) {
            self.line(format!("Note: {}", one_line(&line, usize::MAX)));
        }
        let gaps = self.timeline.gaps();
        if gaps.is_empty() {
            self.line("Record complete");
        } else {
            self.line(format!("Record {YELLOW}incomplete{YELLOW:#}"));
            self.line(gap_lines(&gaps).trim_end());
        }
        Ok(())
    }

    /// Writes nothing if there are no `entries`.
    fn labelled_list(&mut self, label: &str, entries: Vec<String>) {
        if !entries.is_empty() {
            self.line(format!("{label}: {}", self.first_few(entries.into_iter()).join(", ")));
        }
    }

    /// The left-out paths with this content that the box changed.
    fn uncovered(&self, wanted: Uncovered) -> Vec<String> {
        let writes = self.timeline.uncovered_writes(0).into_iter();
        let found = writes.filter(|(content, _)| *content == wanted);
        found.map(|(_, path)| self.short(&path.to_string_lossy())).collect()
    }

    fn lost_cds(&self) -> Vec<String> {
        let lost = self.timeline.commands.iter().filter_map(|command| {
            let folder = self.folder_text(command.lost_cwd.as_ref()?.path());
            Some(format!("{folder} (step {})", command.during_step))
        });
        lost.collect()
    }

    fn servers(&self) -> Vec<String> {
        mcp_servers(self.timeline)
            .into_iter()
            .map(|(name, transport)| format!("{} ({transport})", self.short(&name)))
            .collect()
    }

    fn hosts(&self) -> Vec<String> {
        let hosts = traffic_by_host(self.timeline).into_iter().map(|((host, port), traffic)| {
            if traffic.refused {
                format!("{} {RED}(refused){RED:#}", self.short(&format!("{host}:{port}")))
            } else if matches!(port, 80 | 443) {
                self.short(host)
            } else {
                self.short(&format!("{host}:{port}"))
            }
        });
        hosts.collect()
    }

    fn left_out(&self) -> io::Result<Vec<String>> {
        let paths = self.timeline.left_out()?.into_iter().map(|(path, reason)| {
            format!("{} ({})", self.short(&path.to_string_lossy()), reason.describe())
        });
        Ok(paths.collect())
    }
}

/// What went wrong with an exchange, if anything did.
fn problem_of(exchange: &Exchange) -> Option<String> {
    let response = exchange.response.as_ref()?;
    Some(match (&response.ending, response.status, &exchange.answer.error) {
        (_, Some(status), Some(error)) => format!("error {status}: {error}"),
        (_, Some(status), None) if !exchange.succeeded() => format!("error {status}"),
        (Ending::Broken(reason), ..) => format!("the answer broke off: {reason}"),
        (_, None, _) => "the agent did not wait for the answer".into(),
        _ => match exchange.stop.as_ref()? {
            Stop::Done | Stop::ToolCalls => return None,
            Stop::Length => "the answer was cut at a limit on tokens".into(),
            Stop::Refused => "the model, or the provider's filter, refused".into(),
            Stop::Other(reason) => format!("the model stopped early, for the reason `{reason}`"),
        },
    })
}
