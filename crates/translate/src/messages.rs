//! Anthropic Messages: its requests, both ways.

use serde_json::{Value, json};

use crate::ask::{Ask, Choice, Media, Part, Tool};
use crate::{items, text, trimmed};

pub fn read(body: &Value) -> Ask {
    let mut ask = Ask { max_tokens: body["max_tokens"].as_u64(), ..Ask::default() };
    let mut system = ask.parts(&body["system"], read_block);
    // It changes with each request, which would spoil another provider's cache.
    system.retain(
        |it| !matches!(it, Part::Text(text) if text.starts_with("x-anthropic-billing-header:")),
    );
    ask.push_system(system);
    for message in items(&body["messages"]) {
        let parts = ask.parts(&message["content"], read_block);
        match text(&message["role"]) {
            "system" => ask.push_system(parts),
            role => ask.push(role == "assistant", parts),
        }
    }
    for tool in items(&body["tools"]) {
        match tool.get("input_schema") {
            Some(schema) => {
                ask.tools.push(Tool::new(text(&tool["name"]), &tool["description"], schema))
            }
            None => ask.lose_tool(text(&tool["name"])),
        }
    }
    ask.choice = match text(&body["tool_choice"]["type"]) {
        "none" => Choice::None,
        "any" => Choice::Any,
        "tool" => Choice::Named(text(&body["tool_choice"]["name"]).into()),
        _ => Choice::Auto,
    };
    ask.format = body["output_config"]["format"]
        .get("schema")
        .or(body["output_format"].get("schema"))
        .cloned();
    ask.take_stop(&body["stop_sequences"]);
    ask.lose_tuning(body, &["temperature", "top_p", "top_k", "thinking"]);
    ask.lose_tuning(&body["output_config"], &["effort"]);
    ask
}

fn read_block(ask: &mut Ask, block: &Value) -> Option<Part> {
    let source = &block["source"];
    match (text(&block["type"]), text(&source["type"])) {
        ("text", _) => return Some(Part::text(&block["text"])),
        ("image" | "document", "base64") => {
            return Some(Part::Media(Media::Inline {
                kind: text(&source["media_type"]).into(),
                base64: text(&source["data"]).into(),
            }));
        }
        ("image", "url") => return Some(Part::Media(Media::of_url(&source["url"]))),
        ("document", "text") => return Some(Part::text(&source["data"])),
        ("tool_use", _) => {
            return Some(Part::call(&block["id"], text(&block["name"]), block["input"].clone()));
        }
        ("tool_result", _) => {
            return Some(Part::result(
                &block["tool_use_id"],
                ask.parts(&block["content"], read_block),
                block["is_error"] == true,
            ));
        }
        ("tool_reference", _) => {
            return Some(Part::Text(format!("The tool {} can now be called.", block["tool_name"])));
        }
        ("thinking" | "redacted_thinking", _) => ask.lose_reasoning(),
        _ => ask.lose_part(&block["type"]),
    }
    None
}

pub fn write(ask: &mut Ask, max_tokens: u64) -> Value {
    // It caches nothing unless it is told where.
    let marked = |mut blocks: Vec<Value>| {
        blocks
            .last_mut()
            .into_iter()
            .for_each(|it| it["cache_control"] = json!({"type": "ephemeral"}));
        blocks
    };
    let messages = ask.turns.iter().enumerate().map(|(at, turn)| {
        let blocks = turn
            .reasoning
            .iter()
            .cloned()
            .chain(turn.parts.iter().filter_map(write_block))
            .collect();
        let content = if at + 1 == ask.turns.len() { marked(blocks) } else { blocks };
        json!({"role": if turn.is_model { "assistant" } else { "user" }, "content": content})
    });
    let tools = ask.tools.iter().map(
        |it| json!({"name": it.name, "description": it.description, "input_schema": it.schema}),
    );
    let mut system = ask.system.clone();
    // Its own way to ask for a format takes only some schemas.
    system.extend(ask.format.iter().map(|it| {
        format!("Answer with nothing but JSON of this schema, and no code fence:\n{it}")
    }));
    trimmed(json!({
        "max_tokens": ask.max_tokens.unwrap_or(max_tokens),
        "system": marked(system.iter().map(|it| json!({"type": "text", "text": it})).collect()),
        "messages": Vec::from_iter(messages),
        "tools": Vec::from_iter(tools),
        "tool_choice": match &ask.choice {
            Choice::Auto => Value::Null,
            Choice::None => json!({"type": "none"}),
            Choice::Any => json!({"type": "any"}),
            Choice::Named(name) => json!({"type": "tool", "name": name}),
        },
        "stop_sequences": ask.stop,
    }))
}

fn write_block(part: &Part) -> Option<Value> {
    Some(match part {
        Part::Text(text) if text.trim().is_empty() => return None,
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Media(Media::Link(url)) => {
            json!({"type": "image", "source": {"type": "url", "url": url}})
        }
        Part::Media(media @ Media::Inline { kind, base64 }) => {
            json!({"type": if media.is_image() { "image" } else { "document" }, "source": {"type": "base64", "media_type": kind, "data": base64}})
        }
        Part::Call(call) => {
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input})
        }
        Part::Result(result) => {
            let content = Vec::from_iter(result.parts.iter().filter_map(write_block));
            let is_error = (result.is_error && !content.is_empty()).then_some(true);
            trimmed(
                json!({"type": "tool_result", "tool_use_id": result.id, "content": content, "is_error": is_error}),
            )
        }
    })
}
