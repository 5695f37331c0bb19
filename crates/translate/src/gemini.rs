//! Google's `generateContent`: its requests, both ways.

use serde_json::{Value, json};

use crate::ask::{Ask, Choice, Media, Part, Tool};
use crate::{items, schema, text, trimmed};

/// Google documents this for a call that another model made.
pub const UNSIGNED: &str = "skip_thought_signature_validator";

/// It takes each name in camel case and in snake case.
fn field<'a>(object: &'a Value, camel: &str) -> &'a Value {
    let snake =
        |c: char| c.is_ascii_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]);
    object.get(camel).unwrap_or_else(|| &object[String::from_iter(camel.chars().flat_map(snake))])
}

fn schema_in(object: &Value, names: [&str; 2]) -> Option<Value> {
    let mut found =
        names.into_iter().map(|it| field(object, it)).find(|it| it.is_object())?.clone();
    schema::standard(&mut found);
    Some(found)
}

pub fn read(body: &Value) -> Ask {
    let body = body.get("request").unwrap_or(body);
    let settings = field(body, "generationConfig");
    let mut ask = Ask { max_tokens: field(settings, "maxOutputTokens").as_u64(), ..Ask::default() };
    let system = ask.parts(&field(body, "systemInstruction")["parts"], read_part);
    ask.push_system(system);
    for content in items(&body["contents"]) {
        let parts = ask.parts(&content["parts"], read_part);
        ask.push(content["role"] == "model", parts);
    }
    for (kind, all) in items(&body["tools"]).iter().filter_map(Value::as_object).flatten() {
        if !kind.starts_with("function") {
            ask.lose_tool(kind);
        }
        for tool in items(all) {
            let schema =
                schema_in(tool, ["parametersJsonSchema", "parameters"]).unwrap_or_default();
            ask.tools.push(Tool::new(text(&tool["name"]), &tool["description"], &schema));
        }
    }
    let calling = field(field(body, "toolConfig"), "functionCallingConfig");
    ask.choice = match (text(&calling["mode"]), items(field(calling, "allowedFunctionNames"))) {
        ("NONE", _) => Choice::None,
        ("ANY", [name]) => Choice::Named(text(name).into()),
        ("ANY", _) => Choice::Any,
        _ => Choice::Auto,
    };
    ask.format = schema_in(settings, ["responseJsonSchema", "responseSchema"]);
    ask.take_stop(field(settings, "stopSequences"));
    ask.lose_tuning(settings, &["temperature", "topP", "topK", "thinkingConfig"]);
    ask
}

/// A call need have no id. Those of one tool are then answered in order, so its name will do.
fn id_of(call: &Value) -> &Value {
    call.get("id").unwrap_or(&call["name"])
}

fn read_part(ask: &mut Ask, part: &Value) -> Option<Part> {
    let [call, result, inline] =
        ["functionCall", "functionResponse", "inlineData"].map(|it| field(part, it));
    if part["thought"] == true
        || field(part, "thoughtSignature").as_str().is_some_and(|it| it != UNSIGNED)
    {
        ask.lose_reasoning();
    }
    if call.is_object() {
        Some(Part::call(id_of(call), text(&call["name"]), call["args"].clone()))
    } else if result.is_object() {
        let response = &result["response"];
        let said = ["output", "error", "content"].into_iter().find_map(|it| response[it].as_str());
        let mut parts = vec![Part::Text(said.map_or_else(|| response.to_string(), str::to_owned))];
        parts.extend(ask.parts(&result["parts"], read_part));
        Some(Part::result(id_of(result), parts, response.get("error").is_some()))
    } else if inline.is_object() {
        Some(Part::Media(Media::Inline {
            kind: text(field(inline, "mimeType")).into(),
            base64: text(&inline["data"]).into(),
        }))
    } else if part.get("text").is_some() {
        (part["thought"] != true).then(|| Part::text(&part["text"]))
    } else {
        let kind = part.as_object()?.keys().find(|it| !it.starts_with("thought"))?;
        ask.lose_part(&kind.as_str().into());
        None
    }
}

pub fn write(ask: &mut Ask) -> Value {
    let (mut contents, lost) = (Vec::new(), &mut ask.lost);
    let mut write_media = |media: &Media| match media {
        Media::Inline { kind, base64 } => json!({"inlineData": {"mimeType": kind, "data": base64}}),
        Media::Link(url) => {
            lost.insert("images that are given by their address".into());
            json!({"text": format!("(an image at {url})")})
        }
    };
    for turn in &ask.turns {
        let (mut results, mut parts) = (Vec::new(), Vec::new());
        // Of calls side by side, only the first is signed.
        let mut signature = Some(turn.reasoning.first().cloned().unwrap_or(UNSIGNED.into()));
        for part in &turn.parts {
            match part {
                Part::Text(text) => parts.push(json!({"text": text})),
                Part::Media(media) => parts.push(write_media(media)),
                Part::Call(call) => parts.push(trimmed(json!({"functionCall": {"id": call.id, "name": call.name, "args": call.input}, "thoughtSignature": signature.take()}))),
                Part::Result(result) => {
                    let key = if result.is_error { "error" } else { "output" };
                    results.push(json!({"functionResponse": {"id": result.id, "name": result.name, "response": {key: result.text()}}}));
                    parts.extend(result.media().map(&mut write_media));
                }
            }
        }
        let role = if turn.is_model { "model" } else { "user" };
        contents.extend(
            [results, parts]
                .into_iter()
                .filter(|it| !it.is_empty())
                .map(|parts| json!({"role": role, "parts": parts})),
        );
    }
    let declared: Vec<_> = ask.tools.iter().map(|tool| {
        let parameters = Some(schema::for_gemini(&tool.schema, lost)).filter(|it| it.get("properties").is_some());
        trimmed(json!({"name": tool.name, "description": tool.description, "parameters": parameters}))
    }).collect();
    let calling = match &ask.choice {
        Choice::Auto => None,
        Choice::None => Some(json!({"mode": "NONE"})),
        Choice::Any => Some(json!({"mode": "ANY"})),
        Choice::Named(name) => Some(json!({"mode": "ANY", "allowedFunctionNames": [name]})),
    };
    trimmed(json!({
        "systemInstruction": (!ask.system.is_empty()).then(|| json!({"parts": [{"text": ask.system.join("\n\n")}]})),
        "contents": contents,
        "tools": (!declared.is_empty()).then(|| json!([{"functionDeclarations": declared}])),
        "toolConfig": calling.map(|it| json!({"functionCallingConfig": it})),
        "generationConfig": trimmed(json!({
            "maxOutputTokens": ask.max_tokens,
            "stopSequences": ask.stop,
            "responseMimeType": ask.format.as_ref().map(|_| "application/json"),
            "responseSchema": ask.format.as_ref().map(|it| schema::for_gemini(it, lost)),
        })),
    }))
}
