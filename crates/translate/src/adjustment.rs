//! The changes that make a request acceptable to a provider with a rule of its own.
//!
//! The table of quirks names some of them in advance, and `refusals.rs` picks them by an error.

use std::collections::BTreeSet;

use runpen_dialect::Dialect;
use serde_json::{Value, json};

use crate::dialects::gemini::UNSIGNED;
use crate::json::{items, items_mut, remove, retain, set, snake_case, text};
use crate::outgoing::Outgoing;
use crate::request::json_instruction;

pub const SAMPLING_SETTINGS: [&str; 5] = ["temperature", "top_p", "top_k", "topP", "topK"];
/// What the user is told when a provider would not take reasoning back.
pub const REFUSED_REASONING: &str = "earlier reasoning that the provider would not take back";

/// The objects beside the request itself in which the dialects keep settings.
const SETTINGS_OBJECTS: [&str; 3] = ["text", "generationConfig", "generation_config"];
/// Where the dialects keep the limit on an answer's tokens.
const MAX_TOKENS_PATHS: [&[&str]; 5] = [
    &["max_tokens"],
    &["max_completion_tokens"],
    &["max_output_tokens"],
    &["generationConfig", "maxOutputTokens"],
    &["generation_config", "max_output_tokens"],
];
/// Where the dialects, and the providers that extend them, say how hard to think.
const EFFORT_PATHS: [&[&str]; 9] = [
    &["thinking"],
    &["output_config", "effort"],
    &["reasoning"],
    &["reasoning_effort"],
    &["enable_thinking"],
    &["thinking_budget"],
    &["generationConfig", "thinkingConfig"],
    &["generationConfig", "thinking_config"],
    &["generation_config", "thinking_config"],
];

