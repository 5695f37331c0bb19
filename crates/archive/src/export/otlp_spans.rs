//! A run as one trace in OTLP's JSON encoding, by OpenTelemetry's conventions for generative AI.

use std::collections::HashSet;
use std::io;

use runpen_dialect::{Answer, BodyForm, Dialect, Stop, bedrock_path};
use runpen_store::Ending;
use runpen_store::{Exit, Hash, Stream, Summary};
use runpen_timeline::{Command, Exchange, Timeline};
use serde_json::{Value, json};

use super::otlp_request::request_attributes;
use super::reply_identity::ReplyIdentity;

const SPAN_KIND_INTERNAL: u8 = 1;
const SPAN_KIND_CLIENT: u8 = 3;
const STATUS_UNSET: u8 = 0;
const STATUS_ERROR: u8 = 2;
/// The key of the span of the whole run, which is the parent of all others.
const ROOT_KEY: &str = "";
/// The one attribute that is a list. Any other JSON is exported as its text.
const FINISH_REASONS: &str = "gen_ai.response.finish_reasons";
/// Texts are cut to this length, because collectors refuse large requests.
const MAX_TEXT_CHARS: usize = 16_000;

/// The run as the body of a request to `/v1/traces`. The same run always has the same ids.
pub fn trace(run: &Timeline) -> io::Result<Value> {
    let summary = &run.record.summary;
    let calls_with_commands: HashSet<_> =
        run.commands.iter().filter_map(|command| command.call).collect();
    let mut spans = vec![run_span(run)];
    for (index, exchange) in run.exchanges.iter().enumerate() {
        spans.push(model_span(run, exchange)?);
        spans.extend(built_in_tool_spans(run, index, &calls_with_commands));
    }
    for command in &run.commands {
        spans.push(command_span(run, command)?);
    }
    let spans: Value = spans.into_iter().map(|span| span.encode(summary)).collect();
    let scope = json!({"name": "runpen", "version": env!("CARGO_PKG_VERSION")});
    let resource =
        json!({"attributes": encode_attributes(&json!({"service.name": summary.agent}))});
    Ok(json!({
        "resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": scope, "spans": spans}]}],
    }))
}

struct Span {
    /// A text that no other span of the run has. The span's id is made from it.
    key: String,
    name: String,
    kind: u8,
    /// The start and the end, in microseconds since the run began.
    times_us: [u64; 2],
    /// The type of the error, if the span failed.
    error: Option<String>,
    /// A JSON object, in which a null stands for an attribute that is left out.
    attributes: Value,
}

impl Span {
    fn for_tool(key: String, tool: &str, times_us: [u64; 2], mut attributes: Value) -> Self {
        attributes["gen_ai.operation.name"] = "execute_tool".into();
        attributes["gen_ai.tool.name"] = tool.into();
        attributes["gen_ai.tool.type"] = "function".into();
        let name = format!("execute_tool {tool}");
        Self { key, name, kind: SPAN_KIND_INTERNAL, times_us, error: None, attributes }
    }

    fn encode(self, run: &Summary) -> Value {
        let Self { key, name, kind, times_us: [start_us, end_us], error, mut attributes } = self;
        let id = |key: &str, digits: usize| {
            let hash = Hash::of(format!("{} {} {key}", run.id, run.started_us).as_bytes());
            hash.to_string()[..digits].to_owned()
        };
        let unix_nanos = |micros| run.started_us.saturating_add(micros).saturating_mul(1000);
        attributes["gen_ai.conversation.id"] = json!(run.id);
        if kind == SPAN_KIND_INTERNAL {
            attributes["gen_ai.agent.name"] = json!(run.agent);
        }
        attributes["error.type"] = json!(error);
        json!({
            "traceId": id("trace", 32),
            "spanId": id(&key, 16),
            "parentSpanId": if key == ROOT_KEY { String::new() } else { id(ROOT_KEY, 16) },
            "name": name,
            "kind": kind,
            "startTimeUnixNano": unix_nanos(start_us).to_string(),
            "endTimeUnixNano": unix_nanos(end_us.max(start_us)).to_string(),
            "attributes": encode_attributes(&attributes),
            "status": {"code": if error.is_some() { STATUS_ERROR } else { STATUS_UNSET }},
        })
    }
}

/// Turns a JSON object into OTLP's list of keys and typed values.
fn encode_attributes(object: &Value) -> Value {
    let mut attributes = Vec::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        let typed = match value {
            Value::Null => continue,
            Value::Bool(flag) => json!({"boolValue": flag}),
            Value::Number(number) if number.is_f64() => json!({"doubleValue": number}),
            Value::Number(number) => json!({"intValue": number.to_string()}),
            Value::String(text) => json!({"stringValue": text}),
            Value::Array(texts) if key == FINISH_REASONS => {
                let values: Vec<_> =
                    texts.iter().map(|text| json!({"stringValue": text})).collect();
                json!({"arrayValue": {"values": values}})
            }
            other => json!({"stringValue": other.to_string()}),
        };
        attributes.push(json!({"key": key, "value": typed}));
    }
    attributes.into()
}

