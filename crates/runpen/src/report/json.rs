//! What `--json` prints. Scripts rely on these keys: add, but never rename or remove.

use std::io;

use runpen_store::{Ending, Exit, Status, Stream, Summary};
use runpen_timeline::{Command, Exchange, FileChange, RpcCall, Timeline};
use serde_json::{Value, json};

use crate::output::timestamp;

pub fn summary(summary: &Summary, status: Status) -> Value {
    json!({
        "id": summary.id,
        "agent": summary.agent,
        "parent": summary.parent,
        "status": status,
    "imported": summary.is_imported,
    "model": summary.model,
        "project": summary.project.lossy(),
        "title": summary.title,
        "started": timestamp(summary.started_us).to_string(),
        "duration_ms": summary.duration_us / 1000,
        "steps": summary.steps,
        "exit_code": summary.exit.map(Exit::code),
        "signal": summary.exit.and_then(Exit::signal),
    })
}

pub fn run(timeline: &Timeline, changes: &[FileChange]) -> io::Result<Value> {
    let mut value = outline(timeline)?;
    value["exchanges"] = timeline.exchanges.iter().map(exchange).collect();
    value["commands"] =
        timeline.commands.iter().map(|it| command(timeline, it)).collect::<io::Result<_>>()?;
    value["changes"] = changes
        .iter()
        .map(|it| json!({"step": it.step, "path": it.path.to_string_lossy(), "kind": it.kind, "outside": it.is_outside}))
        .collect();
    value["prompts"] =
        timeline.prompts().iter().map(|(step, text)| json!({"step": step, "text": text})).collect();
    value["lost_cds"] = timeline
        .commands
        .iter()
        .filter_map(|it| Some(json!({"step": it.step, "command": it.text.lossy(), "directory": it.lost.as_ref()?.lossy()})))
        .collect();
    value["mcp"] = timeline.rpc_calls().iter().map(rpc_call).collect();
    Ok(value)
}

/// All but what grows with each step.
pub fn outline(timeline: &Timeline) -> io::Result<Value> {
    let (gaps, left_out) = (timeline.gaps(), timeline.left_out()?);
    let mut value = summary(&timeline.run.summary, timeline.run.status);
    value["cwd"] = json!(timeline.launch.cwd.lossy());
    value["args"] = timeline.launch.args.iter().map(|arg| arg.lossy()).collect();
    value["usage"] = json!(timeline.usage());
    let container = timeline.launch.container.as_ref();
    value["box"] = json!(if timeline.launch.switches.no_box {
        "none"
    } else {
        container.map_or("bwrap", |it| &it.engine)
    });
    value["from"] = json!(timeline.launch.fork.as_ref().map(|it| it.step));
    value["image"] = json!(container.map(|it| &it.name));
    value["mcp_servers"] = super::servers(timeline)
        .iter()
        .map(|(name, transport)| json!({"name": name, "transport": transport}))
        .collect();
    value["hosts"] = super::hosts(timeline)
        .iter()
        .map(|((host, port), it)| json!({"host": host, "port": port, "requests": it.requests, "bytes": it.bytes, "refused": it.refused}))
        .collect();
    value["left_out"] = left_out
        .iter()
        .map(|(path, why)| json!({"path": path.to_string_lossy(), "reason": why.describe()}))
        .collect();
    value["coverage"] = json!({"complete": gaps.is_empty(), "gaps": gaps});
    Ok(value)
}

fn exchange(exchange: &Exchange) -> Value {
    let request = &exchange.request;
    json!({
        "exchange": request.exchange,
        "step": request.step,
        "thread": request.thread,
        "dialect": request.sent_as.unwrap_or(request.dialect),
        "agent_dialect": request.dialect,
        "model": request.model,
        "url": request.url,
        "status": exchange.status(),
        "complete": exchange.response.as_ref().is_some_and(|response| response.ending == Ending::Complete),
        "duration_ms": exchange.ended_us.map(|ended| ended.saturating_sub(exchange.started_us) / 1000),
        "prompt": request.prompt,
        "reasoning": exchange.answer.reasoning,
    "text": exchange.answer.text,
        "tool_calls": exchange.answer.calls,
        "usage": exchange.answer.usage,
        "error": exchange.answer.error,
    })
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

fn command(timeline: &Timeline, command: &Command) -> io::Result<Value> {
    Ok(json!({
        "step": command.step,
        "command": command.text.lossy(),
        "cwd": command.cwd.lossy(),
        "end_cwd": command.end_cwd.as_ref().map(|it| it.lossy()),
        "note": command.note,
        "shell": command.shell,
        "exit_code": command.exit.map(Exit::code),
        "signal": command.exit.and_then(Exit::signal),
        "duration_ms": command.duration_us.map(|micros| micros / 1000),
        "stdout": String::from_utf8_lossy(&timeline.output(command, Stream::Stdout)?),
        "stderr": String::from_utf8_lossy(&timeline.output(command, Stream::Stderr)?),
        "merged_output": command.merged,
    }))
}
