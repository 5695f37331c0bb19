//! What single providers and models refuse, beyond the rules of their dialect.

use runpen_dialect::{Answer, Dialect};
use serde_json::{Value, json};

use crate::validation::signature;

const BUDGET_ONLY_MODELS: [&str; 3] = ["opus-4-5", "sonnet-4-5", "haiku-4-5"];
/// These models also refuse to be made to call a tool, and to stop thinking.
const ALWAYS_THINKING_MODELS: [&str; 3] = ["opus-5-5", "sonnet-5-5", "fable-5-1"];
/// Starts the ids of the calls that Gemini makes through OpenRouter.
const OPENROUTER_CALL: &str = "tool_";

/// Why the provider at `host` would answer this request with 400, if it would.
pub fn own_refusal(host: &str, dialect: Dialect, body: &Value) -> Option<String> {
    let model = body["model"].as_str().unwrap_or_default();
    let rules = match dialect {
        Dialect::Messages => claude_rules(model, body),
        Dialect::Responses => responses_rules(model, body),
        Dialect::Chat => chat_rules(host, model, body),
        _ => Vec::new(),
    };
    rules.into_iter().find(|(is_broken, _)| *is_broken).map(|(_, reason)| reason.to_owned())
}

/// Whether the provider at `host` has models at `path`.
pub fn serves(host: &str, path: &str) -> bool {
    !host.ends_with(".openai.azure.com") || path.starts_with("/openai/")
}

/// For each rule, whether the request breaks it, and the provider's words for that.
type Rules = Vec<(bool, &'static str)>;

fn claude_rules(model: &str, body: &Value) -> Rules {
    let is_one_of = |names: &[&str]| names.iter().any(|name| model.contains(name));
    let thinking = body["thinking"]["type"].as_str().unwrap_or_default();
    let budget = body["thinking"]["budget_tokens"].as_u64().unwrap_or_default();
    let max_tokens = body["max_tokens"].as_u64().unwrap_or_default();
    let is_forced = matches!(body["tool_choice"]["type"].as_str(), Some("any" | "tool"));
    let has_budget_only = is_one_of(&BUDGET_ONLY_MODELS);
    let always_thinks = is_one_of(&ALWAYS_THINKING_MODELS);
    vec![
        (
            has_budget_only && thinking == "adaptive",
            "adaptive thinking is not supported on this model",
        ),
        (has_budget_only && max_tokens > 64_000, "max_tokens: the most for this model is 64000"),
        (
            always_thinks && matches!(thinking, "enabled" | "disabled"),
            "this type of thinking is not supported for this model",
        ),
        (always_thinks && is_forced, "tool_choice: this model cannot be made to call a tool"),
        (always_thinks && !body["top_k"].is_null(), "`top_k` is deprecated for this model"),
        (
            thinking == "enabled" && !(1024..max_tokens).contains(&budget),
            "thinking.budget_tokens must be at least 1024, and less than max_tokens",
        ),
        (
            thinking == "enabled" && is_forced,
            "thinking may not be enabled when tool_choice forces tool use",
        ),
    ]
}

fn responses_rules(model: &str, body: &Value) -> Rules {
    let cannot_think = model.starts_with("gpt-4");
    let includes = body["include"].as_array().is_some_and(|parts| !parts.is_empty());
    let effort = &body["reasoning"]["effort"];
    vec![
        (cannot_think && !effort.is_null(), "Unsupported parameter: 'reasoning.effort'"),
        (
            cannot_think && body["text"]["verbosity"] == "low",
            "Unsupported value for 'text.verbosity'",
        ),
        (cannot_think && includes, "Encrypted content is not supported with this model"),
        (model.starts_with("gpt-5") && effort == "max", "Unsupported value for 'reasoning.effort'"),
    ]
}

fn chat_rules(host: &str, model: &str, body: &Value) -> Rules {
    let messages = body["messages"].as_array().map_or(&[][..], Vec::as_slice);
    let with_calls = || messages.iter().filter(|message| message["tool_calls"].is_array());
    let ids = |message: &Value| -> Vec<String> {
        let calls = message["tool_calls"].as_array().into_iter().flatten();
        calls.map(|call| call["id"].as_str().unwrap_or_default().to_owned()).collect()
    };
    match host {
        "api.deepseek.com" | "api.moonshot.ai" => vec![(
            body["thinking"]["type"] != "disabled"
                && with_calls().any(|message| !message["reasoning_content"].is_string()),
            "The reasoning_content in the thinking mode must be passed back",
        )],
        "api.mistral.ai" => vec![
            (
                with_calls().flat_map(ids).any(|id| id.len() != 9 || id.contains(['_', '-'])),
                "Tool call id must be a-z, A-Z, 0-9, with a length of 9",
            ),
            (
                messages
                    .windows(2)
                    .any(|pair| pair[0]["role"] == "tool" && pair[1]["role"] == "user"),
                "Unexpected role 'user' after role 'tool'",
            ),
        ],
        "openrouter.ai" => {
            let is_own =
                |message: &&Value| ids(message).iter().any(|id| id.starts_with(OPENROUTER_CALL));
            let lacks_details =
                with_calls().filter(is_own).any(|own| own["reasoning_details"].is_null());
            vec![(lacks_details, "Function call is missing a thought_signature")]
        }
        _ if host == "api.openai.com" || host.ends_with(".openai.azure.com") => vec![(
            model.starts_with("gpt-5") && !body["max_tokens"].is_null(),
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        )],
        _ => Vec::new(),
    }
}

/// Whether this is Gemini through OpenRouter, which signs every call, and wants the signature back.
pub fn wants_reasoning_details(host: &str, body: &Value) -> bool {
    host == "openrouter.ai" && body["model"].as_str().is_some_and(|name| name.contains("gemini-3"))
}

pub fn sign_calls(answer: &mut Answer) {
    answer.signature = Some(signature(Dialect::Chat));
    for call in &mut answer.calls {
        call.id.insert_str(0, OPENROUTER_CALL);
    }
}

/// Moves the signature in the text of a reply to where OpenRouter has it.
pub fn with_reasoning_details(reply: &str) -> String {
    let signed = signature(Dialect::Chat);
    let details = json!([{"type": "reasoning.encrypted", "index": 0, "data": signed}]);
    reply.replace(
        &format!(r#""reasoning_content":"{signed}""#),
        &format!(r#""reasoning_details":{details}"#),
    )
}