fn run_span(run: &Timeline) -> Span {
    let summary = &run.record.summary;
    let usage = run.usage();
    Span {
        key: ROOT_KEY.into(),
        name: format!("invoke_agent {}", summary.agent),
        kind: SPAN_KIND_INTERNAL,
        times_us: [0, summary.duration_us],
        error: summary.exit.and_then(exit_error),
        attributes: json!({
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.provider.name": run.exchanges.first().map(provider_name),
            "gen_ai.usage.input_tokens": usage.total_input(),
            "gen_ai.usage.output_tokens": usage.output,
            "runpen.parent": summary.parent,
        }),
    }
}

fn model_span(run: &Timeline, exchange: &Exchange) -> io::Result<Span> {
    let Exchange { request, answer, .. } = exchange;
    let operation =
        if wire_dialect(exchange) == Dialect::Gemini { "generate_content" } else { "chat" };
    let model = request.model.as_deref().unwrap_or_default();
    let error = match exchange.status() {
        _ if exchange.succeeded() => answer.error.as_ref().map(|_| "provider_error".into()),
        Some(status) => Some(status.to_string()),
        None => Some("no_answer".into()),
    };
    // Some providers give no reason for an answer that ends well.
    let is_whole = exchange.response.as_ref().is_some_and(|sent| sent.ending == Ending::Complete);
    let stop = exchange.stop.as_ref().or(is_whole.then_some(&Stop::Done));
    let finish_reason = finish_reason(stop.filter(|_| error.is_none()), answer);
    let input = request
        .prompt
        .as_ref()
        .map(|prompt| json!([{"role": "user", "parts": [{"type": "text", "content": prompt}]}]));
    let output = json!([{"role": "assistant", "parts": message_parts(answer), "finish_reason": finish_reason}]);
    let url = request.url.parse::<http::Uri>().ok();
    let reply = ReplyIdentity::of(run, exchange);
    let mut span = Span {
        key: format!("exchange {}", request.exchange),
        name: format!("{operation} {model}").trim_end().into(),
        kind: SPAN_KIND_CLIENT,
        times_us: [exchange.started_us, exchange.ended_us.unwrap_or(exchange.started_us)],
        error,
        attributes: json!({
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": provider_name(exchange),
            "gen_ai.request.model": request.model,
            "gen_ai.response.id": reply.id,
            "gen_ai.response.model": reply.model,
            "gen_ai.response.time_to_first_chunk": seconds_to_first_chunk(run, exchange),
            "gen_ai.usage.input_tokens": answer.usage.total_input(),
            "gen_ai.usage.output_tokens": answer.usage.output,
            "gen_ai.usage.cache_read.input_tokens": answer.usage.cache_read,
            "gen_ai.usage.cache_write.input_tokens": answer.usage.cache_write,
            FINISH_REASONS: [finish_reason],
            // The conventions' older name for the cache's writes. A message's `finish_reason` is older too.
            "gen_ai.usage.cache_creation.input_tokens": answer.usage.cache_write,
            "gen_ai.input.messages": input,
            "gen_ai.output.messages": output,
            "server.address": url.as_ref().and_then(http::Uri::host),
            "server.port": url.as_ref().and_then(port_of),
            "runpen.step": request.step,
            "runpen.thread": request.thread,
        }),
    };
    let body = serde_json::from_slice(&run.record.body(request.body)?).unwrap_or_default();
    for (key, value) in request_attributes(&request.url, &body) {
        span.attributes[key] = value;
    }
    Ok(span)
}

fn port_of(url: &http::Uri) -> Option<u16> {
    let usual = if url.scheme()? == &http::uri::Scheme::HTTP { 80 } else { 443 };
    Some(url.port_u16().unwrap_or(usual))
}

fn seconds_to_first_chunk(run: &Timeline, exchange: &Exchange) -> Option<f64> {
    let response =
        exchange.response.as_ref().filter(|_| exchange.form == Some(BodyForm::Stream))?;
    let chunks: Vec<(u64, u64)> =
        postcard::from_bytes(&run.record.body(response.chunks).ok()?).ok()?;
    let (micros, _) = chunks.first()?;
    Some(*micros as f64 / 1e6)
}

