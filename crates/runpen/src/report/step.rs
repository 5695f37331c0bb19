//! One step of a run as `runpen show` prints it: the answer, the tool calls, the commands and the edits.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use runpen_dialect::{Stop, ToolCall};
use runpen_store::{Ending, Exit, Stream};
use runpen_timeline::{
    CallPosition, ChangeKind, Command, Diff, Exchange, FileDiff, RpcCall, Timeline,
};

use super::excerpts::{Extent, hunk_lines, output_lines};
use super::phrases::change_text;
use crate::output::{BOLD, CYAN, DIM, RED, YELLOW, duration, one_line};

const MAX_WIDTH: usize = 160;
/// Of a prompt, an answer or a command.
const MAX_TEXT_LINES: usize = 8;
const MAX_OUTPUT_LINES: usize = 6;
const MAX_FAILED_OUTPUT_LINES: usize = 14;
const MAX_HUNK_LINES: usize = 16;
const MAX_FILES_WITH_HUNKS: usize = 4;
pub const MAX_LISTED: usize = 12;
/// A longer file's lines are compared only if nothing is to be shortened.
const MAX_COMPARED_LEN: u64 = 256 << 10;

/// How much is shown, from the least to the most.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Detail {
    OneLine,
    /// Long things are shortened.
    Short,
    /// Nothing is shortened, and the reasoning and the tools' results are shown.
    Whole,
    /// Also the agent's own requests, and each tool's input as it was sent.
    Full,
}

impl Detail {
    fn extent(self, lines: usize) -> Extent {
        if self >= Self::Whole { Extent::WHOLE } else { Extent { lines, width: MAX_WIDTH } }
    }

    /// Recorded text on one line, safe for a terminal, and cut if it is long.
    pub fn line(self, text: &str) -> String {
        one_line(text, self.extent(1).width)
    }

    /// Lines of recorded text, less the middle of a long one. The first line starts with `first_prefix`,
    /// and the others with `prefix`.
    pub fn block(self, first_prefix: &str, prefix: &str, text: &str) -> String {
        let lines: Vec<_> = text.trim_end().lines().collect();
        let left_out = if self >= Self::Whole || lines.len() <= MAX_TEXT_LINES + 1 {
            0..0
        } else {
            MAX_TEXT_LINES / 2..lines.len() - MAX_TEXT_LINES / 2
        };
        let mut block = String::new();
        for (index, line) in lines.iter().enumerate() {
            let prefix = if index == 0 { first_prefix } else { prefix };
            if !left_out.contains(&index) {
                block += &format!("{prefix}{}\n", self.line(line));
            } else if index == left_out.start {
                block += &format!("{prefix}{DIM}… {} more lines{DIM:#}\n", left_out.len());
            }
        }
        block
    }
}

/// What is shown of one step.
#[derive(Default)]
pub struct Step<'a> {
    pub exchanges: Vec<&'a Exchange>,
    pub commands: Vec<&'a Command>,
    pub rpc_calls: Vec<RpcCall<'a>>,
    /// The step's changes, as [`changes_text`] gives them.
    pub changes: String,
}

impl<'a> Step<'a> {
    /// The first exchange of the step's main thread.
    pub fn main_exchange(&self) -> Option<&'a Exchange> {
        self.exchanges.iter().copied().find(|exchange| exchange.request.step.is_some())
    }

    /// The commands that the tool call at `position` ran, or with `None`, those that no call asked for.
    fn commands_of(&self, position: Option<CallPosition>) -> impl Iterator<Item = &'a Command> {
        self.commands.iter().copied().filter(move |command| command.call == position)
    }
}

pub struct StepWriter<'a> {
    pub timeline: &'a Timeline,
    pub detail: Detail,
    /// The results of the tool calls whose results are shown.
    pub results: HashMap<CallPosition, String>,
}

