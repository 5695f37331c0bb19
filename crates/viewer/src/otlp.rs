//! A run as one trace in OTLP's JSON encoding, by OpenTelemetry's conventions for generative AI.

use std::collections::HashMap;
use std::io;

use runpen_dialect::Dialect;
use runpen_store::{Hash, Stream};
use runpen_timeline::{Command, Exchange, Timeline};
use serde_json::{Value, json};

const INTERNAL: u8 = 1;
const CLIENT: u8 = 3;
const ERROR: u8 = 2;
/// Collectors refuse large requests.
const MAX_TEXT_CHARS: usize = 16_000;

struct Span {
    /// Unique in the run.
    key: String,
    name: String,
    kind: u8,
    times: [u64; 2],
    error: Option<String>,
    attributes: Value,
}

fn attributes(object: &Value) -> Value {
    let pair = |(key, value): (&String, &Value)| {
        let value = match value {
            Value::Null => return None,
            Value::Number(number) => json!({"intValue": number.to_string()}),
            Value::String(text) => json!({"stringValue": text}),
            other => json!({"stringValue": other.to_string()}),
        };
        Some(json!({"key": key, "value": value}))
    };
    object.as_object().into_iter().flatten().filter_map(pair).collect()
}

fn start_of(text: &str) -> String {
    text.chars().take(MAX_TEXT_CHARS).collect()
}

/// By the wire format, as the conventions allow.
fn provider(exchange: &Exchange) -> &'static str {
    match exchange.request.sent_as.unwrap_or(exchange.request.dialect) {
        Dialect::Messages => "anthropic",
        Dialect::Chat | Dialect::Responses => "openai",
        Dialect::Gemini => "gcp.gemini",
    }
}

fn chat(exchange: &Exchange) -> Span {
    let Exchange { request, answer, .. } = exchange;
    let operation = if provider(exchange) == "gcp.gemini" { "generate_content" } else { "chat" };
    let texts = [("reasoning", &answer.reasoning), ("text", &answer.text)]
        .into_iter()
        .filter(|(_, it)| !it.is_empty());
    let calls = answer.calls.iter().map(
        |it| json!({"type": "tool_call", "id": it.id, "name": it.name, "arguments": it.input}),
    );
    let parts: Value = texts
        .map(|(kind, it)| json!({"type": kind, "content": start_of(it)}))
        .chain(calls)
        .collect();
    let finish = if !exchange.succeeded() {
        "error"
    } else if answer.calls.is_empty() {
        "stop"
    } else {
        "tool_call"
    };
    Span {
        key: format!("exchange {}", request.exchange),
        name: format!("{operation} {}", request.model.as_deref().unwrap_or_default())
            .trim_end()
            .into(),
        kind: CLIENT,
        times: [exchange.started_us, exchange.ended_us.unwrap_or(exchange.started_us)],
        error: (!exchange.succeeded())
            .then(|| exchange.status().map_or("no_answer".into(), |it| it.to_string())),
        attributes: json!({
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": provider(exchange),
            "gen_ai.request.model": request.model,
            "gen_ai.usage.input_tokens": answer.usage.all_input(),
            "gen_ai.usage.output_tokens": answer.usage.output,
            "gen_ai.usage.cache_read.input_tokens": answer.usage.cache_read,
            "gen_ai.usage.cache_creation.input_tokens": answer.usage.cache_write,
            "gen_ai.input.messages": request.prompt.as_ref().map(|it| json!([{"role": "user", "parts": [{"type": "text", "content": it}]}])),
            "gen_ai.output.messages": [{"role": "assistant", "parts": parts, "finish_reason": finish}],
            "server.address": request.url.parse::<http::Uri>().ok().and_then(|it| it.host().map(str::to_owned)),
            "runpen.step": request.step,
            "runpen.thread": request.thread,
        }),
    }
}

fn tool(key: String, name: &str, times: [u64; 2], mut attributes: Value) -> Span {
    (attributes["gen_ai.operation.name"], attributes["gen_ai.tool.name"]) =
        ("execute_tool".into(), name.into());
    Span {
        key,
        name: format!("execute_tool {name}"),
        kind: INTERNAL,
        times,
        error: None,
        attributes,
    }
}

