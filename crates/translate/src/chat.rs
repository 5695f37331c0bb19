//! OpenAI Chat Completions: its requests, both ways.

use runpen_dialect::arguments;
use serde_json::{Value, json};

use crate::ask::{Ask, Choice, Media, Part, Tool, Turn};
use crate::{items, text, trimmed};

pub fn read(body: &Value) -> Ask {
    let max_tokens = body["max_completion_tokens"].as_u64().or(body["max_tokens"].as_u64());
    let mut ask =
        Ask { max_tokens, choice: Choice::of_openai(&body["tool_choice"]), ..Ask::default() };
    for message in items(&body["messages"]) {
        let mut parts = ask.parts(&message["content"], read_part);
        parts.extend(items(&message["tool_calls"]).iter().map(|call| {
            Part::call(
                &call["id"],
                text(&call["function"]["name"]),
                arguments(text(&call["function"]["arguments"])),
            )
        }));
        if !text(&message["reasoning_content"]).is_empty() {
            ask.lose_reasoning();
        }
        match text(&message["role"]) {
            "system" | "developer" => ask.push_system(parts),
            "tool" => ask.push(false, vec![Part::result(&message["tool_call_id"], parts, false)]),
            role => ask.push(role == "assistant", parts),
        }
    }
    for tool in items(&body["tools"]) {
        match tool.get("function") {
            Some(it) => {
                ask.tools.push(Tool::new(text(&it["name"]), &it["description"], &it["parameters"]))
            }
            None => ask.lose_tool(text(&tool["type"])),
        }
    }
    ask.format = body["response_format"]["json_schema"].get("schema").cloned();
    ask.take_stop(&body["stop"]);
    ask.lose_tuning(body, &["temperature", "top_p", "reasoning_effort"]);
    ask
}

fn read_part(ask: &mut Ask, part: &Value) -> Option<Part> {
    match text(&part["type"]) {
        "text" => return Some(Part::text(&part["text"])),
        "image_url" => return Some(Part::Media(Media::of_url(&part["image_url"]["url"]))),
        "file" if let Some(data) = part["file"].get("file_data") => {
            return Some(Part::Media(Media::of_url(data)));
        }
        _ => ask.lose_part(&part["type"]),
    }
    None
}

pub fn write(ask: &mut Ask, is_openai: bool) -> Value {
    let system = (!ask.system.is_empty())
        .then(|| json!({"role": "system", "content": ask.system.join("\n\n")}));
    let tools = ask.tools.iter().map(|it| {
        json!({"type": "function", "function": {"name": it.name, "description": it.description, "parameters": it.schema}})
    });
    let limit = if is_openai { "max_completion_tokens" } else { "max_tokens" };
    trimmed(json!({
        "messages": Vec::from_iter(system.into_iter().chain(ask.turns.iter().flat_map(write_turn))),
        "tools": Vec::from_iter(tools),
        "tool_choice": ask.choice.for_openai(|name| json!({"type": "function", "function": {"name": name}})),
        limit: ask.max_tokens,
        "stop": ask.stop,
        "response_format": ask.format.as_ref().map(|it| json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": it}})),
        "stream_options": {"include_usage": true},
    }))
}

fn write_media(media: &Media) -> Value {
    match media.is_image() {
        true => json!({"type": "image_url", "image_url": {"url": media.url()}}),
        false => {
            json!({"type": "file", "file": {"filename": "document.pdf", "file_data": media.url()}})
        }
    }
}

fn write_turn(turn: &Turn) -> Vec<Value> {
    let (mut messages, mut parts, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    for part in &turn.parts {
        match part {
            Part::Text(text) => parts.push(json!({"type": "text", "text": text})),
            Part::Media(media) => parts.push(write_media(media)),
            Part::Call(call) => calls.push(json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.input.to_string()}})),
            Part::Result(result) => {
                messages.push(json!({"role": "tool", "tool_call_id": result.id, "content": result.told()}));
                // A tool's message holds only text.
                parts.extend(result.media().map(write_media));
            }
        }
    }
    // Many servers take a list only where it has an image.
    let texts: Option<Vec<_>> = parts.iter().map(|it| it["text"].as_str()).collect();
    let content = texts.map_or_else(|| json!(parts), |it| it.join("\n\n").into());
    if turn.is_model {
        let reasoning =
            Some(String::from_iter(turn.reasoning.iter().map(text))).filter(|it| !it.is_empty());
        messages.push(trimmed(json!({"role": "assistant", "content": content, "tool_calls": calls, "reasoning_content": reasoning})));
    } else if !parts.is_empty() {
        messages.push(json!({"role": "user", "content": content}));
    }
    messages
}
