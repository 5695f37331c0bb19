//! Reads and writes the requests of OpenAI Responses.

use runpen_dialect::parse_arguments;
use serde_json::{Value, json};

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

pub fn read(body: &Value) -> Request {
    let mut request = Request {
        max_tokens: body["max_output_tokens"].as_u64(),
        tool_choice: openai::read_tool_choice(&body["tool_choice"]),
        output_schema: body["text"]["format"].get("schema").cloned(),
        ..Request::default()
    };
    request.push_system(vec![Part::text(&body["instructions"])]);
    read_tools(&mut request, &body["tools"], "");
    match &body["input"] {
        Value::String(prompt) => request.push(Speaker::User, vec![Part::Text(prompt.clone())]),
        input => items(input).iter().for_each(|item| read_item(&mut request, item)),
    }
    if body["previous_response_id"].is_string() {
        request.lose("the history that OpenAI keeps under `previous_response_id`");
    }
    request.lose_settings(body, &["temperature", "top_p"]);
    request.lose_settings(&body["reasoning"], &["effort"]);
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
        let mut tool =
            Tool::new(&full_name(namespace, name), &wire["description"], &wire["parameters"]);
        match text(&wire["type"]) {
            "namespace" => read_tools(request, &wire["tools"], name),
            "function" => request.tools.push(tool),
            "custom" => {
                if let Some(grammar) = wire["format"]["definition"].as_str() {
                    tool.description += &format!(
                        "\n\nPut the text in the parameter `input`. \
                         It must follow this grammar:\n{grammar}"
                    );
                    request.lose("the enforcing of a free-form tool's grammar");
                }
                request.tools.push(Tool { is_free_form: true, ..tool });
            }
            kind => request.lose_tool(kind),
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
        "function_call_output" | "custom_tool_call_output" => {
            let parts = request.read_content(&item["output"], read_part);
            let result = ToolResult::new(&item["call_id"], parts);
            request.push(Speaker::User, vec![Part::Result(result)]);
        }
        "additional_tools" | "tool_search_output" => read_tools(request, &item["tools"], ""),
        "reasoning" => request.lose_reasoning(),
        "compaction" if text(&item["encrypted_content"]).starts_with(PLAIN_SUMMARY_PREFIX) => {
            request.push(Speaker::User, vec![Part::text(&item["encrypted_content"])]);
        }
        "compaction" => {
            request.lose("OpenAI's encrypted summary of the history before a compaction")
        }
        "compaction_trigger" => {
            request.is_summary = true;
            request.tool_choice = ToolChoice::None;
            request.push(Speaker::User, vec![Part::Text(SUMMARY_PROMPT.into())]);
        }
        kind => request.lose_part(kind),
    }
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
        "text": text_options,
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
    let mut items = turn.reasoning.clone();
    let mut user_content = Vec::new();
    for part in &turn.parts {
        match part {
            Part::Text(text) if turn.is_model() => {
                items.push(json!({"type": "message", "role": "assistant", "content": text}));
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
