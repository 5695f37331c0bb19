//! A run as a person reads it: step by step, with long things shortened.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

use runpen_agents::AUXILIARY_THREAD;
use runpen_dialect::ToolCall;
use runpen_run::quoted;
use runpen_store::{Ending, Exit, Status, Stream};
use runpen_timeline::{Command, Exchange, FileChange, RpcCall, Timeline};

use super::{gap_lines, hosts, kind_word, servers, totals};
use crate::output::{BOLD, CYAN, DIM, RED, YELLOW, duration, local_time, one_line};

const MAX_LINES: usize = 8;
const MAX_WIDTH: usize = 160;
const MAX_LISTED: usize = 12;

#[derive(Default)]
struct Step<'a> {
    exchanges: Vec<&'a Exchange>,
    commands: Vec<&'a Command>,
    rpc_calls: Vec<RpcCall<'a>>,
    changes: Vec<&'a FileChange>,
}

struct Story<'a> {
    timeline: &'a Timeline,
    prompts: Vec<(u32, &'a str)>,
    is_full: bool,
    text: String,
}

pub fn tell(timeline: &Timeline, changes: &[FileChange], is_full: bool) -> io::Result<String> {
    let mut steps: BTreeMap<u32, Step<'_>> = BTreeMap::new();
    timeline
        .exchanges
        .iter()
        .for_each(|it| steps.entry(it.during_step).or_default().exchanges.push(it));
    timeline.commands.iter().for_each(|it| {
        steps.entry(it.step.unwrap_or(it.during_step)).or_default().commands.push(it)
    });
    for call in timeline.rpc_calls().into_iter().filter(|call| is_full || call.tool().is_some()) {
        steps.entry(call.request.step).or_default().rpc_calls.push(call);
    }
    changes.iter().for_each(|it| steps.entry(it.step).or_default().changes.push(it));

    let mut story = Story { timeline, prompts: timeline.prompts(), is_full, text: String::new() };
    story.heading();
    for (number, step) in &steps {
        story.step(*number, step)?;
    }
    story.closing(changes)?;
    story.text += &super::outcome::fork_lines(timeline)?;
    Ok(story.text)
}