#[derive(Clone, Debug, PartialEq)]
pub enum Adjustment {
    /// Calls `max_tokens` by its newer name.
    MaxCompletionTokens,
    /// Lowers the limit on the answer's tokens to this.
    MaxTokens(u64),
    /// Gives each turn of the model a `reasoning_content`, which another model's turns lack.
    EmptyReasoningContent,
    /// Takes the reasoning out of the model's turns in Chat Completions.
    NoReasoningFields,
    /// Gives each turn's first call the signature that Google documents for another model's.
    SignedCalls,
    /// Makes each call's id nine letters or digits.
    NineCharacterIds,
    /// Puts a turn of the model between a tool's result and the user's words.
    TurnAfterResults,
    /// Asks for an answer's schema in words.
    SchemaAsInstruction,
    /// Leaves it to the model whether to call a tool.
    AutoToolChoice,
    /// Says nothing of how hard to think.
    NoEffort,
    /// Neither asks for encrypted reasoning nor sends any.
    NoEncryptedReasoning,
    /// Does not ask the provider to drop bound thinking.
    NoBlockBinding,
    /// Leaves out the reasoning that has one of these signatures.
    WithoutReasoning(BTreeSet<String>),
    /// Leaves out this setting.
    Without(&'static str),
}

impl Adjustment {
    /// Changes `outgoing`, and adds to its `lost` whatever that costs.
    pub fn apply(&self, outgoing: &mut Outgoing) {
        let body = &mut outgoing.body;
        match self {
            Self::MaxCompletionTokens => {
                if outgoing.dialect == Dialect::Chat
                    && let Some(limit) = remove(body, &["max_tokens"])
                {
                    set(body, &["max_completion_tokens"], limit);
                }
            }
            Self::MaxTokens(most) => lower_max_tokens(outgoing, *most),
            Self::EmptyReasoningContent => {
                for turn in model_turns(body).filter(|turn| turn["reasoning_content"].is_null()) {
                    set(turn, &["reasoning_content"], "");
                }
            }
            Self::NoReasoningFields => remove_reasoning_fields(outgoing),
            Self::SignedCalls => {
                let first_calls =
                    model_turns(body).filter_map(|turn| items_mut(turn, "tool_calls").first_mut());
                for call in first_calls.filter(|call| call["extra_content"].is_null()) {
                    set(call, &["extra_content", "google", "thought_signature"], UNSIGNED);
                }
            }
            Self::NineCharacterIds => shorten_ids(body),
            Self::TurnAfterResults => add_turns_after_results(body),
            Self::SchemaAsInstruction => put_schema_in_words(outgoing),
            Self::AutoToolChoice => free_tool_choice(outgoing),
            Self::NoEffort => {
                if remove_effort(outgoing) {
                    outgoing.lose("the effort, which the provider refused");
                }
            }
            Self::NoEncryptedReasoning => {
                if outgoing.dialect == Dialect::Responses {
                    retain(body, "include", |part| *part != "reasoning.encrypted_content");
                    remove_reasoning(outgoing, |_| true);
                }
            }
            Self::NoBlockBinding => drop(remove(body, &["thinking", "block_binding"])),
            Self::WithoutReasoning(signatures) => {
                remove_reasoning(outgoing, |signature| signatures.contains(signature));
            }
            Self::Without(setting) => remove_setting(outgoing, setting),
        }
    }
}

fn model_turns(body: &mut Value) -> impl Iterator<Item = &mut Value> {
    items_mut(body, "messages").iter_mut().filter(|message| message["role"] == "assistant")
}

/// The limit on the answer's tokens, in any dialect.
pub fn max_tokens_in(request: &Value) -> Option<u64> {
    let at = |path: &&[&str]| path.iter().fold(request, |object, key| &object[key]).as_u64();
    MAX_TOKENS_PATHS.iter().find_map(at)
}

fn lower_max_tokens(outgoing: &mut Outgoing, most: u64) {
    let request = outgoing.request();
    let Some(asked) = max_tokens_in(request).filter(|asked| *asked > most) else { return };
    for path in MAX_TOKENS_PATHS {
        if remove(request, path).is_some() {
            set(request, path, most);
        }
    }
    if request["thinking"]["budget_tokens"].as_u64().is_some_and(|budget| budget >= most) {
        set(request, &["thinking", "budget_tokens"], most / 4 * 3);
    }
    outgoing.lose(format!("the limit of {asked} tokens for an answer (it became {most})"));
}

/// Whether the request said anything of how hard to think.
pub fn remove_effort(outgoing: &mut Outgoing) -> bool {
    let request = outgoing.request();
    remove_thinking_edits(request);
    EFFORT_PATHS.iter().filter_map(|path| remove(request, path)).count() > 0
}

/// Anthropic refuses a rule for clearing old thinking in a request that does not think.
pub fn remove_thinking_edits(request: &mut Value) {
    if let Some(management) = request.get_mut("context_management") {
        retain(management, "edits", |edit| !text(&edit["type"]).starts_with("clear_thinking"));
    }
}

fn remove_setting(outgoing: &mut Outgoing, setting: &str) {
    let request = outgoing.request();
    let mut was_set = remove(request, &[setting]).is_some();
    for object in SETTINGS_OBJECTS {
        was_set |= remove(request, &[object, setting]).is_some();
    }
    if was_set {
        outgoing.lose(format!("the setting `{}`", snake_case(setting)));
    }
}

fn remove_reasoning_fields(outgoing: &mut Outgoing) {
    let mut had_reasoning = false;
    for turn in model_turns(&mut outgoing.body) {
        for field in ["reasoning_content", "reasoning", "reasoning_details"] {
            had_reasoning |= remove(turn, &[field]).is_some_and(|reasoning| reasoning != "");
        }
    }
    if had_reasoning {
        outgoing.lose(REFUSED_REASONING);
    }
}

/// What tells a block or an item of reasoning from any other. `None` if `part` is no reasoning.
fn signature_of(part: &Value) -> Option<&str> {
    match text(&part["type"]) {
        "thinking" => Some(text(&part["signature"])),
        "redacted_thinking" => Some(text(&part["data"])),
        "reasoning" => Some(part["encrypted_content"].as_str().unwrap_or(text(&part["id"]))),
        _ => None,
    }
}

/// The signatures of all reasoning in a request of Messages or Responses.
pub fn signatures_in(body: &Value) -> BTreeSet<String> {
    let blocks = items(&body["messages"]).iter().flat_map(|message| items(&message["content"]));
    blocks.chain(items(&body["input"])).filter_map(signature_of).map(str::to_owned).collect()
}

fn remove_reasoning(outgoing: &mut Outgoing, is_unwanted: impl Fn(&str) -> bool) {
    let body = &mut outgoing.body;
    if !signatures_in(body).iter().any(|signature| is_unwanted(signature)) {
        return;
    }
    let is_kept = |part: &Value| !signature_of(part).is_some_and(&is_unwanted);
    for turn in model_turns(body) {
        retain(turn, "content", is_kept);
    }
    retain(body, "messages", |message| {
        message["role"] != "assistant" || message["content"] != json!([])
    });
    retain(body, "input", is_kept);
    // OpenAI refuses a call or a message whose id ties it to reasoning that is not there.
    for item in items_mut(body, "input") {
        if item["role"] == "assistant" || item["type"] == "function_call" {
            remove(item, &["id"]);
        }
    }
    outgoing.lose(REFUSED_REASONING);
}

fn shorten_ids(body: &mut Value) {
    let shorten = |id: Option<&mut Value>| {
        if let Some(Value::String(id)) = id
            && (id.len() != 9 || !id.chars().all(|c| c.is_ascii_alphanumeric()))
        {
            *id = format!("c{:08x}", crc32fast::hash(id.as_bytes()));
        }
    };
    for message in items_mut(body, "messages") {
        shorten(message.get_mut("tool_call_id"));
        for call in items_mut(message, "tool_calls") {
            shorten(call.get_mut("id"));
        }
    }
}

fn add_turns_after_results(body: &mut Value) {
    let Some(Value::Array(messages)) = body.get_mut("messages") else { return };
    for index in (1..messages.len()).rev() {
        if messages[index - 1]["role"] == "tool" && messages[index]["role"] == "user" {
            messages.insert(index, json!({"role": "assistant", "content": "I see."}));
        }
    }
}

fn put_schema_in_words(outgoing: &mut Outgoing) {
    let body = &mut outgoing.body;
    let Some(schema) = body["response_format"]["json_schema"].get("schema") else { return };
    let instruction = json!({"role": "system", "content": json_instruction(Some(schema))});
    set(body, &["response_format"], json!({"type": "json_object"}));
    if let Some(Value::Array(messages)) = body.get_mut("messages") {
        messages.insert(0, instruction);
    }
    outgoing.lose("the enforcing of an answer's schema");
}

fn free_tool_choice(outgoing: &mut Outgoing) {
    let choice = &outgoing.body["tool_choice"];
    let kind = choice.as_str().unwrap_or(text(&choice["type"]));
    if matches!(kind, "any" | "tool" | "required" | "function") {
        remove(&mut outgoing.body, &["tool_choice"]);
        outgoing.lose("the forced choice of a tool");
    }
}
