//! Reads and writes the requests of Google's `generateContent`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::json::{google_field as field, items, text, without_empty_fields};
use crate::request::{Media, Part, Request, Speaker, Tool, ToolChoice, ToolResult, Turn};
use crate::schema::standardise;

/// The signature that Google documents for a call which another model made.
pub const UNSIGNED: &str = "skip_thought_signature_validator";
/// The fields of a request that are translated.
const TRANSLATED_FIELDS: &[&str] =
    &["system_instruction", "contents", "tools", "tool_config", "generation_config"];
/// The fields of `generationConfig` that are translated, here or as the effort.
const TRANSLATED_SETTINGS: &[&str] = &[
    "max_output_tokens",
    "stop_sequences",
    "response_mime_type",
    "response_schema",
    "response_json_schema",
    "thinking_config",
];

pub fn read(body: &Value) -> Request {
    // With a Google login, the request is in an envelope.
    let body = body.get("request").unwrap_or(body);
    let settings = field(body, "generationConfig");
    let output_schema = read_schema(settings, &["responseJsonSchema", "responseSchema"]);
    let mime_type = text(field(settings, "responseMimeType"));
    let mut request = Request {
        max_tokens: field(settings, "maxOutputTokens").as_u64(),
        wants_json: output_schema.is_some() || mime_type == "application/json",
        output_schema,
        ..Request::default()
    };
    let system = request.read_content(&field(body, "systemInstruction")["parts"], read_part);
    request.push_system(system);
    for content in items(&body["contents"]) {
        let speaker = if content["role"] == "model" { Speaker::Model } else { Speaker::User };
        let parts = request.read_content(&content["parts"], read_part);
        request.push(speaker, parts);
    }
    read_tools(&mut request, &body["tools"]);
    request.set_stop_sequences(field(settings, "stopSequences"));
    read_tool_choice(&mut request, field(field(body, "toolConfig"), "functionCallingConfig"));
    if !matches!(mime_type, "" | "text/plain" | "application/json") {
        request.lose(format!("the answer's format `{mime_type}`"));
    }
    request.lose_other_settings(body, TRANSLATED_FIELDS);
    request.lose_other_settings(settings, TRANSLATED_SETTINGS);
    request
}

/// The schema in the first of these fields that has one.
fn read_schema(object: &Value, names: &[&str]) -> Option<Value> {
    let mut candidates = names.iter().map(|name| field(object, name));
    let mut schema = candidates.find(|schema| schema.is_object())?.clone();
    standardise(&mut schema);
    Some(schema)
}

fn read_tools(request: &mut Request, groups: &Value) {
    for (kind, declarations) in items(groups).iter().filter_map(Value::as_object).flatten() {
        if kind.starts_with("computer") {
            request.lose_undescribed_tool(kind);
        } else if !kind.starts_with("function") {
            request.lose_tool(kind);
        }
        for tool in items(declarations) {
            let schema =
                read_schema(tool, &["parametersJsonSchema", "parameters"]).unwrap_or_default();
            request.tools.push(Tool::new(text(&tool["name"]), &tool["description"], &schema));
        }
    }
}

fn read_tool_choice(request: &mut Request, config: &Value) {
    let allowed = items(field(config, "allowedFunctionNames"));
    request.tool_choice = match (text(&config["mode"]), allowed) {
        ("NONE", _) => ToolChoice::None,
        ("ANY", [name]) => ToolChoice::Named(text(name).into()),
        ("ANY", _) => ToolChoice::Any,
        _ => ToolChoice::Auto,
    };
    if allowed.len() > 1 {
        request.tools.retain(|tool| allowed.iter().any(|name| *name == tool.name));
    }
}

/// The id of a call or a result. Without ids, one tool's calls are answered in order, so the tool's
/// name will do.
fn id_of(call: &Value) -> &Value {
    call.get("id").unwrap_or(&call["name"])
}