fn command(run: &Timeline, command: &Command) -> io::Result<Span> {
    let call = command.call.and_then(|(exchange, at)| run.exchange(exchange)?.answer.calls.get(at));
    let output =
        [run.output(command, Stream::Stdout)?, run.output(command, Stream::Stderr)?].concat();
    let attributes = json!({
        "gen_ai.tool.call.id": call.map(|it| &it.id),
        "gen_ai.tool.call.arguments": {"command": start_of(&command.text.lossy())},
        "gen_ai.tool.call.result": start_of(&String::from_utf8_lossy(&output)),
        "process.exit.code": command.exit.map(|it| it.code()),
        "process.working_directory": command.cwd.lossy(),
        "runpen.step": command.step,
    });
    let (name, times) = (
        call.map_or(&command.shell, |it| &it.name),
        [command.started_us, command.ended_us().unwrap_or(command.started_us)],
    );
    let error = command.exit.filter(|it| it.code() != 0).map(|it| it.to_string());
    Ok(Span { error, ..tool(format!("command {}", command.number), name, times, attributes) })
}

/// The same run always has the same ids.
pub fn spans(run: &Timeline) -> io::Result<Value> {
    let summary = &run.run.summary;
    let mut all = vec![Span {
        key: String::new(),
        name: format!("invoke_agent {}", summary.agent),
        kind: INTERNAL,
        times: [0, summary.duration_us],
        error: summary.exit.filter(|it| it.code() != 0).map(|it| it.to_string()),
        attributes: json!({
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": summary.agent,
            "gen_ai.provider.name": run.exchanges.first().map(provider),
            "gen_ai.usage.input_tokens": run.usage().all_input(),
            "gen_ai.usage.output_tokens": run.usage().output,
            "runpen.parent": summary.parent,
        }),
    }];
    let by_call: HashMap<_, _> = run.commands.iter().map(|it| (it.call, it)).collect();
    for (place, exchange) in run.exchanges.iter().enumerate() {
        all.push(chat(exchange));
        // An agent's own tools are seen only as the time between an answer and the next request.
        let (number, start) =
            (exchange.request.exchange, exchange.ended_us.unwrap_or(exchange.started_us));
        let next = run.exchanges[place + 1..]
            .iter()
            .find(|it| it.request.thread == exchange.request.thread);
        for (at, call) in exchange
            .answer
            .calls
            .iter()
            .enumerate()
            .filter(|(at, _)| !by_call.contains_key(&Some((number, *at))))
        {
            let attributes = json!({"gen_ai.tool.call.id": call.id, "gen_ai.tool.call.arguments": call.input, "runpen.step": exchange.request.step});
            let span = tool(
                format!("call {number} {at}"),
                &call.name,
                [start, next.map_or(start, |it| it.started_us)],
                attributes,
            );
            all.push(Span {
                error: run.failure_of(exchange, &call.id).map(|_| "tool_error".into()),
                ..span
            });
        }
    }
    all.extend(run.commands.iter().map(|it| command(run, it)).collect::<io::Result<Vec<_>>>()?);

    let id = |key: &str| {
        Hash::of(format!("{} {} {key}", summary.id, summary.started_us).as_bytes()).to_string()
    };
    let write = |Span { key, name, kind, times, error, attributes: mut own }| {
        let [start, end] = [times[0], times[1].max(times[0])]
            .map(|it| summary.started_us.saturating_add(it).saturating_mul(1000).to_string());
        (own["gen_ai.conversation.id"], own["error.type"]) = (json!(summary.id), json!(error));
        json!({
            "traceId": id("trace")[..32], "spanId": id(&key)[..16], "parentSpanId": if key.is_empty() { String::new() } else { id("")[..16].into() },
            "name": name, "kind": kind, "startTimeUnixNano": start, "endTimeUnixNano": end,
            "attributes": attributes(&own), "status": {"code": error.map_or(0, |_| ERROR)},
        })
    };
    let scope = json!({"name": "runpen", "version": env!("CARGO_PKG_VERSION")});
    let resource = json!({"attributes": attributes(&json!({"service.name": summary.agent}))});
    Ok(
        json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": scope, "spans": Value::from_iter(all.into_iter().map(write))}]}]}),
    )
}
