//! Reads and writes the requests of OpenAI Responses.

use runpen_dialect::parse_arguments;
use serde_json::{Value, json};

use super::client_tools;
use crate::adapter::Target;
use crate::dialects::openai;
use crate::json::{items, text, without_empty_fields};
use crate::request::{Media, Part, Request, Speaker, Tool, ToolChoice, ToolResult, Turn};

/// Starts a summary that runpen had another model write. Such a summary stands in the field that
/// would hold OpenAI's encrypted one.
pub const PLAIN_SUMMARY_PREFIX: &str = "A summary of the conversation so far:\n";
const SUMMARY_PROMPT: &str = "Call no tool. Write a summary of this conversation from which the \
    work can go on: the task, what has been done and learnt, and what is left.";
/// Starts every text that OpenAI has encrypted.
const ENCRYPTED_PREFIX: &str = "gAAAA";
/// OpenAI refuses a lower `max_output_tokens`.
const MIN_OUTPUT_TOKENS: u64 = 16;
/// The fields of a request that are translated, here or as the effort.
const TRANSLATED_FIELDS: &[&str] = &[
    "instructions",
    "input",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "max_output_tokens",
    "text",
    "reasoning",
];

pub fn read(body: &Value) -> Request {
    let mut request = Request {
        max_tokens: body["max_output_tokens"].as_u64(),
        wants_json: text(&body["text"]["format"]["type"]).starts_with("json"),
        output_schema: body["text"]["format"].get("schema").cloned(),
        ..Request::default()
    };
    request.push_system(vec![Part::text(&body["instructions"])]);
    read_tools(&mut request, &body["tools"], "");
    match &body["input"] {
        Value::String(prompt) => request.push(Speaker::User, vec![Part::Text(prompt.clone())]),
        input => items(input).iter().for_each(|item| read_item(&mut request, item)),
    }
    openai::read_tool_settings(&mut request, body);
    if request.is_summary {
        request.tool_choice = ToolChoice::None;
    }
    request.lose_other_settings(body, TRANSLATED_FIELDS);
    request.lose_other_settings(&body["text"], &["format"]);
    request.lose_other_settings(&body["reasoning"], &["effort"]);
    request
}

fn full_name(namespace: &str, name: &str) -> String {
    match namespace {
        "" | "functions" => name.into(),
        _ => format!("{namespace}.{name}"),
    }
}

fn read_tools(request: &mut Request, tools: &Value, namespace: &str) {
    for wire in items(tools) {
        let name = text(&wire["name"]);
        let tool =
            Tool::new(&full_name(namespace, name), &wire["description"], &wire["parameters"]);
        match text(&wire["type"]) {
            "namespace" => read_tools(request, &wire["tools"], name),
            "function" => {
                request.lose_strictness(wire);
                request.tools.push(tool);
            }
            "custom" => {
                let tool = openai::free_form_tool(request, tool, &wire["format"]["definition"]);
                request.tools.push(tool);
            }
            _ if let Some(function) = client_tools::as_function(wire) => {
                request.tools.push(function)
            }
            kind if client_tools::is_run_by_provider(kind) => request.lose_tool(kind),
            kind => request.lose_undescribed_tool(kind),
        }
    }
}

fn read_item(request: &mut Request, item: &Value) {
    match item["type"].as_str().unwrap_or("message") {
        "message" | "agent_message" => {
            let parts = request.read_content(&item["content"], read_part);
            openai::push_message(request, &item["role"], parts);
        }
        "function_call" => push_call(request, item, parse_arguments(text(&item["arguments"]))),
        "custom_tool_call" => push_call(request, item, item["input"].clone()),
        _ if let Some((name, input)) = client_tools::read_call(item) => {
            request.push(Speaker::Model, vec![Part::call(&item["call_id"], name, input)]);
        }
        "function_call_output"
        | "custom_tool_call_output"
        | "local_shell_call_output"
        | "apply_patch_call_output" => {
            let parts = request.read_content(&item["output"], read_part);
            push_result(request, item, parts);
        }
        "shell_call_output" => {
            push_result(request, item, vec![Part::Text(client_tools::shell_output(item))]);
        }
        "computer_call_output" => {
            let screenshot = Vec::from_iter(read_part(request, &item["output"]));
            push_result(request, item, screenshot);
        }
        "additional_tools" => read_tools(request, &item["tools"], ""),
        "tool_search_output" => read_found_tools(request, item),
        "reasoning" => request.lose_reasoning(),
        "compaction" if text(&item["encrypted_content"]).starts_with(PLAIN_SUMMARY_PREFIX) => {
            request.push(Speaker::User, vec![Part::text(&item["encrypted_content"])]);
        }
        "compaction" => {
            request.lose("OpenAI's encrypted summary of the history before a compaction")
        }
        "compaction_trigger" => {
            request.is_summary = true;
            request.push(Speaker::User, vec![Part::Text(SUMMARY_PROMPT.into())]);
        }
        kind => request.lose_part(kind),
    }
}

