//! Converts OrcaReplay's events to runpen's records: exchanges, commands and checkpoints.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use runpen_agents::{AUXILIARY_THREAD, Agent, EXEC, MAIN_THREAD};
use runpen_dialect::{Answer, Dialect, ToolCall, Usage};
use runpen_files::{Dir, OsText};
use runpen_store::{
    Checkpoint, Command, Ending, Event, Exit, Moment, Record, Request, Response, RunWriter, Stream,
};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::event_log::{Call, EventLog, list, number, text, time_us};
use super::snapshots::Snapshots;

/// The most that is read of any file in the run's folder, other than its snapshots.
pub const MAX_FILE_LEN: u64 = 512 << 20;
const MAX_NAMED_FILES: usize = 20;

pub struct Converted {
    /// The records between the run's start and its end, in order of time.
    pub records: Vec<Record>,
    /// A message for each thing that could not be converted.
    pub gaps: Vec<String>,
    pub steps: u32,
}

/// Converts `log`, which is of the run in `dir`. Bodies and files go into `draft` at once, and the
/// records that refer to them are returned.
pub fn convert(
    dir: &Dir,
    log: &EventLog,
    agent: &'static dyn Agent,
    draft: &RunWriter,
) -> io::Result<Converted> {
    let mut converter = Converter {
        dir,
        log,
        agent,
        draft,
        step_starts: Vec::new(),
        records: Vec::new(),
        gaps: Vec::new(),
    };
    if log.unreadable_lines > 0 {
        let count = log.unreadable_lines;
        converter.gaps.push(format!("{count} of the lines in `events.jsonl` cannot be read"));
    }
    // Exchanges come first, since they decide which step all else belongs to.
    for (exchange, call) in (1..).zip(log.model_calls()) {
        converter.add_exchange(exchange, &call)?;
    }
    for (command, call) in (1..).zip(log.shell_calls()) {
        converter.add_command(command, &call)?;
    }
    match converter.checkpoints() {
        Some(checkpoints) => converter.records.extend(checkpoints),
        None => converter.gaps.push(missing_files_message(log)),
    }
    let Converter { mut records, mut gaps, step_starts, .. } = converter;
    records.sort_by_key(|record| record.at_us);
    gaps.dedup();
    Ok(Converted { records, gaps, steps: step_starts.len() as u32 })
}

struct Converter<'a> {
    dir: &'a Dir,
    log: &'a EventLog,
    agent: &'static dyn Agent,
    draft: &'a RunWriter,
    /// When each step began, in microseconds since the run began.
    step_starts: Vec<u64>,
    records: Vec<Record>,
    gaps: Vec<String>,
}

