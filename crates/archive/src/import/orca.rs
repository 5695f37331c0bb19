//! Reads a run's folder of OrcaReplay's, as far as `show` and the viewer need it.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use runpen_agents::{AUXILIARY_THREAD, Agent, EXEC, MAIN_THREAD};
use runpen_dialect::{Answer, Dialect, ToolCall, Usage};
use runpen_files::{Dir, OsText};
use runpen_store::{
    Checkpoint, Command, Ending, Event, Exit, Gap, Launch, Moment, Record, Request, Response, Root,
    RootKind, RunReader, RunWriter, Store, Stream, Summary,
};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::orca_files::Snapshots;

const MAX_FILE_LEN: u64 = 512 << 20;

struct Reader<'a> {
    dir: &'a Dir,
    run: &'a RunWriter,
    agent: &'static dyn Agent,
    events: &'a [Value],
    /// What each event caused, by its `seq`.
    effects: HashMap<u64, Vec<&'a Value>>,
    records: Vec<Record>,
    gaps: Vec<String>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn number(value: &Value) -> u64 {
    value.as_f64().unwrap_or(0.0) as u64
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn read(folder: &Path, into: &Store) -> io::Result<RunReader> {
    let dir = Dir::open(folder)?;
    let file = |name: &str| {
        let bytes = dir.read(name, MAX_FILE_LEN).map_err(|why| {
            io::Error::other(format!("it is no run of OrcaReplay's: `{name}`: {why}"))
        })?;
        io::Result::Ok(
            runpen_files::decode_text(&bytes)
                .map_or_else(|| String::from_utf8_lossy(&bytes).into_owned(), Into::into),
        )
    };
    let manifest: Value = serde_json::from_str(&file("manifest.json")?)
        .map_err(|why| io::Error::other(format!("`manifest.json`: {why}")))?;
    let lines = file("events.jsonl")?;
    let (events, broken): (Vec<_>, Vec<_>) = lines
        .lines()
        .filter(|it| !it.trim().is_empty())
        .map(|it| serde_json::from_str(it).unwrap_or_default())
        .partition(Value::is_object);
    let name = text(&manifest["adapter"]["id"]).split('-').next().unwrap_or_default();
    let (agent, run, cwd) = (
        runpen_agents::by_program(name).unwrap_or(EXEC),
        into.create_draft()?,
        OsText::from(text(&manifest["cwd"])),
    );
    let mut effects: HashMap<_, Vec<_>> = HashMap::new();
    events.iter().for_each(|it| {
        list(&it["causes"])
            .iter()
            .for_each(|cause| effects.entry(number(cause)).or_default().push(it))
    });
    let gaps = Vec::from_iter(
        (!broken.is_empty())
            .then(|| format!("{} of the lines in `events.jsonl` cannot be read", broken.len())),
    );
    let mut reader =
        Reader { dir: &dir, run: &run, agent, events: &events, effects, records: Vec::new(), gaps };

    let starts = reader.exchanges()?;
    reader.commands(&starts)?;
    let has_files = reader.checkpoints(&starts)?;
    let mut launch = Launch {
        agent: agent.name().into(),
        program: text(&manifest["argv"][0]).into(),
        args: list(&manifest["argv"]).iter().skip(1).map(|it| text(it).into()).collect(),
        roots: vec![Root { path: cwd.clone(), kind: RootKind::Project }],
        cwd,
        ..Launch::default()
    };
    launch.switches.no_box = true;
    if !has_files {
        let changed: Vec<_> =
            reader.of_type("fs.change").map(|it| text(&it["attrs"]["path"])).take(20).collect();
        reader.gaps.push(format!(
            "the folder lacks the run's files; those said to have changed: {}",
            if changed.is_empty() { "none".into() } else { changed.join(", ") }
        ));
    }
    let ending = reader.of_type("run.end").next().map(|it| &it["attrs"]["exit_code"]);
    let exit = ending.map(|it| Exit::Code(it.as_i64().unwrap_or(1) as i32));
    let duration_us = events.iter().map(|it| number(&it["mono_us"])).max().unwrap_or(0);
    reader.records.sort_by_key(|it| it.at_us);
    reader.gaps.dedup();
    let title = reader
        .records
        .iter()
        .find_map(|it| if let Event::Request(it) = &it.event { it.prompt.clone() } else { None });
    let last = reader
        .gaps
        .iter()
        .map(|it| Event::Gap(Gap::new("imported", it)))
        .chain(exit.map(|exit| Event::End { exit }));
    run.record(&Record { at_us: 0, event: Event::Start(launch.into()) })?;
    reader
        .records
        .into_iter()
        .chain(last.map(|event| Record { at_us: duration_us, event }))
        .try_for_each(|it| run.record(&it))?;
    let started = text(&manifest["created_at"])
        .parse::<jiff::Timestamp>()
        .map_or(0, |it| it.as_microsecond().max(0) as u64);
    let title = title.unwrap_or(text(&manifest["run_id"]).into()).chars().take(200).collect();
    let summary = Summary {
        id: run.id().into(),
        started_us: started,
        title,
        steps: starts.len() as u32,
        duration_us,
        exit,
        ..Summary::default()
    };
    run.put_in_place(into, &summary)?;
    into.open_run(&summary.id)
}

impl<'a> Reader<'a> {
    fn of_type(&self, name: &'a str) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.events.iter().filter(move |it| it["type"] == name)
    }

    fn effects(&self, of: &Value, name: &str) -> Vec<&'a Value> {
        self.effects
            .get(&number(&of["seq"]))
            .into_iter()
            .flatten()
            .copied()
            .filter(|it| it["type"] == name)
            .collect()
    }

    /// By `causes` where they are given, else in order. Each has its start, since both are stamped at its end.
    fn pairs(
        &self,
        asking: &'a str,
        answering: &'a str,
    ) -> Vec<(u64, &'a Value, Option<&'a Value>)> {
        let mut uncaused = self.of_type(answering).filter(|it| list(&it["causes"]).is_empty());
        let pair = |asked: &'a Value| {
            let answer = self.effects(asked, answering).pop().or_else(|| uncaused.next());
            let took =
                answer.map_or(0, |it| number(&it["attrs"]["duration_ms"]).saturating_mul(1000));
            let by_answer = answer
                .filter(|_| asking == "model.request")
                .map(|it| number(&it["mono_us"]).saturating_sub(took));
            (number(&asked["mono_us"]).min(by_answer.unwrap_or(u64::MAX)), asked, answer)
        };
        let mut all: Vec<_> = self.of_type(asking).map(pair).collect();
        all.sort_by_key(|(start, ..)| *start);
        all
    }

    fn payload(&mut self, event: &Value) -> Vec<u8> {
        let mut payload = event["payload"].clone();
        if let Some(name) = payload["$blob"].as_str().and_then(|it| it.strip_prefix("sha256:")) {
            let bytes = self
                .dir
                .read(format!("blobs/{}/{name}", name.get(..2).unwrap_or_default()), MAX_FILE_LEN);
            let Some(bytes) = bytes.ok().filter(|it| format!("{:x}", Sha256::digest(it)) == name)
            else {
                self.gaps.push("a body is missing from `blobs`, or has changed".into());
                return Vec::new();
            };
            // A body that was text is there as a JSON string.
            let Ok(text @ Value::String(_)) = serde_json::from_slice(&bytes) else { return bytes };
            payload = text;
        }
        match payload {
            Value::Null => Vec::new(),
            Value::String(text) => text
                .strip_prefix("orca-base64:")
                .and_then(|it| BASE64_STANDARD.decode(it).ok())
                .unwrap_or(text.into()),
            other => other.to_string().into(),
        }
    }

    /// Gives when each step began.
    fn exchanges(&mut self) -> io::Result<Vec<u64>> {
        let mut starts = Vec::new();
        for (exchange, (at_us, asked, answer)) in
            (1..).zip(self.pairs("model.request", "model.response"))
        {
            let (body, path) = (self.payload(asked), text(&asked["attrs"]["path"]));
            let json = serde_json::from_slice::<Value>(&body).ok();
            let dialect =
                Dialect::recognise(path.split('?').next().unwrap_or_default(), json.as_ref())
                    .unwrap_or(Dialect::Messages);
            let conversation = dialect.read_request(&json.unwrap_or_default());
            // The headers that tell threads apart were not kept.
            let is_side = self.agent.name() != EXEC.name()
                && conversation.tools.is_empty()
                && !conversation.messages.is_empty();
            starts.extend((!is_side).then_some(at_us));
            let request = Request {
                exchange,
                step: (!is_side).then_some(starts.len() as u32),
                thread: if is_side { AUXILIARY_THREAD } else { MAIN_THREAD }.into(),
                dialect,
                sent_as: None,
                url: path.into(),
                headers: Vec::new(),
                body: self.run.request_body(&body)?,
                model: asked["attrs"]["model"].as_str().map(str::to_owned),
                prompt: self.agent.prompt_in(&conversation),
                failed_calls: Vec::new(),
                answered_by: None,
            };
            self.records.push(Record { at_us, event: Event::Request(request.into()) });
            let Some(answer) = answer else { continue };
            let mut body = self.payload(answer);
            if body.is_empty() {
                body = dialect.write_whole(&self.answer_from_attributes(answer), "", "").into();
            }
            let status =
                answer["attrs"]["status"].as_u64().and_then(|it| it.try_into().ok()).or(Some(200));
            let response = Response {
                exchange,
                status,
                headers: Vec::new(),
                body: self.run.body(&body)?,
                decoded: true,
                chunks: Default::default(),
                ending: Ending::Complete,
            };
            self.records.push(Record {
                at_us: number(&answer["mono_us"]).max(at_us),
                event: Event::Response(response),
            });
        }
        Ok(starts)
    }

    fn answer_from_attributes(&mut self, answer: &Value) -> Answer {
        self.gaps.push(
            "some answers have no body, so theirs are made up from the token counts and tool calls"
                .into(),
        );
        let call = |it: &Value| ToolCall {
            id: it["seq"].to_string(),
            name: text(&it["attrs"]["name"]).into(),
            input: it["attrs"].get("input").unwrap_or(&it["attrs"]).clone(),
        };
        let [input, output] =
            ["input_tokens", "output_tokens"].map(|it| number(&answer["attrs"][it]));
        Answer {
            calls: self.effects(answer, "tool.call").into_iter().map(call).collect(),
            usage: Usage { input, output, ..Usage::default() },
            ..Answer::default()
        }
    }

    fn commands(&mut self, starts: &[u64]) -> io::Result<()> {
        for (command, (at_us, ran, result)) in (1..).zip(self.pairs("shell.exec", "shell.result")) {
            let words: Vec<OsText> =
                list(&ran["attrs"]["argv"]).iter().map(|it| text(it).into()).collect();
            let is_shell = words.first().is_some_and(|it| it.lossy().ends_with("sh"));
            let script =
                words.get(1..).filter(|_| is_shell).and_then(|it| self.agent.command_in(it));
            let line = script.unwrap_or_else(|| {
                Vec::from_iter(words.iter().map(OsText::lossy)).join(" ").into()
            });
            let (step, cwd) = (
                starts.partition_point(|it| *it <= at_us) as u32,
                text(&ran["attrs"]["cwd"]).into(),
            );
            self.records.push(Record {
                at_us,
                event: Event::Command(Command {
                    command,
                    step,
                    shell: "sh".into(),
                    text: line,
                    cwd,
                    merged: true,
                }),
            });
            let Some(result) = result else { continue };
            let (output, at_us) = (self.payload(result), number(&result["mono_us"]).max(at_us));
            let exit = Exit::Code(result["attrs"]["exit_code"].as_i64().unwrap_or(128) as i32);
            let events = [
                Event::Output { command, stream: Stream::Stdout, body: self.run.body(&output)? },
                Event::CommandEnd { command, exit, cwd: None, note: None, lost: None },
            ];
            self.records.extend(events.map(|event| Record { at_us, event }));
        }
        Ok(())
    }

    /// Gives whether the folder has the files. What a snapshot shows belongs to the step that it was taken in,
    /// so the one before it stands for that step's start.
    fn checkpoints(&mut self, starts: &[u64]) -> io::Result<bool> {
        let (mut snapshots, mut records) =
            (Snapshots::new(self.dir, self.run.objects()), Vec::new());
        let all: Vec<_> = self.of_type("fs.snapshot").collect();
        for (at, snapshot) in all.iter().enumerate() {
            let Ok(tree) = snapshots.tree(text(&snapshot["attrs"]["tree"]), 0) else {
                return Ok(false);
            };
            let at_us = number(&snapshot["mono_us"]);
            let step_of = |next: &&Value| {
                Moment::Step(starts.partition_point(|it| *it <= number(&next["mono_us"])) as u32)
            };
            let moment = all.get(at + 1).map_or(Moment::End, step_of);
            records.push(Record {
                at_us,
                event: Event::Checkpoint(Checkpoint { moment, trees: vec![tree] }),
            });
        }
        self.records.extend(records);
        Ok(!all.is_empty())
    }
}
