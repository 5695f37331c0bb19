//! Reads and writes the requests of OpenAI Chat Completions.

use runpen_dialect::parse_arguments;
use serde_json::{Value, json};

use crate::adapter::Target;
use crate::dialects::openai;
use crate::json::{items, text, without_empty_fields};
use crate::request::{Media, Part, Request, Speaker, Tool, ToolResult, Turn};

/// The fields of a request that are translated, here or as the effort.
const TRANSLATED_FIELDS: &[&str] = &[
    "messages",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "max_tokens",
    "max_completion_tokens",
    "response_format",
    "stop",
    "reasoning_effort",
    "reasoning",
    "thinking",
    "enable_thinking",
];
/// The fields in which servers give a turn's reasoning, and want it back.
pub const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_details"];
/// The field of a call in which Google gives the signature of its reasoning.
pub const CALL_SIGNATURE_FIELD: &str = "extra_content";

pub fn read(body: &Value) -> Request {
    let mut request = Request {
        max_tokens: body["max_completion_tokens"].as_u64().or(body["max_tokens"].as_u64()),
        wants_json: text(&body["response_format"]["type"]).starts_with("json"),
        output_schema: body["response_format"]["json_schema"].get("schema").cloned(),
        ..Request::default()
    };
    for message in items(&body["messages"]) {
        read_message(&mut request, message);
    }
    for tool in items(&body["tools"]) {
        read_tool(&mut request, tool);
    }
    openai::read_tool_settings(&mut request, body);
    request.set_stop_sequences(&body["stop"]);
    request.lose_other_settings(body, TRANSLATED_FIELDS);
    request
}

fn read_tool(request: &mut Request, wire: &Value) {
    let Some(inner) = wire.get("function").or(wire.get("custom")) else {
        return request.lose_tool(text(&wire["type"]));
    };
    request.lose_strictness(inner);
    let mut tool = Tool::new(text(&inner["name"]), &inner["description"], &inner["parameters"]);
    if wire.get("function").is_none() {
        tool = openai::free_form_tool(request, tool, &inner["format"]["grammar"]["definition"]);
    }
    request.tools.push(tool);
}

fn read_message(request: &mut Request, message: &Value) {
    let mut parts = request.read_content(&message["content"], read_part);
    for call in items(&message["tool_calls"]) {
        let (name, input) = match (call.get("custom"), &call["function"]) {
            (Some(custom), Value::Null) => (&custom["name"], custom["input"].clone()),
            (_, function) => (&function["name"], parse_arguments(text(&function["arguments"]))),
        };
        parts.push(Part::call(&call["id"], text(name), input));
    }
    let is_given = |field: &Value| !text(field).is_empty() || !items(field).is_empty();
    if REASONING_FIELDS.iter().any(|field| is_given(&message[field])) {
        request.lose_reasoning();
    }
    if message["role"] == "tool" {
        let result = ToolResult::new(&message["tool_call_id"], parts);
        request.push(Speaker::User, vec![Part::Result(result)]);
    } else {
        openai::push_message(request, &message["role"], parts);
    }
}

fn read_part(request: &mut Request, part: &Value) -> Option<Part> {
    match text(&part["type"]) {
        "text" => Some(Part::text(&part["text"])),
        "refusal" => Some(Part::text(&part["refusal"])),
        "image_url" => Some(Part::Media(Media::from_url(&part["image_url"]["url"]))),
        "file" if let Some(url) = part["file"].get("file_data") => {
            Some(Part::Media(Media::from_url(url)))
        }
        kind => {
            request.lose_part(kind);
            None
        }
    }
}

pub fn write(request: &mut Request, target: &Target) -> Value {
    openai::ask_for_json(request);
    let mut messages = Vec::new();
    if let Some(system) = request.system_text() {
        messages.push(json!({"role": "system", "content": system}));
    }
    messages.extend(request.turns.iter().flat_map(write_turn));
    let tool_choice = openai::write_tool_choice(
        &request.tool_choice,
        |name| json!({"type": "function", "function": {"name": name}}),
    );
    let response_format = request.output_schema.as_ref().map(|schema| {
        let format = json!({"name": "answer", "schema": schema});
        json!({"type": "json_schema", "json_schema": format})
    });
    let any_json = request.wants_json.then(|| json!({"type": "json_object"}));
    without_empty_fields(json!({
        "messages": messages,
        "tools": Vec::from_iter(request.tools.iter().map(write_tool)),
        "tool_choice": tool_choice,
        "parallel_tool_calls": request.is_one_call_at_most.then_some(false),
        "max_tokens": request.max_tokens,
        "stop": request.stop_sequences,
        "response_format": response_format.or(any_json),
        "stream_options": {"include_usage": true},
        "model": target.model,
        "stream": true,
    }))
}

fn write_tool(tool: &Tool) -> Value {
    json!({
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema},
    })
}

fn write_media(media: &Media) -> Value {
    if media.is_image() {
        json!({"type": "image_url", "image_url": {"url": media.url()}})
    } else {
        json!({"type": "file", "file": {"filename": "document.pdf", "file_data": media.url()}})
    }
}

/// The messages of one turn: one for each tool's result, and one for the rest.
fn write_turn(turn: &Turn) -> Vec<Value> {
    let mut messages = Vec::new();
    let mut parts = Vec::new();
    let mut calls = Vec::new();
    for part in &turn.parts {
        match part {
            Part::Text(text) => parts.push(json!({"type": "text", "text": text})),
            Part::Media(media) => parts.push(write_media(media)),
            Part::Call(call) => calls.push(json!({
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.input.to_string()},
            })),
            Part::Result(result) => {
                messages.push(json!({
                    "role": "tool",
                    "tool_call_id": result.call_id,
                    "content": result.text_with_error_prefix(),
                }));
                // A tool's message holds only text.
                parts.extend(result.media().map(write_media));
            }
        }
    }
    if turn.is_model() {
        let mut message = json!({"role": "assistant", "content": write_content(&parts)});
        for (field, reasoning) in
            turn.hidden.reasoning.iter().filter_map(Value::as_object).flatten()
        {
            match calls.first_mut() {
                Some(call) if field == CALL_SIGNATURE_FIELD => call[field] = reasoning.clone(),
                _ => message[field] = reasoning.clone(),
            }
        }
        message["tool_calls"] = calls.into();
        messages.push(without_empty_fields(message));
    } else if !parts.is_empty() {
        messages.push(json!({"role": "user", "content": write_content(&parts)}));
    }
    messages
}

/// Many servers take a list of parts only if it has an image, so plain texts become one string.
fn write_content(parts: &[Value]) -> Value {
    let texts: Option<Vec<_>> = parts.iter().map(|part| part["text"].as_str()).collect();
    match texts {
        Some(texts) => texts.join("\n\n").into(),
        None => json!(parts),
    }
}