/// The conventions' word for why the model stopped. They have `error` where no reason came.
fn finish_reason<'a>(stop: Option<&'a Stop>, answer: &Answer) -> &'a str {
    match stop {
        None => "error",
        Some(Stop::Done) if answer.calls.is_empty() => "stop",
        Some(Stop::Done | Stop::ToolCalls) => "tool_call",
        Some(Stop::Length) => "length",
        Some(Stop::Refused) => "content_filter",
        Some(Stop::Other(reason)) => reason,
    }
}

fn message_parts(answer: &Answer) -> Vec<Value> {
    let mut parts = Vec::new();
    for (kind, text) in [("reasoning", &answer.reasoning), ("text", &answer.text)] {
        if !text.is_empty() {
            parts.push(json!({"type": kind, "content": truncated(text)}));
        }
    }
    for call in &answer.calls {
        parts.push(
            json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.input}),
        );
    }
    parts
}

/// The spans of the tool calls that ran no command, in the exchange at `index`. An agent's built-in
/// tools are seen only as the time between an answer and the next request.
fn built_in_tool_spans(
    run: &Timeline,
    index: usize,
    calls_with_commands: &HashSet<(u32, usize)>,
) -> Vec<Span> {
    let exchange = &run.exchanges[index];
    let number = exchange.request.exchange;
    let next_in_thread = run.exchanges[index + 1..]
        .iter()
        .find(|later| later.request.thread == exchange.request.thread);
    let start_us = exchange.ended_us.unwrap_or(exchange.started_us);
    let end_us = next_in_thread.map_or(start_us, |next| next.started_us);
    let mut spans = Vec::new();
    for (position, call) in exchange.answer.calls.iter().enumerate() {
        if calls_with_commands.contains(&(number, position)) {
            continue;
        }
        let attributes = json!({
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.call.arguments": call.input,
            "runpen.step": exchange.request.step,
        });
        let key = format!("call {number} {position}");
        spans.push(Span {
            error: run.failure_of(exchange, &call.id).map(|_| "tool_error".into()),
            ..Span::for_tool(key, &call.name, [start_us, end_us], attributes)
        });
    }
    spans
}

fn command_span(run: &Timeline, command: &Command) -> io::Result<Span> {
    let call = command
        .call
        .and_then(|(exchange, position)| run.exchange(exchange)?.answer.calls.get(position));
    let output =
        [run.output(command, Stream::Stdout)?, run.output(command, Stream::Stderr)?].concat();
    let attributes = json!({
        "gen_ai.tool.call.id": call.map(|call| &call.id),
        "gen_ai.tool.call.arguments": {"command": truncated(&command.text.lossy())},
        "gen_ai.tool.call.result": truncated(&String::from_utf8_lossy(&output)),
        "process.exit.code": command.exit.map(Exit::code),
        "process.working_directory": command.cwd.lossy(),
        "runpen.step": command.step,
    });
    let tool = call.map_or(&command.shell, |call| &call.name);
    let times_us = [command.started_us, command.ended_us().unwrap_or(command.started_us)];
    Ok(Span {
        error: command.exit.and_then(exit_error),
        ..Span::for_tool(format!("command {}", command.number), tool, times_us, attributes)
    })
}

/// The dialect in which the provider got the request.
fn wire_dialect(exchange: &Exchange) -> Dialect {
    exchange.request.sent_as.unwrap_or(exchange.request.dialect)
}

/// Names the provider by the dialect that it speaks, as the conventions allow.
fn provider_name(exchange: &Exchange) -> &'static str {
    let path = exchange.request.url.split('?').next().unwrap_or_default();
    match wire_dialect(exchange) {
        _ if bedrock_path::model(path).is_some() => "aws.bedrock",
        Dialect::Messages => "anthropic",
        Dialect::Chat | Dialect::Responses => "openai",
        Dialect::Gemini => "gcp.gemini",
        Dialect::Converse => "aws.bedrock",
    }
}

fn exit_error(exit: Exit) -> Option<String> {
    (exit.code() != 0).then(|| exit.to_string())
}

fn truncated(text: &str) -> String {
    text.chars().take(MAX_TEXT_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_was_cut_or_refused_has_not_just_stopped() {
        let silent = Answer::default();
        let calling = Answer { calls: vec![Default::default()], ..Answer::default() };
        for (stop, answer, expected) in [
            (Some(Stop::Done), &silent, "stop"),
            (Some(Stop::Done), &calling, "tool_call"),
            (Some(Stop::Length), &calling, "length"),
            (Some(Stop::Refused), &silent, "content_filter"),
            (Some(Stop::Other("pause_turn".into())), &silent, "pause_turn"),
            (None, &silent, "error"),
        ] {
            assert_eq!(finish_reason(stop.as_ref(), answer), expected);
        }
    }
}
