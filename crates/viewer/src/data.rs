//! What the page is told of a run. `page/types.d.ts` has the shapes.

use std::collections::HashMap;
use std::io;

use runpen_agents::AUXILIARY_THREAD;
use runpen_dialect::{Role, ToolCall};
use runpen_snapshot::patch;
use runpen_store::{Body, Exit, Stream};
use runpen_timeline::{ChangeKind, Command, Edit, Exchange, Timeline};
use serde_json::{Value, json};

const MAX_LINE_CHARS: usize = 160;
const MAX_TEXT_LEN: usize = 200_000;
const MAX_PATCHES: usize = 300;

pub struct View {
    pub run: Timeline,
    history: Vec<Edit>,
    /// By the exchange that they are shown with; 0 stands for the time before the first.
    commands: HashMap<u32, Vec<usize>>,
    /// The last exchange of each step, which is shown with the step's changes.
    closing: HashMap<u32, u32>,
}

fn line(text: &str) -> String {
    text.trim().chars().take(MAX_LINE_CHARS).collect()
}

/// Its start and its end, if it is very long.
fn shortened(bytes: &[u8]) -> String {
    let (text, half) = (String::from_utf8_lossy, MAX_TEXT_LEN / 2);
    match bytes.len().checked_sub(MAX_TEXT_LEN) {
        Some(left) if left > 0 => format!(
            "{}\n… {left} bytes are not shown …\n{}",
            text(&bytes[..half]),
            text(&bytes[half + left..])
        ),
        _ => text(bytes).into(),
    }
}

fn gist(call: &ToolCall, project: &str) -> String {
    runpen_timeline::subject_of(call, project)
        .or(call.input.as_str())
        .map_or_else(|| line(&call.input.to_string()), line)
}

/// Among its answer's tool calls. One that no call asked for comes after them.
fn place_of(command: &Command) -> usize {
    command.call.map_or(u32::MAX as usize, |(_, at)| at)
}

impl View {
    pub fn new(run: Timeline, history: Vec<Edit>) -> Self {
        let closing: HashMap<_, _> = run
            .exchanges
            .iter()
            .filter_map(|it| Some((it.request.step?, it.request.exchange)))
            .collect();
        let mut commands = HashMap::<_, Vec<_>>::new();
        for (at, it) in run.commands.iter().enumerate() {
            let exchange =
                it.call.map(|(exchange, _)| exchange).or(closing.get(&it.during_step).copied());
            commands.entry(exchange.unwrap_or(0)).or_default().push(at);
        }
        Self { run, history, commands, closing }
    }

    fn commands_of(&self, exchange: u32) -> impl Iterator<Item = &Command> {
        self.commands.get(&exchange).into_iter().flatten().map(|at| &self.run.commands[*at])
    }

    fn edits_of(&self, exchange: u32) -> &[Edit] {
        let step = match self.run.exchange(exchange) {
            Some(it) => it.request.step.filter(|it| self.closing.get(it) == Some(&exchange)),
            None => Some(0),
        };
        step.map_or(&[], |step| {
            &self.history[self.history.partition_point(|it| it.step < step)
                ..self.history.partition_point(|it| it.step <= step)]
        })
    }

    /// The exchanges' numbers, after 0 if anything happened before the first.
    pub fn numbers(&self) -> impl Iterator<Item = u32> {
        let has_start = self.commands_of(0).next().is_some() || !self.edits_of(0).is_empty();
        has_start
            .then_some(0)
            .into_iter()
            .chain(self.run.exchanges.iter().map(|it| it.request.exchange))
    }

    /// Adds the timeline's rows to what else is known of the run.
    pub fn overview(&self, mut known: Value) -> Value {
        let mut openings = Vec::new();
        known["rows"] = self.numbers().map(|it| self.row(it, &mut openings)).collect();
        let mut providers = std::collections::BTreeMap::new();
        self.run
            .exchanges
            .iter()
            .filter_map(|it| it.request.url.split_once("://")?.1.split('/').next())
            .for_each(|host| *providers.entry(host).or_insert(0) += 1);
        known["providers"] = json!(providers);
        known["files"] = self
            .run
            .net_changes(self.history.iter())
            .iter()
            .filter_map(ChangeKind::of)
            .count()
            .into();
        known
    }

    /// Sub-agents share their thread's name, and are told apart by how their conversations open.
    fn lane(&self, exchange: &Exchange, openings: &mut Vec<Vec<String>>) -> usize {
        if exchange.request.step.is_some()
            || [AUXILIARY_THREAD, "compaction"].contains(&&*exchange.request.thread)
        {
            return 0;
        }
        let messages = self.run.conversation(exchange).unwrap_or_default().messages.into_iter();
        let opening: Vec<_> = messages
            .take_while(|it| it.role != Role::Assistant)
            .filter(|it| it.role == Role::User)
            .flat_map(|it| it.texts)
            .collect();
        1 + openings.iter().position(|it| *it == opening).unwrap_or_else(|| {
            openings.push(opening);
            openings.len() - 1
        })
    }

