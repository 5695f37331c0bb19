//! Turns a run into the lines that a search looks through, step by step.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;

use runpen_agents::{AUXILIARY_THREAD, AgentKind};
use runpen_store::Stream;
use runpen_timeline::{CallPosition, Command, Exchange, Timeline, strings_in};
use serde_json::Value;

use crate::block::{Block, BlockWriter, Kind};

/// A run's text. `damage` is the first error, if a part of the run could not be read.
pub struct RunText {
    pub blocks: Vec<Block>,
    pub damage: Option<io::Error>,
}

/// What belongs to one step.
#[derive(Default)]
struct Step<'a> {
    prompt: Option<&'a str>,
    exchanges: Vec<&'a Exchange>,
    commands: Vec<&'a Command>,
    paths: Vec<String>,
}

struct Extractor<'a> {
    run: &'a Timeline,
    /// The calls that are searched as commands, and not as tools.
    shell_calls: HashSet<CallPosition>,
    results: HashMap<CallPosition, String>,
    writer: BlockWriter,
    damage: Option<io::Error>,
}

pub fn text_of(run: &Timeline) -> RunText {
    let shell_calls: HashSet<_> = run.commands.iter().filter_map(|command| command.call).collect();
    let results = run.tool_results(|position| !shell_calls.contains(&position));
    let damage = run.record.is_damaged.then(|| io::Error::other("its log is damaged"));
    let mut extractor =
        Extractor { run, shell_calls, results, writer: BlockWriter::default(), damage };
    // A prompt or a shell's command is on the command line too, and would be found twice.
    if run.prompts().is_empty() && run.agent.kind() != AgentKind::UserShell {
        extractor.add(0, Kind::Command, run.launch.command_line().as_bytes());
    }
    for (number, step) in extractor.steps() {
        extractor.add_step(number, &step);
    }
    if let Some((command, _, output)) = run.fork_check() {
        extractor.add(run.steps(), Kind::Command, command.as_bytes());
        let output = extractor.or_nothing(run.record.body(output));
        extractor.add(run.steps(), Kind::Output, &output);
    }
    RunText { blocks: extractor.writer.finish(), damage: extractor.damage }
}

impl<'a> Extractor<'a> {
    fn steps(&mut self) -> BTreeMap<u32, Step<'a>> {
        let run = self.run;
        let mut steps = BTreeMap::<u32, Step<'a>>::new();
        for (number, prompt) in run.prompts() {
            steps.entry(number).or_default().prompt = Some(prompt);
        }
        for exchange in &run.exchanges {
            if exchange.request.thread != AUXILIARY_THREAD {
                steps.entry(exchange.during_step).or_default().exchanges.push(exchange);
            }
        }
        for command in &run.commands {
            steps.entry(run.step_of(command)).or_default().commands.push(command);
        }
        for change in self.or_nothing(run.changes()) {
            if !change.is_outside {
                let path = change.path.to_string_lossy().into();
                steps.entry(change.step).or_default().paths.push(path);
            }
        }
        steps
    }

    fn add_step(&mut self, number: u32, step: &Step<'_>) {
        let prompt = self.run.whole_prompt(number, step.prompt.unwrap_or_default());
        self.add(number, Kind::Prompt, prompt.as_bytes());
        for exchange in &step.exchanges {
            let answer = &exchange.answer;
            self.add(number, Kind::Reasoning, answer.reasoning.as_bytes());
            self.add(number, Kind::Answer, answer.text.as_bytes());
            self.add(number, Kind::Answer, answer.error.as_deref().unwrap_or_default().as_bytes());
            for (position, call) in exchange.calls() {
                if !self.shell_calls.contains(&position) {
                    self.add_tool_call(number, &call.name, &call.input);
                    let result = self.results.remove(&position).unwrap_or_default();
                    self.add(number, Kind::Output, result.as_bytes());
                }
            }
        }
        for command in &step.commands {
            self.add(number, Kind::Command, command.text.bytes());
            for stream in [Stream::Stdout, Stream::Stderr] {
                let output = self.or_nothing(self.run.output(command, stream));
                self.add(number, Kind::Output, &output);
            }
        }
        for path in &step.paths {
            self.add(number, Kind::Path, path.as_bytes());
        }
    }

    /// The tool's name shares a line with the first text of its input, which is usually a path.
    fn add_tool_call(&mut self, step: u32, name: &str, input: &Value) {
        let mut texts = Vec::new();
        match input {
            // Code has its line breaks spelled out, as in the patch that it applies.
            Value::String(_) => texts.push(strings_in(input)),
            _ => collect_texts(input, &mut texts),
        }
        self.add(step, Kind::Tool, format!("{name} {}", texts.join("\n")).as_bytes());
    }

    fn add(&mut self, step: u32, kind: Kind, text: &[u8]) {
        // A line that a terminal would write over has been printed all the same.
        let mut previous: &[u8] = &[];
        for part in text.split(|byte| *byte == b'\r') {
            if part != std::mem::replace(&mut previous, part) {
                let part = part.strip_prefix(b"\n").unwrap_or(part);
                runpen_ansi::for_each_line(part, |line| {
                    self.writer.add_line(step, kind, line.text())
                });
            }
        }
    }

    fn or_nothing<T: Default>(&mut self, read: io::Result<T>) -> T {
        read.unwrap_or_else(|error| {
            self.damage.get_or_insert(error);
            T::default()
        })
    }
}

fn collect_texts(value: &Value, texts: &mut Vec<String>) {
    match value {
        Value::String(text) => texts.push(text.clone()),
        Value::Array(elements) => elements.iter().for_each(|element| collect_texts(element, texts)),
        Value::Object(fields) => fields.values().for_each(|field| collect_texts(field, texts)),
        _ => {}
    }
}