impl Converter<'_> {
    fn add(&mut self, at_us: u64, event: Event) {
        self.records.push(Record { at_us, event });
    }

    fn step_at(&self, at_us: u64) -> u32 {
        self.step_starts.partition_point(|start_us| *start_us <= at_us) as u32
    }

    fn add_exchange(&mut self, exchange: u32, call: &Call<'_>) -> io::Result<()> {
        let request = self.request(exchange, call)?;
        let dialect = request.dialect;
        self.add(call.started_us, Event::Request(request.into()));
        if let Some(event) = call.result {
            let response = self.response(exchange, event, dialect)?;
            self.add(time_us(event).max(call.started_us), Event::Response(response));
        }
        Ok(())
    }

    /// Converts a model call's request, and starts a step if the call is on the main thread.
    fn request(&mut self, exchange: u32, call: &Call<'_>) -> io::Result<Request> {
        let attributes = &call.request["attrs"];
        let url = text(&attributes["path"]);
        let path = url.split('?').next().unwrap_or_default();
        let body = self.payload(call.request);
        let json = serde_json::from_slice::<Value>(&body).ok();
        let dialect = Dialect::recognise(path, json.as_ref()).unwrap_or(Dialect::Messages);
        let conversation = dialect.read_request(&json.unwrap_or_default());
        // OrcaReplay keeps none of the headers that tell threads apart, so this goes by the tools.
        let is_auxiliary = self.agent.name() != EXEC.name()
            && conversation.tools.is_empty()
            && !conversation.messages.is_empty();
        let step = if is_auxiliary {
            None
        } else {
            self.step_starts.push(call.started_us);
            Some(self.step_starts.len() as u32)
        };
        Ok(Request {
            exchange,
            step,
            thread: if is_auxiliary { AUXILIARY_THREAD } else { MAIN_THREAD }.into(),
            dialect,
            sent_as: None,
            url: url.into(),
            headers: Vec::new(),
            body: self.draft.request_body(&body)?,
            model: attributes["model"].as_str().map(str::to_owned),
            prompt: self.agent.prompt_in(&conversation),
            failed_calls: Vec::new(),
            answered_by: None,
        })
    }

    fn response(&mut self, exchange: u32, event: &Value, dialect: Dialect) -> io::Result<Response> {
        let mut body = self.payload(event);
        if body.is_empty() {
            self.gaps.push(
                "some answers have no body, so theirs are made up from the token counts and tool calls"
                    .into(),
            );
            body = dialect.write_whole(&self.answer_from_attributes(event), "", "").into();
        }
        let status = event["attrs"]["status"].as_u64().and_then(|status| status.try_into().ok());
        Ok(Response {
            exchange,
            status: Some(status.unwrap_or(200)),
            headers: Vec::new(),
            body: self.draft.body(&body)?,
            decoded: true,
            chunks: Default::default(),
            ending: Ending::Complete,
            unreachable_cause: None,
        })
    }

    /// What is known of an answer whose body was not kept: its tool calls and its token counts.
    fn answer_from_attributes(&self, response: &Value) -> Answer {
        let calls = self.log.effects_of(response, "tool.call").into_iter().map(|call| ToolCall {
            id: call["seq"].to_string(),
            name: text(&call["attrs"]["name"]).into(),
            input: call["attrs"].get("input").unwrap_or(&call["attrs"]).clone(),
        });
        let usage = Usage {
            input: number(&response["attrs"]["input_tokens"]),
            output: number(&response["attrs"]["output_tokens"]),
            ..Usage::default()
        };
        Answer { calls: calls.collect(), usage, ..Answer::default() }
    }

    fn add_command(&mut self, command: u32, call: &Call<'_>) -> io::Result<()> {
        let attributes = &call.request["attrs"];
        let start = Command {
            command,
            step: self.step_at(call.started_us),
            shell: "sh".into(),
            text: self.command_text(list(&attributes["argv"])),
            cwd: text(&attributes["cwd"]).into(),
            merged: true,
        };
        self.add(call.started_us, Event::Command(start));

        let Some(result) = call.result else { return Ok(()) };
        let ended_us = time_us(result).max(call.started_us);
        let output = self.payload(result);
        let body = self.draft.body(&output)?;
        let exit = Exit::Code(result["attrs"]["exit_code"].as_i64().unwrap_or(128) as i32);
        self.add(ended_us, Event::Output { command, stream: Stream::Stdout, body });
        self.add(
            ended_us,
            Event::CommandEnd { command, exit, cwd: None, note: None, lost: None, limit: None },
        );
        Ok(())
    }

    /// The script that a shell was given, or else the whole command line.
    fn command_text(&self, argv: &[Value]) -> OsText {
        let words: Vec<OsText> = argv.iter().map(|word| text(word).into()).collect();
        if let Some((program, args)) = words.split_first()
            && program.lossy().ends_with("sh")
            && let Some(script) = self.agent.command_in(args)
        {
            return script;
        }
        argv.iter().map(text).collect::<Vec<_>>().join(" ").into()
    }

    /// A checkpoint for each snapshot. `None` if there is no snapshot, or one cannot be read.
    fn checkpoints(&self) -> Option<Vec<Record>> {
        let mut snapshots = Snapshots::new(self.dir, self.draft.objects());
        let events: Vec<_> = self.log.of_type("fs.snapshot").collect();
        let mut records = Vec::new();
        for (index, event) in events.iter().enumerate() {
            let tree = snapshots.convert(text(&event["attrs"]["tree"])).ok()?;
            // A snapshot shows the changes of the step in which it was taken, so the snapshot
            // before it stands for the start of that step.
            let moment = match events.get(index + 1) {
                Some(next) => Moment::Step(self.step_at(time_us(next))),
                None => Moment::End,
            };
            let checkpoint = Checkpoint { moment, trees: vec![tree] };
            records.push(Record { at_us: time_us(event), event: Event::Checkpoint(checkpoint) });
        }
        (!records.is_empty()).then_some(records)
    }

    /// The body that an event carries, in the event itself or in the `blobs` folder.
    fn payload(&mut self, event: &Value) -> Vec<u8> {
        let payload = &event["payload"];
        let Some(hash) = payload["$blob"].as_str().and_then(|name| name.strip_prefix("sha256:"))
        else {
            return decode_payload(payload);
        };
        let Some(blob) = self.read_blob(hash) else {
            self.gaps.push("a body is missing from `blobs`, or has changed".into());
            return Vec::new();
        };
        match serde_json::from_slice(&blob) {
            // A body that was text is stored as a JSON string.
            Ok(string @ Value::String(_)) => decode_payload(&string),
            _ => blob,
        }
    }

    /// `None` if the blob is missing, or does not have this hash.
    fn read_blob(&self, hash: &str) -> Option<Vec<u8>> {
        let path = format!("blobs/{}/{hash}", hash.get(..2).unwrap_or_default());
        let blob = self.dir.read(path, MAX_FILE_LEN).ok()?;
        (hex::encode(Sha256::digest(&blob)) == hash).then_some(blob)
    }
}

fn decode_payload(payload: &Value) -> Vec<u8> {
    match payload {
        Value::Null => Vec::new(),
        Value::String(string) => string
            .strip_prefix("orca-base64:")
            .and_then(|encoded| BASE64_STANDARD.decode(encoded).ok())
            .unwrap_or_else(|| string.as_bytes().to_vec()),
        other => other.to_string().into(),
    }
}

fn missing_files_message(log: &EventLog) -> String {
    let changes = log.of_type("fs.change").take(MAX_NAMED_FILES);
    let paths: Vec<_> = changes.map(|change| text(&change["attrs"]["path"])).collect();
    let named = if paths.is_empty() { "none".into() } else { paths.join(", ") };
    format!("the folder lacks the run's files; those said to have changed: {named}")
}