impl StepWriter<'_> {
    /// All that follows the step's heading.
    pub fn body(&self, step: &Step<'_>) -> io::Result<String> {
        let mut text = String::new();
        for exchange in &step.exchanges {
            text += &self.exchange(exchange, step)?;
        }
        for command in step.commands_of(None) {
            text += &self.command("  ", command)?;
        }
        for call in &step.rpc_calls {
            text += &self.rpc_call(call);
        }
        Ok(text + &step.changes)
    }

    /// What the step did, or else what the model said, on one line with no line feed.
    pub fn one_line(&self, step: &Step<'_>) -> String {
        const MAX_ACTS: usize = 3;
        let mut acts = Vec::new();
        for exchange in &step.exchanges {
            for (position, call) in exchange.calls() {
                let commands: Vec<_> =
                    step.commands_of(Some(position)).map(command_in_short).collect();
                if commands.is_empty() {
                    acts.push(self.call_in_short(exchange, call));
                }
                acts.extend(commands);
            }
            let problem = problem_of(exchange)
                .map(|problem| format!("{RED}{}{RED:#}", one_line(&problem, 80)));
            // Retries fail in the same way.
            acts.extend(problem.filter(|problem| acts.last() != Some(problem)));
        }
        acts.extend(step.commands_of(None).map(command_in_short));
        if acts.is_empty() {
            let mut answers =
                step.exchanges.iter().rev().map(|exchange| exchange.answer.text.trim());
            acts.extend(
                answers.find_map(|text| text.lines().next()).map(|line| one_line(line, 100)),
            );
        }
        format!("{}{}", runpen_host::first_few(acts, MAX_ACTS), step.changes)
    }

    fn call_in_short(&self, exchange: &Exchange, call: &ToolCall) -> String {
        let label = self.timeline.label_of(call);
        let failure =
            self.timeline.failure_of(exchange, &call.id).map(|_| format!(" {RED}(failed){RED:#}"));
        let [tool, subject] = [label.tool, label.subject].map(|text| one_line(&text, 50));
        format!("{CYAN}{tool}{CYAN:#} {subject}{}", failure.unwrap_or_default())
    }

    /// An answer, and then each of its tool calls or the commands that the call ran.
    fn exchange(&self, exchange: &Exchange, step: &Step<'_>) -> io::Result<String> {
        let Exchange { request, answer, .. } = exchange;
        let prefix = match request.step {
            Some(_) => "  ".into(),
            None => format!("  {DIM}{}:{DIM:#} ", self.detail.line(&request.thread)),
        };
        let mut text = String::new();
        if self.detail >= Detail::Whole {
            let thinking = format!("{prefix}{DIM}reasoning:{DIM:#} ");
            text += &self.detail.block(&thinking, &thinking, &answer.reasoning);
        }
        text += &self.detail.block(&prefix, &prefix, &answer.text);
        for (position, call) in exchange.calls() {
            let mut commands = step.commands_of(Some(position)).peekable();
            // A call whose input is code may do more than run its commands.
            if commands.peek().is_none() || call.input.is_string() && self.detail == Detail::Full {
                text += &self.tool_call(&prefix, exchange, position, call);
            }
            for command in commands {
                text += &self.command(&prefix, command)?;
            }
        }
        if let Some(problem) = problem_of(exchange) {
            text += &format!("{prefix}{RED}{}{RED:#}\n", self.detail.line(&problem));
        }
        Ok(text)
    }

    fn tool_call(
        &self,
        prefix: &str,
        exchange: &Exchange,
        position: CallPosition,
        call: &ToolCall,
    ) -> String {
        let label = self.timeline.label_of(call);
        let [tool, subject] = match self.detail {
            Detail::Full => [
                call.name.clone(),
                call.input.as_str().map_or_else(|| call.input.to_string(), Into::into),
            ],
            _ => [label.tool, label.subject],
        };
        let mut text = format!(
            "{prefix}{CYAN}{}{CYAN:#} {}\n",
            self.detail.line(&tool),
            self.detail.line(&subject)
        );
        if let Some(failure) = self.timeline.failure_of(exchange, &call.id) {
            let failure = failure
                .trim_start_matches("<tool_use_error>")
                .trim_end_matches("</tool_use_error>");
            let first_line = self.detail.line(failure.lines().next().unwrap_or_default());
            text += &format!("{prefix}  {RED}failed:{RED:#} {first_line}\n");
        }
        if let Some(result) = self.results.get(&position) {
            text += &self.output(result.as_bytes(), MAX_OUTPUT_LINES);
        }
        text
    }

    fn rpc_call(&self, call: &RpcCall<'_>) -> String {
        let name = call.tool().or(call.request.json["method"].as_str()).unwrap_or_default();
        let [server, name] = [call.server, name].map(|text| self.detail.line(text));
        let heading = format!("  {BOLD}mcp{BOLD:#} {server}: {name}\n");
        let Some(answer) = &call.answer else { return heading };
        let parts = answer["result"]["content"].as_array().into_iter().flatten();
        let mut texts: Vec<_> = parts.filter_map(|part| part["text"].as_str()).collect();
        texts.extend(answer["error"]["message"].as_str());
        heading + &self.output(texts.join("\n").as_bytes(), MAX_OUTPUT_LINES)
    }

    fn output(&self, output: &[u8], max_lines: usize) -> String {
        output_lines(output, "    ", self.detail.extent(max_lines))
    }

    fn command(&self, prefix: &str, command: &Command) -> io::Result<String> {
        let typed = command.text.lossy();
        let typed = if typed.trim().is_empty() { &command.shell } else { &*typed };
        let mut text = self.detail.block(&format!("{prefix}{BOLD}${BOLD:#} "), "    ", typed);
        let (style, max_lines) = match command.exit {
            Some(Exit::SUCCESS) => (DIM, MAX_OUTPUT_LINES),
            _ => (RED, MAX_FAILED_OUTPUT_LINES),
        };
        for stream in [Stream::Stdout, Stream::Stderr] {
            text += &self.output(&self.timeline.output(command, stream)?, max_lines);
        }
        text += &format!("    {style}{}{style:#}\n", self.command_facts(command).join(", "));
        if let Some(note) = &command.note {
            text += &format!("    {YELLOW}told the model:{YELLOW:#} {}\n", self.detail.line(note));
        }
        Ok(text)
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
    pub fn folder_text(&self, folder: &Path) -> String {
        let shown = match folder.strip_prefix(self.timeline.launch.cwd.path()) {
            Ok(relative) if relative != Path::new("") => relative,
            _ => folder,
        };
        self.detail.line(&shown.to_string_lossy())
    }
}