fn read_part(request: &mut Request, part: &Value) -> Option<Part> {
    let is_thought = part["thought"] == true;
    let signature = field(part, "thoughtSignature").as_str();
    if is_thought || signature.is_some_and(|signature| signature != UNSIGNED) {
        request.lose_reasoning();
    }
    let call = field(part, "functionCall");
    let result = field(part, "functionResponse");
    let inline = field(part, "inlineData");
    if call.is_object() {
        Some(Part::call(id_of(call), text(&call["name"]), call["args"].clone()))
    } else if result.is_object() {
        Some(Part::Result(read_result(request, result)))
    } else if inline.is_object() {
        Some(Part::Media(Media::Inline {
            mime_type: text(field(inline, "mimeType")).into(),
            base64: text(&inline["data"]).into(),
        }))
    } else if part.get("text").is_some() {
        (!is_thought).then(|| Part::text(&part["text"]))
    } else {
        let kind = part.as_object()?.keys().find(|key| !key.starts_with("thought"))?;
        request.lose_part(kind);
        None
    }
}

fn read_result(request: &mut Request, result: &Value) -> ToolResult {
    let response = &result["response"];
    let output = ["output", "error", "content"].into_iter().find_map(|key| response[key].as_str());
    let mut parts = vec![Part::Text(output.map_or_else(|| response.to_string(), str::to_owned))];
    parts.extend(request.read_content(&result["parts"], read_part));
    let is_error = response.get("error").is_some();
    ToolResult { is_error, ..ToolResult::new(id_of(result), parts) }
}

pub fn write(request: &mut Request) -> Value {
    if request.is_one_call_at_most {
        request.lose("the limit of one tool call in a turn");
    }
    let system = request.system_text().map(|text| json!({"parts": [{"text": text}]}));
    let lost = &mut request.lost;
    let contents: Vec<_> = request.turns.iter().flat_map(|turn| write_turn(turn, lost)).collect();
    let tools: Vec<_> = request.tools.iter().map(write_tool).collect();
    without_empty_fields(json!({
        "systemInstruction": system,
        "contents": contents,
        "tools": (!tools.is_empty()).then(|| json!([{"functionDeclarations": tools}])),
        "toolConfig": write_tool_choice(&request.tool_choice),
        "generationConfig": without_empty_fields(json!({
            "maxOutputTokens": request.max_tokens,
            "stopSequences": request.stop_sequences,
            "responseMimeType": request.wants_json.then_some("application/json"),
            "responseJsonSchema": request.output_schema,
        })),
    }))
}

/// The older field, `parameters`, takes only a small part of JSON Schema.
fn write_tool(tool: &Tool) -> Value {
    json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema})
}

fn write_tool_choice(choice: &ToolChoice) -> Value {
    let config = match choice {
        ToolChoice::Auto => return Value::Null,
        ToolChoice::None => json!({"mode": "NONE"}),
        ToolChoice::Any => json!({"mode": "ANY"}),
        ToolChoice::Named(name) => json!({"mode": "ANY", "allowedFunctionNames": [name]}),
    };
    json!({"functionCallingConfig": config})
}

fn write_media(media: &Media, lost: &mut BTreeSet<String>) -> Value {
    match media {
        Media::Inline { mime_type, base64 } => {
            json!({"inlineData": {"mimeType": mime_type, "data": base64}})
        }
        Media::Link(url) => {
            lost.insert("images that are given by their address".into());
            json!({"text": format!("(an image at {url})")})
        }
    }
}

/// The contents of one turn: one for the tools' results, and one for the rest.
fn write_turn(turn: &Turn, lost: &mut BTreeSet<String>) -> Vec<Value> {
    let mut results = Vec::new();
    let mut parts = Vec::new();
    // Only the first call of a turn is signed.
    let mut signature = Some(turn.hidden.reasoning.first().cloned().unwrap_or(UNSIGNED.into()));
    for part in &turn.parts {
        match part {
            Part::Text(text) => parts.push(json!({"text": text})),
            Part::Media(media) => parts.push(write_media(media, lost)),
            Part::Call(call) => parts.push(without_empty_fields(json!({
                "functionCall": {"id": call.id, "name": call.name, "args": call.input},
                "thoughtSignature": signature.take(),
            }))),
            Part::Result(result) => {
                let key = if result.is_error { "error" } else { "output" };
                results.push(json!({
                    "functionResponse": {
                        "id": result.call_id,
                        "name": result.tool_name,
                        "response": {key: result.text()},
                    },
                }));
                parts.extend(result.media().map(|media| write_media(media, lost)));
            }
        }
    }
    let role = if turn.is_model() { "model" } else { "user" };
    [results, parts]
        .into_iter()
        .filter(|parts| !parts.is_empty())
        .map(|parts| json!({"role": role, "parts": parts}))
        .collect()
}
