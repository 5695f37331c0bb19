//! A run as `--json` prints it. Scripts rely on these keys: add, but never rename or remove.

use std::io;

use runpen_cost::Cost;
use runpen_store::{Ending, Event, Exit, Status, Stream, Summary};
use runpen_timeline::{Command, Exchange, FileChange, RpcCall, Timeline};
use serde::ser::{Error as _, Serialize, SerializeMap, SerializeSeq, Serializer};
use serde_json::{Value, json};

use crate::network::{mcp_servers, traffic_by_host};
use crate::run_list::RunList;

/// Each run's summary, in an array.
pub fn run_list(list: &RunList) -> Value {
    list.runs.iter().map(|(run, status)| summary(run, *status)).collect()
}

/// What is known of a run without opening its log.
fn summary(summary: &Summary, status: Status) -> Value {
    let started = jiff::Timestamp::from_microsecond(summary.started_us as i64).unwrap_or_default();
    let cost = Cost::of_run(summary);
    json!({
        "id": summary.id,
        "agent": summary.agent,
        "parent": summary.parent,
        "branch": summary.branch,
        "status": status,
        "imported": summary.is_imported,
        "model": summary.model,
        "project": summary.project.lossy(),
        "title": summary.title,
        "started": started.to_string(),
        "duration_ms": summary.duration_us / 1000,
        "steps": summary.steps,
        "cost": cost.dollars(),
        "cost_details": cost,
        "exit_code": summary.exit.map(Exit::code),
        "signal": summary.exit.and_then(Exit::signal),
    })
}

/// The whole run: its [`outline`], and all that happened in its steps.
pub fn run<'a>(timeline: &'a Timeline, changes: &[FileChange]) -> io::Result<RunJson<'a>> {
    let mut run = outline(timeline)?;
    run["exchanges"] = timeline.exchanges.iter().map(exchange).collect();
    run[COMMANDS] = Value::Null;
    run["changes"] = changes.iter().map(file_change).collect();
    run["prompts"] =
        timeline.prompts().iter().map(|(step, text)| json!({"step": step, "text": text})).collect();
    run["lost_cds"] = timeline.commands.iter().filter_map(lost_cd).collect();
    run["mcp"] = timeline.rpc_calls().iter().map(rpc_call).collect();
    Ok(RunJson { timeline, commands: timeline.commands.iter().collect(), fields: run })
}

const COMMANDS: &str = "commands";

/// A run whose commands are read one at a time as it is serialised, since their output can be huge.
pub struct RunJson<'a> {
    timeline: &'a Timeline,
    commands: Vec<&'a Command>,
    /// An object, in which [`COMMANDS`] only keeps its place.
    fields: Value,
}

impl RunJson<'_> {
    /// Names the run that this one goes on from, which only the other runs can tell if the agent has
    /// resumed it by itself.
    pub fn continuing(mut self, run: Option<String>) -> Self {
        self.fields["continues"] = json!(run);
        self
    }

    /// Leaves only what belongs to `step` in the lists that grow with each step.
    pub fn only_step(mut self, step: u32) -> Self {
        for key in ["changes", "prompts", "lost_cds", "mcp"] {
            if let Some(entries) = self.fields[key].as_array_mut() {
                entries.retain(|entry| entry["step"] == step);
            }
        }
        let exchanges = self.timeline.exchanges.iter();
        let in_step = exchanges.filter(|exchange| exchange.during_step == step);
        self.fields["exchanges"] = in_step.map(exchange).collect();
        self.commands.retain(|command| self.timeline.step_of(command) == step);
        self
    }
}

impl Serialize for RunJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        for (key, value) in self.fields.as_object().into_iter().flatten() {
            match key.as_str() {
                COMMANDS => object.serialize_entry(key, &CommandsJson(self))?,
                _ => object.serialize_entry(key, value)?,
            }
        }
        object.end()
    }
}

struct CommandsJson<'a>(&'a RunJson<'a>);

impl Serialize for CommandsJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut array = serializer.serialize_seq(Some(self.0.commands.len()))?;
        for ran in &self.0.commands {
            array.serialize_element(&command(self.0.timeline, ran).map_err(S::Error::custom)?)?;
        }
        array.end()
    }
}