/// The tools that a search found are offered from then on.
fn read_found_tools(request: &mut Request, item: &Value) {
    let known = request.tools.len();
    read_tools(request, &item["tools"], "");
    if item["execution"] != "server" && item["call_id"].is_string() {
        let found = Vec::from_iter(request.tools[known..].iter().map(|tool| tool.name.as_str()));
        let text = format!("These tools can now be called: {}", json!(found));
        push_result(request, item, vec![Part::Text(text)]);
    }
}

fn push_result(request: &mut Request, item: &Value, parts: Vec<Part>) {
    // The result of a local shell has its call's id under `id`.
    let call_id = item.get("call_id").unwrap_or(&item["id"]);
    let result =
        ToolResult { is_error: item["status"] == "failed", ..ToolResult::new(call_id, parts) };
    request.push(Speaker::User, vec![Part::Result(result)]);
}

fn push_call(request: &mut Request, item: &Value, input: Value) {
    let name = full_name(text(&item["namespace"]), text(&item["name"]));
    request.push(Speaker::Model, vec![Part::call(&item["call_id"], &name, input)]);
}

fn read_part(request: &mut Request, part: &Value) -> Option<Part> {
    if let Some(text) = part.get("text") {
        Some(Part::text(text))
    } else if let Some(url) = part.get("image_url").or(part.get("file_data")) {
        Some(Part::Media(Media::from_url(url)))
    } else if let Some(content) = part.get("encrypted_content")
        && !text(content).starts_with(ENCRYPTED_PREFIX)
    {
        // Another model wrote this content, and so it is in the clear.
        Some(Part::text(content))
    } else {
        request.lose_part(text(&part["type"]));
        None
    }
}

pub fn write(request: &mut Request, target: &Target) -> Value {
    if !request.stop_sequences.is_empty() {
        request.lose("stop sequences");
    }
    openai::ask_for_json(request);
    let any_json = request.wants_json.then(|| json!({"format": {"type": "json_object"}}));
    let tool_choice = openai::write_tool_choice(
        &request.tool_choice,
        |name| json!({"type": "function", "name": name}),
    );
    let text_options = request.output_schema.as_ref().map(|schema| {
        json!({
            "format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": false},
        })
    });
    without_empty_fields(json!({
        "instructions": request.system_text(),
        "input": Vec::from_iter(request.turns.iter().flat_map(write_turn)),
        "tools": Vec::from_iter(request.tools.iter().map(write_tool)),
        "tool_choice": tool_choice,
        "max_output_tokens": request.max_tokens.map(|limit| limit.max(MIN_OUTPUT_TOKENS)),
        "parallel_tool_calls": request.is_one_call_at_most.then_some(false),
        "text": text_options.or(any_json),
        "store": false,
        "include": ["reasoning.encrypted_content"],
        "model": target.model,
        "stream": true,
    }))
}

fn write_tool(tool: &Tool) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.schema,
        // Strict is the default, and takes only schemas in which every property is required.
        "strict": false,
    })
}

fn write_media(media: &Media) -> Value {
    if media.is_image() {
        json!({"type": "input_image", "image_url": media.url(), "detail": "auto"})
    } else {
        json!({"type": "input_file", "filename": "document.pdf", "file_data": media.url()})
    }
}

/// The items of one turn. The user's texts and images make up one message, after any results.
fn write_turn(turn: &Turn) -> Vec<Value> {
    let mut items = turn.hidden.reasoning.clone();
    let mut user_content = Vec::new();
    for part in &turn.parts {
        match part {
            Part::Text(text) if turn.is_model() => {
                items.push(without_empty_fields(json!({
                    "type": "message",
                    "role": "assistant",
                    "content": text,
                    "phase": turn.hidden.phase,
                })));
            }
            Part::Text(text) => user_content.push(json!({"type": "input_text", "text": text})),
            Part::Media(media) => user_content.push(write_media(media)),
            Part::Call(call) => items.push(json!({
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": call.input.to_string(),
            })),
            Part::Result(result) => {
                items.push(json!({
                    "type": "function_call_output",
                    "call_id": result.call_id,
                    "output": result.text_with_error_prefix(),
                }));
                user_content.extend(result.media().map(write_media));
            }
        }
    }
    if !user_content.is_empty() && !turn.is_model() {
        items.push(json!({"type": "message", "role": "user", "content": user_content}));
    }
    items
}