impl Story<'_> {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend([line.as_ref(), "\n"]);
    }

    fn short(&self, text: &str) -> String {
        one_line(text, if self.is_full { usize::MAX } else { MAX_WIDTH })
    }

    /// Lines of recorded text, with the middle of a long one left out.
    fn block(&mut self, first: &str, rest: &str, text: &str) {
        let lines: Vec<_> = text.trim_end().lines().collect();
        let left_out = if self.is_full || lines.len() <= MAX_LINES + 1 {
            0..0
        } else {
            MAX_LINES / 2..lines.len() - MAX_LINES / 2
        };
        for (number, line) in lines.iter().enumerate() {
            if !left_out.contains(&number) {
                self.line(format!(
                    "{}{}",
                    if number == 0 { first } else { rest },
                    self.short(line)
                ));
            } else if number == left_out.start {
                self.line(format!("{rest}{DIM}… {} more lines{DIM:#}", left_out.len()));
            }
        }
    }

    fn listed(&self, items: impl ExactSizeIterator<Item = String>) -> Vec<String> {
        let shown = if self.is_full { items.len() } else { items.len().min(MAX_LISTED) };
        let more = (items.len() > shown).then(|| format!("… and {} more", items.len() - shown));
        items.take(shown).chain(more).collect()
    }

    fn heading(&mut self) {
        let (summary, launch) = (&self.timeline.run.summary, &self.timeline.launch);
        let state = match (self.timeline.run.status, self.timeline.exit) {
            (Status::Finished, Some(exit)) => {
                format!("{exit} after {}", duration(summary.duration_us))
            }
            (Status::Running, _) => "running".into(),
            _ => "interrupted".into(),
        };
        let program = launch.program.path().file_name().unwrap_or_default();
        let words: Vec<_> = [program]
            .into_iter()
            .chain(launch.args.iter().map(|arg| &*arg.0))
            .map(quoted)
            .collect();
        self.line(format!(
            "{BOLD}Run {}{BOLD:#}  {}  {state}",
            summary.id,
            local_time(summary.started_us)
        ));
        self.line(self.short(&words.join(" ")));
        let unboxed = if launch.switches.no_box { ", with no box" } else { "" };
        self.line(format!("{DIM}in {}{unboxed}{DIM:#}", self.short(&launch.cwd.lossy())));
        if let Some(parent) = &launch.parent {
            self.line(format!(
                "on a copy, from step {} of run {parent}",
                launch.fork.as_ref().map_or(0, |it| it.step)
            ));
        }
    }

    fn step(&mut self, number: u32, step: &Step<'_>) -> io::Result<()> {
        let main = step.exchanges.iter().find(|exchange| exchange.request.step.is_some());
        // Titles and the like are in the JSON, and would only be noise here.
        let is_told =
            |exchange: &&&Exchange| self.is_full || exchange.request.thread != AUXILIARY_THREAD;
        let exchanges: Vec<_> = step.exchanges.iter().filter(is_told).collect();
        if exchanges.is_empty()
            && step.commands.is_empty()
            && step.rpc_calls.is_empty()
            && step.changes.is_empty()
        {
            return Ok(());
        }
        if let Some(prompt) = main.and_then(|main| main.request.prompt.as_ref()) {
            let prompts = &self.prompts;
            let at = prompts.partition_point(|(step, _)| *step < number);
            let last = prompts
                .get(at + 1)
                .map_or_else(|| self.timeline.steps(), |(next, _)| next.saturating_sub(1));
            let steps = if last > number {
                format!("steps {number} to {last}")
            } else {
                format!("step {number}")
            };
            self.line(format!("\n{BOLD}Prompt {}{BOLD:#}  {DIM}{steps}{DIM:#}", at + 1));
            let mark = format!("{CYAN}>{CYAN:#} ");
            self.block(&mark, &mark, prompt);
        }
        let about = main.map(|main| {
            format!(
                "{}, exchange {}",
                main.request.model.as_deref().unwrap_or("no model named"),
                main.request.exchange
            )
        });
        self.line(
            format!(
                "\n{BOLD}Step {number}{BOLD:#}  {DIM}{}{DIM:#}",
                self.short(&about.unwrap_or_default())
            )
            .trim_end(),
        );

        let ran: HashSet<_> = step.commands.iter().filter_map(|command| command.call).collect();
        for exchange in exchanges {
            self.exchange(exchange, &ran);
        }
        for command in &step.commands {
            self.command(command)?;
        }
        step.rpc_calls.iter().for_each(|call| self.rpc_call(call));
        let changes = step.changes.iter().map(|change| {
            let outside =
                if change.is_outside { format!(" {DIM}(outside){DIM:#}") } else { String::new() };
            format!(
                "{} {}{outside}",
                kind_word(change.kind),
                self.short(&change.path.to_string_lossy())
            )
        });
        self.listed(changes).iter().for_each(|line| self.line(format!("  {line}")));
        Ok(())
    }

    fn exchange(&mut self, exchange: &Exchange, ran: &HashSet<(u32, usize)>) {
        let (request, answer) = (&exchange.request, &exchange.answer);
        let lead = if request.step.is_some() {
            "  ".into()
        } else {
            format!("  {DIM}{}:{DIM:#} ", self.short(&request.thread))
        };
        self.block(&lead, &lead, &answer.text);
        for (index, call) in answer.calls.iter().enumerate() {
            // Code may do more than run commands.
            if !ran.contains(&(request.exchange, index)) || call.input.is_string() && self.is_full {
                self.line(format!(
                    "{lead}{CYAN}{}{CYAN:#} {}",
                    self.short(&call.name),
                    self.short(&self.subject(call))
                ));
                if let Some(failure) = self.timeline.failure_of(exchange, &call.id) {
                    let failure = failure
                        .trim_start_matches("<tool_use_error>")
                        .trim_end_matches("</tool_use_error>");
                    self.line(format!(
                        "{lead}  {RED}failed:{RED:#} {}",
                        self.short(failure.lines().next().unwrap_or_default())
                    ));
                }
            }
        }
        let problem = match (
            exchange.response.as_ref().map(|response| &response.ending),
            exchange.status(),
            &answer.error,
        ) {
            (_, Some(status), Some(error)) => format!("error {status}: {error}"),
            (_, Some(status), None) if !exchange.succeeded() => format!("error {status}"),
            (Some(Ending::Broken(why)), ..) => format!("the answer broke off: {why}"),
            (Some(_), None, _) => "the agent did not wait for the answer".into(),
            _ => return,
        };
        self.line(format!("{lead}{RED}{}{RED:#}", self.short(&problem)));
    }

    /// What a tool was used on, or else all of its input.
    fn subject(&self, call: &ToolCall) -> String {
        let project = self.timeline.run.summary.project.lossy();
        match runpen_timeline::subject_of(call, &project).filter(|_| !self.is_full) {
            Some(subject) => subject.to_owned(),
            None => call.input.as_str().map_or_else(|| call.input.to_string(), str::to_owned),
        }
    }

    fn rpc_call(&mut self, call: &RpcCall<'_>) {
        let what = call.tool().or(call.request.json["method"].as_str()).unwrap_or_default();
        self.line(format!("  {BOLD}mcp{BOLD:#} {}: {}", self.short(call.server), self.short(what)));
        let Some(answer) = &call.answer else { return };
        let parts =
            answer["result"]["content"].as_array().into_iter().flatten().map(|part| &part["text"]);
        let texts: Vec<_> =
            parts.chain([&answer["error"]["message"]]).filter_map(|it| it.as_str()).collect();
        let bar = format!("    {DIM}│{DIM:#} ");
        self.block(&bar, &bar, &texts.join("\n"));
    }

    fn command(&mut self, command: &Command) -> io::Result<()> {
        let text = command.text.lossy();
        self.block(
            &format!("  {BOLD}${BOLD:#} "),
            "    ",
            if text.trim().is_empty() { &command.shell } else { &text },
        );
        let bar = format!("    {DIM}│{DIM:#} ");
        for stream in [Stream::Stdout, Stream::Stderr] {
            self.block(
                &bar,
                &bar,
                &String::from_utf8_lossy(&self.timeline.output(command, stream)?),
            );
        }
        let style = if command.exit == Some(Exit::Code(0)) { DIM } else { RED };
        let mut facts = vec![command.exit.map_or("not finished".into(), |exit| exit.to_string())];
        facts.extend(command.duration_us.map(duration));
        if command.cwd != self.timeline.launch.cwd {
            facts.push(format!("in {}", self.folder(command.cwd.path())));
        }
        let moved = command.end_cwd.as_ref().filter(|end| **end != command.cwd);
        facts.extend(moved.map(|end| format!("ended in {}", self.folder(end.path()))));
        self.line(format!("    {style}{}{style:#}", facts.join(", ")));
        if let Some(note) = &command.note {
            self.line(format!("    {YELLOW}told the model:{YELLOW:#} {}", self.short(note)));
        }
        Ok(())
    }

    fn folder(&self, path: &Path) -> String {
        let within = path.strip_prefix(self.timeline.launch.cwd.path()).ok();
        self.short(&within.filter(|it| *it != Path::new("")).unwrap_or(path).to_string_lossy())
    }

    fn closing(&mut self, changes: &[FileChange]) -> io::Result<()> {
        self.line(format!("\n{}", totals(self.timeline, changes)));
        let hosts = hosts(self.timeline);
        let hosts = hosts.iter().map(|((host, port), used)| match (used.refused, port) {
            (true, _) => format!("{} {RED}(refused){RED:#}", self.short(&format!("{host}:{port}"))),
            (false, 80 | 443) => self.short(host),
            (false, _) => self.short(&format!("{host}:{port}")),
        });
        let left_out = self.timeline.left_out()?;
        let left_out = left_out.iter().map(|(path, why)| {
            format!("{} ({})", self.short(&path.to_string_lossy()), why.describe())
        });
        let servers = servers(self.timeline)
            .into_iter()
            .map(|(name, how)| format!("{} ({how})", self.short(&name)));
        let lost = self.timeline.commands.iter().filter_map(|it| {
            Some(format!("{} (step {})", self.folder(it.lost.as_ref()?.path()), it.during_step))
        });
        for (label, items) in [
            ("Lost `cd`s", self.listed(lost.collect::<Vec<_>>().into_iter())),
            ("MCP servers", self.listed(servers)),
            ("Other traffic", self.listed(hosts)),
            ("To allow what was refused", Vec::from_iter(super::allowing(self.timeline))),
            ("Not checkpointed", self.listed(left_out)),
        ] {
            if !items.is_empty() {
                self.line(format!("{label}: {}", items.join(", ")));
            }
        }
        match self.timeline.gaps() {
            gaps if gaps.is_empty() => self.line("Coverage: complete"),
            gaps => self.line(format!(
                "Coverage: {YELLOW}incomplete{YELLOW:#}\n{}",
                gap_lines(&gaps).trim_end()
            )),
        }
        Ok(())
    }
}