/// The run, without the lists that grow with each step.
pub fn outline(timeline: &Timeline) -> io::Result<Value> {
    let launch = &timeline.launch;
    let container = launch.container.as_ref();
    let back_end = match container {
        _ if launch.switches.no_box => "none",
        Some(image) => &image.engine,
        None => "bwrap",
    };
    let mut outline = summary(&timeline.record.summary, timeline.record.status);
    outline["cwd"] = json!(launch.cwd.lossy());
    outline["args"] = launch.args.iter().map(|arg| arg.lossy()).collect();
    outline["usage"] = json!(timeline.usage());
    outline["box"] = json!(back_end);
    outline["from"] =
        json!(launch.fork.as_ref().filter(|fork| !fork.adds_prompt).map(|fork| fork.step));
    outline["continues"] = json!(launch.continues);
    outline["image"] = json!(container.map(|image| &image.name));
    outline["mcp_servers"] = mcp_servers(timeline)
        .iter()
        .map(|(name, transport)| json!({"name": name, "transport": transport}))
        .collect();
    outline["limits_reached"] = json!(timeline.limits_reached);
    outline["cut_off"] = json!(timeline.cut_off_command().is_some());
    outline["stopped_by"] = json!(stopping_cap(timeline));
    outline["hosts"] = hosts(timeline);
    outline["left_out"] = timeline
        .left_out()?
        .iter()
        .map(|(path, reason)| json!({"path": path.to_string_lossy(), "reason": reason.describe()}))
        .collect();
    outline["write_journal"] = json!(timeline.has_seen_all_writes());
    outline["uncovered_changes"] = timeline
        .uncovered_writes(0)
        .iter()
        .map(|(content, path)| json!({"path": path.to_string_lossy(), "content": content}))
        .collect();
    let gaps = timeline.gaps();
    outline["coverage"] = json!({"complete": gaps.is_empty(), "gaps": gaps});
    Ok(outline)
}

/// The cap that has stopped the run, as its option with its value.
fn stopping_cap(timeline: &Timeline) -> Option<&str> {
    timeline.record.records.iter().find_map(|record| match &record.event {
        Event::Limit { option, .. } => Some(option.as_str()),
        _ => None,
    })
}

fn hosts(timeline: &Timeline) -> Value {
    let hosts = traffic_by_host(timeline).into_iter().map(|((host, port), traffic)| {
        json!({
            "host": host,
            "port": port,
            "requests": traffic.requests,
            "bytes": traffic.bytes,
            "refused": traffic.refused,
            "by_command": traffic.by_command,
        })
    });
    hosts.collect()
}

fn exchange(exchange: &Exchange) -> Value {
    let Exchange { request, response, answer, started_us, ended_us, .. } = exchange;
    json!({
        "exchange": request.exchange,
        "step": request.step,
        "thread": request.thread,
        "dialect": request.sent_as.unwrap_or(request.dialect),
        "agent_dialect": request.dialect,
        "model": request.model,
        "url": request.url,
        "status": exchange.status(),
        "complete": response.as_ref().is_some_and(|response| response.ending == Ending::Complete),
        "duration_ms": ended_us.map(|ended_us| ended_us.saturating_sub(*started_us) / 1000),
        "prompt": request.prompt,
        "reasoning": answer.reasoning,
        "text": answer.text,
        "tool_calls": answer.calls,
        "usage": answer.usage,
        "error": answer.error,
    })
}

fn command(timeline: &Timeline, command: &Command) -> io::Result<Value> {
    Ok(json!({
        "step": command.step,
        "command": command.text.lossy(),
        "cwd": command.cwd.lossy(),
        "end_cwd": command.end_cwd.as_ref().map(|cwd| cwd.lossy()),
        "note": command.note,
        "shell": command.shell,
        "exit_code": command.exit.map(Exit::code),
        "signal": command.exit.and_then(Exit::signal),
        "limit": command.limit.map(|limit| limit.kind),
        "duration_ms": command.duration_us.map(|micros| micros / 1000),
        "stdout": String::from_utf8_lossy(&timeline.output(command, Stream::Stdout)?),
        "stderr": String::from_utf8_lossy(&timeline.output(command, Stream::Stderr)?),
        "merged_output": command.merged,
    }))
}

fn file_change(change: &FileChange) -> Value {
    json!({
        "step": change.step,
        "path": change.path.to_string_lossy(),
        "kind": change.kind,
        "outside": change.is_outside,
    })
}

/// The earlier `cd` that this command shows to have been lost, if there is one.
fn lost_cd(command: &Command) -> Option<Value> {
    let directory = command.lost_cwd.as_ref()?.lossy();
    Some(json!({"step": command.step, "command": command.text.lossy(), "directory": directory}))
}

fn rpc_call(call: &RpcCall<'_>) -> Value {
    json!({
        "step": call.request.step,
        "server": call.server,
        "from": if call.request.from_server { "server" } else { "agent" },
        "method": call.request.json["method"],
        "tool": call.tool(),
        "request": call.request.json,
        "response": call.answer,
    })
}