    fn row(&self, number: u32, openings: &mut Vec<Vec<String>>) -> Value {
        let exchange = self.run.exchange(number);
        let (commands, answer) =
            (Vec::from_iter(self.commands_of(number)), exchange.map(|it| &it.answer));
        let calls = answer.into_iter().flat_map(|it| it.calls.iter().enumerate());
        let tools =
            calls.filter(|(at, _)| commands.iter().all(|it| it.call != Some((number, *at))));
        let project = self.run.launch.roots.first().map(|it| it.path.lossy()).unwrap_or_default();
        let ran = commands.iter().map(|it| (place_of(it), ["$".into(), line(&it.text.lossy())]));
        let mut acts: Vec<_> =
            tools.map(|(at, it)| (at, [it.name.clone(), gist(it, &project)])).chain(ran).collect();
        acts.sort_by_key(|(at, _)| *at);
        let started = exchange.map_or(0, |it| it.started_us);
        json!({
            "exchange": number,
            "step": exchange.map_or(Some(0), |it| it.request.step),
            "thread": exchange.map_or("main", |it| &it.request.thread),
            "lane": exchange.map_or(0, |it| self.lane(it, openings)),
            "prompt": exchange.and_then(|it| it.request.prompt.as_deref()).map(line),
            "text": answer.map(|it| line(it.error.as_ref().unwrap_or(&it.text))),
            "acts": Vec::from_iter(acts.iter().map(|(_, it)| it)),
            "failed": commands.iter().any(|it| it.exit.is_some_and(|it| it != Exit::Code(0))) || exchange.is_some_and(|it| it.response.is_some() && !it.succeeded()),
            "files": self.run.net_changes(self.edits_of(number).iter()).iter().filter_map(ChangeKind::of).count(),
            "usage": answer.map(|it| it.usage).unwrap_or_default(),
            "model_ms": exchange.and_then(|it| it.ended_us).map_or(0, |it| it.saturating_sub(started) / 1000),
            "command_ms": commands.iter().filter_map(|it| it.duration_us).fold(0, u64::saturating_add) / 1000,
        })
    }

    pub fn detail(&self, number: u32) -> io::Result<Value> {
        let (exchange, commands) =
            (self.run.exchange(number), Vec::from_iter(self.commands_of(number)));
        let command = |it: &&Command| {
            let [stdout, stderr] = [Stream::Stdout, Stream::Stderr]
                .map(|stream| self.run.output(it, stream).map(|it| shortened(&it)));
            let (exit, ms) = (it.exit.map(|it| it.to_string()), it.duration_us.map(|it| it / 1000));
            Ok(
                json!({"place": place_of(it), "text": it.text.lossy(), "cwd": it.cwd.lossy(), "exit": exit, "ms": ms, "stdout": stdout?, "stderr": stderr?, "note": it.note}),
            )
        };
        let tool = |(exchange, (at, call)): (&Exchange, (usize, &ToolCall))| {
            let is_command = commands.iter().any(|it| it.call == Some((number, at)))
                && self.run.agent.shell_command(call).is_some();
            let result = (!is_command).then(|| self.run.result_of(exchange, &call.id))?;
            let failed = result.as_ref().is_some_and(|it| it.is_error);
            Some(
                json!({"place": at, "name": call.name, "input": call.input, "result": result.map(|it| shortened(it.text.as_bytes())), "failed": failed}),
            )
        };
        let tools = exchange
            .into_iter()
            .flat_map(|it| std::iter::repeat(it).zip(it.answer.calls.iter().enumerate()));
        let mut value = json!({
            "tools": Vec::from_iter(tools.filter_map(tool)),
            "commands": commands.iter().map(command).collect::<io::Result<Value>>()?,
            "patches": self.patches_of(self.edits_of(number))?,
        });
        if let Some(it @ Exchange { request, answer, .. }) = exchange {
            value["call"] = json!({
                "model": request.model, "url": request.url, "status": it.status(), "prompt": request.prompt,
                "reasoning": answer.reasoning, "text": answer.text, "error": answer.error,
            });
        }
        Ok(value)
    }

    pub fn patches(&self) -> io::Result<Value> {
        self.patches_of(&self.history)
    }

    fn patches_of(&self, edits: &[Edit]) -> io::Result<Value> {
        let mut all = Vec::new();
        for is_outside in [false, true] {
            for change in
                self.run.net_changes(edits.iter().filter(|it| it.cause.is_outside() == is_outside))
            {
                let Some(kind) = ChangeKind::of(&change) else { continue };
                let patch = (all.len() < MAX_PATCHES)
                    .then(|| patch(&self.run.run.objects, &change))
                    .transpose()?;
                let text = patch
                    .as_ref()
                    .map(|it| it.counts.map_or(String::new(), |_| shortened(&it.text)));
                all.push(json!({"path": change.path.to_string_lossy(), "kind": kind, "outside": is_outside, "counts": patch.and_then(|it| it.counts), "text": text}));
            }
        }
        Ok(all.into())
    }

    /// The exact request, or the answer.
    pub fn body(&self, number: u32, is_request: bool) -> io::Result<String> {
        let of = |it: &Exchange| {
            if is_request { Some(it.request.body) } else { Some(it.response.as_ref()?.body) }
        };
        let body: Body = self.run.exchange(number).and_then(of).unwrap_or_default();
        Ok(String::from_utf8_lossy(&self.run.run.body(body)?).into())
    }

    /// What the page asks for below the run's own address.
    pub fn answer(&self, path: &[&str]) -> io::Result<Option<Value>> {
        let number = path.first().and_then(|it| it.parse().ok());
        Ok(Some(match (path, number) {
            (["patches"], _) => self.patches()?,
            (["details"], _) => {
                self.numbers().map(|it| self.detail(it)).collect::<io::Result<_>>()?
            }
            ([_], Some(number)) => self.detail(number)?,
            ([_, side @ ("request" | "response")], Some(number)) => {
                self.body(number, *side == "request")?.into()
            }
            _ => return Ok(None),
        }))
    }
}
