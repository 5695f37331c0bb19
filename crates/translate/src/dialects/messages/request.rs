//! Reads and writes the requests of Anthropic Messages.

use serde_json::{Value, json};

use super::client_tools::{describe, is_run_by_provider};
use crate::adapter::Target;
use crate::json::{items, text, without_empty_fields};
use crate::request::{
    Media, Part, Request, Speaker, Tool, ToolChoice, ToolResult, json_instruction,
};

/// Starts a system block that changes with each request, and would spoil another provider's cache.
const BILLING_HEADER: &str = "x-anthropic-billing-header:";
/// The fields of a request that are translated, here or as the effort.
const TRANSLATED_FIELDS: &[&str] = &[
    "system",
    "messages",
    "tools",
    "tool_choice",
    "max_tokens",
    "stop_sequences",
    "output_config",
    "output_format",
    "thinking",
];

pub fn read(body: &Value) -> Request {
    let output_schema =
        body["output_config"]["format"].get("schema").or(body["output_format"].get("schema"));
    let mut request = Request {
        max_tokens: body["max_tokens"].as_u64(),
        tool_choice: read_tool_choice(&body["tool_choice"]),
        is_one_call_at_most: body["tool_choice"]["disable_parallel_tool_use"] == true,
        wants_json: output_schema.is_some(),
        output_schema: output_schema.cloned(),
        ..Request::default()
    };
    let mut system = request.read_content(&body["system"], read_block);
    system.retain(|part| !matches!(part, Part::Text(text) if text.starts_with(BILLING_HEADER)));
    request.push_system(system);
    for message in items(&body["messages"]) {
        let parts = request.read_content(&message["content"], read_block);
        match text(&message["role"]) {
            "system" => request.push_system(parts),
            "assistant" => request.push(Speaker::Model, parts),
            _ => request.push(Speaker::User, parts),
        }
    }
    for tool in items(&body["tools"]) {
        read_tool(&mut request, tool);
    }
    request.set_stop_sequences(&body["stop_sequences"]);
    request.lose_other_settings(body, TRANSLATED_FIELDS);
    request.lose_other_settings(&body["output_config"], &["effort", "format"]);
    request
}

fn read_tool(request: &mut Request, wire: &Value) {
    let kind = text(&wire["type"]);
    let name = wire["name"].as_str().unwrap_or(kind);
    request.lose_strictness(wire);
    if let Some(schema) = wire.get("input_schema") {
        let mut tool = Tool::new(name, &wire["description"], schema);
        for example in items(&wire["input_examples"]) {
            tool.description += &format!("\n\nAn example of its input: {example}");
        }
        request.tools.push(tool);
    } else if let Some((description, schema)) = describe(wire) {
        request.tools.push(Tool::new(name, &description.into(), &schema));
    } else if is_run_by_provider(kind) {
        request.lose_tool(name);
    } else {
        request.lose_undescribed_tool(name);
    }
}

fn read_tool_choice(choice: &Value) -> ToolChoice {
    match text(&choice["type"]) {
        "none" => ToolChoice::None,
        "any" => ToolChoice::Any,
        "tool" => ToolChoice::Named(text(&choice["name"]).into()),
        _ => ToolChoice::Auto,
    }
}

fn read_block(request: &mut Request, block: &Value) -> Option<Part> {
    let source = &block["source"];
    Some(match (text(&block["type"]), text(&source["type"])) {
        ("text", _) => Part::text(&block["text"]),
        ("image" | "document", "base64") => Part::Media(Media::Inline {
            mime_type: text(&source["media_type"]).into(),
            base64: text(&source["data"]).into(),
        }),
        ("image", "url") => Part::Media(Media::from_url(&source["url"])),
        ("document", "text") => Part::text(&source["data"]),
        ("tool_use", _) => Part::call(&block["id"], text(&block["name"]), block["input"].clone()),
        ("tool_result", _) => {
            let parts = request.read_content(&block["content"], read_block);
            let is_error = block["is_error"] == true;
            Part::Result(ToolResult { is_error, ..ToolResult::new(&block["tool_use_id"], parts) })
        }
        ("tool_reference", _) => {
            Part::Text(format!("The tool {} can now be called.", block["tool_name"]))
        }
        ("thinking" | "redacted_thinking", _) => {
            request.lose_reasoning();
            return None;
        }
        (kind, _) => {
            request.lose_part(kind);
            return None;
        }
    })
}

pub fn write(request: &mut Request, target: &Target) -> Value {
    // Anthropic's own way to ask for a format takes only some schemas, so words ask for it.
    if request.wants_json {
        request.lose("the enforcing of an answer's JSON format");
    }
    let tools = request.tools.iter().map(
        |Tool { name, description, schema, .. }| {
json!({"name": name, "description": description, "input_schema": schema})},
    );
    without_empty_fields(json!({
        "max_tokens": request.max_tokens.unwrap_or(target.max_tokens),
        "system": write_system(request),
        "messages": write_messages(request),
        "tools": Vec::from_iter(tools),
        "tool_choice": write_tool_choice(request),
        "stop_sequences": request.stop_sequences,
        "model": target.model,
        "stream": true,
    }))
}

fn write_tool_choice(request: &Request) -> Value {
    let mut choice = match &request.tool_choice {
        ToolChoice::Auto if !request.is_one_call_at_most => return Value::Null,
        ToolChoice::None => return json!({"type": "none"}),
        ToolChoice::Auto => json!({"type": "auto"}),
        ToolChoice::Any => json!({"type": "any"}),
        ToolChoice::Named(name) => json!({"type": "tool", "name": name}),
    };
    if request.is_one_call_at_most {
        choice["disable_parallel_tool_use"] = true.into();
    }
    choice
}

fn write_system(request: &Request) -> Vec<Value> {
    let mut texts = request.system.clone();
    if request.wants_json {
        texts.push(json_instruction(request.output_schema.as_ref()));
    }
    let mut blocks: Vec<_> =
        texts.iter().map(|text| json!({"type": "text", "text": text})).collect();
    mark_for_cache(&mut blocks);
    blocks
}

fn write_messages(request: &Request) -> Vec<Value> {
    let mut messages = Vec::new();
    for (index, turn) in request.turns.iter().enumerate() {
        let mut blocks = turn.hidden.reasoning.clone();
        blocks.extend(turn.parts.iter().filter_map(write_block));
        if index + 1 == request.turns.len() {
            mark_for_cache(&mut blocks);
        }
        let role = if turn.is_model() { "assistant" } else { "user" };
        messages.push(json!({"role": role, "content": blocks}));
    }
    messages
}

/// Anthropic caches a request only up to a block that is marked.
fn mark_for_cache(blocks: &mut [Value]) {
    if let Some(last) = blocks.last_mut() {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
}

fn write_block(part: &Part) -> Option<Value> {
    Some(match part {
        Part::Text(text) if text.trim().is_empty() => return None,
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Media(Media::Link(url)) => {
            json!({"type": "image", "source": {"type": "url", "url": url}})
        }
        Part::Media(media @ Media::Inline { mime_type, base64 }) => json!({
            "type": if media.is_image() { "image" } else { "document" },
            "source": {"type": "base64", "media_type": mime_type, "data": base64},
        }),
        Part::Call(call) => {
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input})
        }
        Part::Result(result) => {
            let content = Vec::from_iter(result.parts.iter().filter_map(write_block));
            without_empty_fields(json!({
                "type": "tool_result",
                "tool_use_id": result.call_id,
                "content": content,
                "is_error": (result.is_error && !content.is_empty()).then_some(true),
            }))
        }
    })
}
