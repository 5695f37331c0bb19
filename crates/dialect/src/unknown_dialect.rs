//! Tells a call to a model from other requests, where it is in none of the dialects.
//!
//! Whatever its format, such a call has a prompt or a history, and beside it something that only a
//! call to a model has: a model's name, a setting for sampling, or a path that says so.

use serde_json::Value;

use crate::json::items;

/// Field names are compared in lower case and without `_`, since APIs spell them in both ways.
const PROMPT_FIELDS: &[&str] = &[
    "prompt",
    "prompts",
    "messages",
    "message",
    "input",
    "inputs",
    "inputtext",
    "textinput",
    "contents",
    "instances",
    "chathistory",
    "history",
    "conversation",
    "conversationstate",
    "query",
    "question",
];
const MODEL_FIELDS: &[&str] = &["model", "modelid", "modelname", "modeluri"];
const SAMPLING_FIELDS: &[&str] = &[
    "maxtokens",
    "maxnewtokens",
    "maxoutputtokens",
    "maxcompletiontokens",
    "maxtokenstosample",
    "maxgenlen",
    "npredict",
    "temperature",
    "topp",
    "generationconfig",
    "textgenerationconfig",
    "inferenceconfig",
    "samplingparams",
    "completionoptions",
];
/// Fields that hold a call's settings, or the whole call, one level down.
const NESTING_FIELDS: &[&str] =
    &["parameters", "params", "options", "config", "request", "input", "chatrequest", "body"];
/// Words in the last part of a path at which models are called.
const CALL_WORDS: &[&str] = &[
    "completion",
    "generate",
    "generation",
    "converse",
    "inference",
    "predict",
    "invocations",
    "infill",
    "interactions",
];
/// The ends of paths that have a model called, with no prompt at the top of the request.
const CALL_PATH_ENDINGS: &[&str] = &["/messages/batches", "batchgeneratecontent", "/threads/runs"];
/// Words in the path or the model's name of a call that asks for no turn of a conversation.
const OTHER_WORK_WORDS: &[&str] = &[
    "embed",
    "rerank",
    "moderation",
    "tokenize",
    "count_tokens",
    "count-tokens",
    "counttokens",
    "input_tokens",
    "/images/",
    "imagen",
    "image-generator",
    "nova-canvas",
    "stability.",
    "/audio/",
    "/videos",
    "/guardrail",
    "apply-template",
];

/// Whether a POST looks like a call to a model. `body` is `None` if it is not JSON, or was not read.
pub fn looks_like_model_call(path: &str, content_type: &str, body: Option<&Value>) -> bool {
    let path = path.trim_end_matches('/').to_ascii_lowercase();
    let model = body.and_then(|body| body["model"].as_str()).unwrap_or_default().to_lowercase();
    if OTHER_WORK_WORDS.iter().any(|word| path.contains(word) || model.contains(word)) {
        return false;
    }
    if crate::bedrock_path::model(&path).is_some()
        || CALL_PATH_ENDINGS.iter().any(|ending| path.ends_with(ending))
    {
        return true;
    }
    let operation = path.rsplit(['/', ':']).next().unwrap_or_default();
    let is_call_path = CALL_WORDS.iter().any(|word| operation.contains(word));
    let is_chat_path = operation.contains("chat");
    let Some(body) = body else {
        let is_rpc = ["proto", "grpc", "connect", "cbor", "msgpack"]
            .iter()
            .any(|word| content_type.contains(word));
        return is_rpc && (is_call_path || is_chat_path);
    };
    if body.get("jsonrpc").is_some() {
        return false;
    }
    let levels = || std::iter::once(body).chain(fields_named(body, NESTING_FIELDS));
    let has = |names: &'static [&'static str]| {
        levels().any(|level| fields_named(level, names).next().is_some())
    };
    let has_turns = body.as_object().is_some_and(|fields| fields.values().any(is_history));
    let is_for_model = has(MODEL_FIELDS)
        || has(SAMPLING_FIELDS)
        || is_call_path
        || body["stream"] == true
        || body.get("conversationState").is_some();
    has_turns || has(PROMPT_FIELDS) && is_for_model
}

/// The values of the fields of `object` that have one of `names`, and are not null.
fn fields_named<'a>(object: &'a Value, names: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    let fields = object.as_object().into_iter().flatten();
    fields.filter_map(|(name, value)| {
        let name = name.replace('_', "").to_ascii_lowercase();
        (names.contains(&name.as_str()) && !value.is_null()).then_some(value)
    })
}

/// Whether `list` has a turn of the user's. A role alone is no turn: accounts have roles too.
fn is_history(list: &Value) -> bool {
    items(list).iter().any(|turn| {
        let role = turn["role"].as_str().unwrap_or_default().to_ascii_lowercase();
        matches!(role.as_str(), "user" | "human")
            && ["content", "parts", "text", "message"].iter().any(|key| turn.get(key).is_some())
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(expected: bool, cases: &[(&str, Value)]) {
        for (path, body) in cases {
            let found = looks_like_model_call(path, "application/json", Some(body));
            assert_eq!(found, expected, "{path} {body}");
        }
    }

    #[test]
    fn a_prompt_for_a_model_is_known_in_any_format() {
        let turns = json!([{"role": "USER", "text": "hi"}]);
        check(
            true,
            &[
                ("/v1/completions", json!({"model": "m", "prompt": "hi"})),
                ("/api/generate", json!({"model": "m", "prompt": "hi"})),
                ("/v1/chat", json!({"model": "m", "message": "hi"})),
                ("/completion", json!({"prompt": "hi"})),
                ("/models/m", json!({"inputs": "hi", "parameters": {"max_new_tokens": 9}})),
                ("/v1/models/m:predict", json!({"instances": [{"content": "hi"}]})),
                ("/model/titan/invoke", json!({"inputText": "hi"})),
                ("/v1/messages/batches", json!({"requests": []})),
                ("/", json!({"conversationState": {}})),
                ("/odd", json!({"dialogue": turns})),
                ("/odd", json!({"model": "m", "input": {"messages": turns}})),
                ("/odd", json!({"query": "hi", "stream": true})),
            ],
        );
        assert!(looks_like_model_call("/ai.v1.Ai/StreamChat", "application/connect+proto", None));
    }

    #[test]
    fn other_requests_are_left_alone() {
        let turns = json!([{"role": "user", "content": "hi"}]);
        check(
            false,
            &[
                ("/v1/embeddings", json!({"model": "m", "input": "hi"})),
                ("/model/titan-embed-v2/invoke", json!({"inputText": "hi"})),
                ("/v1/messages/count_tokens", json!({"model": "m", "messages": turns})),
                ("/v1/images/generations", json!({"model": "m", "prompt": "a cat"})),
                ("/api/show", json!({"model": "m"})),
                ("/api/chat.postMessage", json!({"channel": "c", "message": "hi"})),
                ("/graphql", json!({"query": "{ a }"})),
                ("/events", json!({"events": [{"model": "m", "message": "started"}]})),
                ("/runs", json!({"name": "trace", "inputs": {"messages": turns}})),
                ("/team", json!({"members": [{"role": "user", "name": "a"}]})),
                ("/mcp", json!({"jsonrpc": "2.0", "params": {"model": "m", "prompt": "hi"}})),
            ],
        );
        assert!(!looks_like_model_call("/v1/traces", "application/x-protobuf", None));
        assert!(!looks_like_model_call("/chat", "image/png", None));
    }
}