fn command_in_short(command: &Command) -> String {
    let text = one_line(command.text.lossy().trim(), 60);
    match command.exit {
        Some(Exit::SUCCESS) => format!("{BOLD}${BOLD:#} {text}"),
        Some(exit) => format!("{BOLD}${BOLD:#} {text} {RED}({exit}){RED:#}"),
        None => format!("{BOLD}${BOLD:#} {text} {RED}(not finished){RED:#}"),
    }
}

/// A step's changes: a line for each file with its edit below, or for [`Detail::OneLine`] their number.
pub fn changes_text(diff: &Diff<'_>, detail: Detail) -> String {
    if detail == Detail::OneLine {
        return match diff.files.len() {
            0 => String::new(),
            count => format!("  {DIM}[{} changed]{DIM:#}", runpen_host::counted(count, "file")),
        };
    }
    let Extent { lines: max_listed, width } = detail.extent(MAX_LISTED);
    let mut text = String::new();
    for (index, file) in diff.files.iter().enumerate().take(max_listed) {
        text += &format!("  {}\n", change_text(file, width));
        if detail >= Detail::Whole || index < MAX_FILES_WITH_HUNKS {
            text += &edit_text(diff, file, detail);
        }
    }
    for file in diff.outside_files.iter().take(max_listed.saturating_sub(diff.files.len())) {
        text += &format!("  {} {DIM}(outside){DIM:#}\n", change_text(file, width));
    }
    let total = diff.files.len() + diff.outside_files.len();
    if total > max_listed {
        text += &format!("  … and {} more\n", total - max_listed);
    }
    text
}

fn edit_text(diff: &Diff<'_>, file: &FileDiff, detail: Detail) -> String {
    if detail < Detail::Whole
        && (file.kind == ChangeKind::Deleted || file.size() > MAX_COMPARED_LEN)
    {
        return String::new();
    }
    match diff.patch(file) {
        Ok(patch) => hunk_lines(&patch, "    ", detail.extent(MAX_HUNK_LINES)),
        Err(error) => {
            format!("    {RED}cannot be read:{RED:#} {}\n", detail.line(&error.to_string()))
        }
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
