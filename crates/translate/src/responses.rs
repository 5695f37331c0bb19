//! OpenAI Responses: its requests, both ways.

use runpen_dialect::arguments;
use serde_json::{Value, json};

use crate::ask::{Ask, Choice, Media, Part, Tool, Turn};
use crate::{items, text, trimmed};

/// Starts a summary that runpen had another model write, in the field for OpenAI's encrypted one.
pub const OWN_SUMMARY: &str = "A summary of the conversation so far:\n";
const SUMMARISE: &str = "Call no tool. Write a summary of this conversation from which the work can go on: the task, what has been done and learnt, and what is left.";
/// How all that OpenAI has encrypted starts.
const ENCRYPTED: &str = "gAAAA";

pub fn read(body: &Value) -> Ask {
    let mut ask = Ask {
        max_tokens: body["max_output_tokens"].as_u64(),
        choice: Choice::of_openai(&body["tool_choice"]),
        ..Ask::default()
    };
    ask.push_system(vec![Part::text(&body["instructions"])]);
    read_tools(&mut ask, &body["tools"], &Value::Null);
    ask.push(false, vec![Part::text(&body["input"])]);
    items(&body["input"]).iter().for_each(|item| read_item(&mut ask, item));
    if body["previous_response_id"].is_string() {
        ask.lose("the history that OpenAI keeps under `previous_response_id`");
    }
    ask.format = body["text"]["format"].get("schema").cloned();
    ask.lose_tuning(body, &["temperature", "top_p"]);
    ask.lose_tuning(&body["reasoning"], &["effort"]);
    ask
}

fn full_name(namespace: &Value, name: &Value) -> String {
    match text(namespace) {
        "" | "functions" => text(name).into(),
        namespace => format!("{namespace}.{}", text(name)),
    }
}

fn read_tools(ask: &mut Ask, tools: &Value, namespace: &Value) {
    for wire in items(tools) {
        let mut tool = Tool::new(
            &full_name(namespace, &wire["name"]),
            &wire["description"],
            &wire["parameters"],
        );
        match text(&wire["type"]) {
            "namespace" => read_tools(ask, &wire["tools"], &wire["name"]),
            "function" => ask.tools.push(tool),
            "custom" => {
                if let Some(grammar) = wire["format"]["definition"].as_str() {
                    tool.description += &format!(
                        "\n\nPut the text in the parameter `input`. It must follow this grammar:\n{grammar}"
                    );
                    ask.lose("the enforcing of a free-form tool's grammar");
                }
                ask.tools.push(Tool { is_free_form: true, ..tool });
            }
            kind => ask.lose_tool(kind),
        }
    }
}

fn read_item(ask: &mut Ask, item: &Value) {
    let call = |input| {
        vec![Part::call(&item["call_id"], &full_name(&item["namespace"], &item["name"]), input)]
    };
    match item["type"].as_str().unwrap_or("message") {
        "message" | "agent_message" => {
            let parts = ask.parts(&item["content"], read_part);
            match text(&item["role"]) {
                "system" | "developer" => ask.push_system(parts),
                role => ask.push(role == "assistant", parts),
            }
        }
        "function_call" => ask.push(true, call(arguments(text(&item["arguments"])))),
        "custom_tool_call" => ask.push(true, call(item["input"].clone())),
        "function_call_output" | "custom_tool_call_output" => {
            let parts = ask.parts(&item["output"], read_part);
            ask.push(false, vec![Part::result(&item["call_id"], parts, false)]);
        }
        "additional_tools" | "tool_search_output" => read_tools(ask, &item["tools"], &Value::Null),
        "reasoning" => ask.lose_reasoning(),
        "compaction" if text(&item["encrypted_content"]).starts_with(OWN_SUMMARY) => {
            ask.push(false, vec![Part::text(&item["encrypted_content"])])
        }
        "compaction" => ask.lose("OpenAI's encrypted summary of the history before a compaction"),
        "compaction_trigger" => {
            (ask.is_summary, ask.choice) = (true, Choice::None);
            ask.push(false, vec![Part::Text(SUMMARISE.into())]);
        }
        _ => ask.lose_part(&item["type"]),
    }
}

fn read_part(ask: &mut Ask, part: &Value) -> Option<Part> {
    match (
        part.get("text"),
        part.get("image_url").or(part.get("file_data")),
        part.get("encrypted_content"),
    ) {
        (Some(text), ..) => return Some(Part::text(text)),
        (_, Some(url), _) => return Some(Part::Media(Media::of_url(url))),
        // Another model wrote it, and so it is in the clear.
        (.., Some(plain)) if !text(plain).starts_with(ENCRYPTED) => return Some(Part::text(plain)),
        _ => ask.lose_part(&part["type"]),
    }
    None
}

pub fn write(ask: &mut Ask) -> Value {
    if !ask.stop.is_empty() {
        ask.lose("stop sequences");
    }
    // Strict is the default, and takes only schemas in which all is required.
    let tools = ask.tools.iter().map(|it| json!({"type": "function", "name": it.name, "description": it.description, "parameters": it.schema, "strict": false}));
    trimmed(json!({
        "instructions": Some(ask.system.join("\n\n")).filter(|it| !it.is_empty()),
        "input": Vec::from_iter(ask.turns.iter().flat_map(write_turn)),
        "tools": Vec::from_iter(tools),
        "tool_choice": ask.choice.for_openai(|name| json!({"type": "function", "name": name})),
        "max_output_tokens": ask.max_tokens.map(|it| it.max(16)),
        "text": ask.format.as_ref().map(|it| json!({"format": {"type": "json_schema", "name": "answer", "schema": it, "strict": false}})),
        "store": false,
        "include": ["reasoning.encrypted_content"],
    }))
}

fn write_media(media: &Media) -> Value {
    match media.is_image() {
        true => json!({"type": "input_image", "image_url": media.url(), "detail": "auto"}),
        false => {
            json!({"type": "input_file", "filename": "document.pdf", "file_data": media.url()})
        }
    }
}

fn write_turn(turn: &Turn) -> Vec<Value> {
    let (mut all, mut content) = (turn.reasoning.clone(), Vec::new());
    for part in &turn.parts {
        match part {
            Part::Text(text) if turn.is_model => all.push(json!({"type": "message", "role": "assistant", "content": text})),
            Part::Text(text) => content.push(json!({"type": "input_text", "text": text})),
            Part::Media(media) => content.push(write_media(media)),
            Part::Call(call) => all.push(json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.input.to_string()})),
            Part::Result(result) => {
                all.push(json!({"type": "function_call_output", "call_id": result.id, "output": result.told()}));
                content.extend(result.media().map(write_media));
            }
        }
    }
    all.extend(
        (!content.is_empty() && !turn.is_model)
            .then(|| json!({"type": "message", "role": "user", "content": content})),
    );
    all
}
