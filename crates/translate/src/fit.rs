//! Fits the settings that an agent chose for one model to another model.

use runpen_dialect::Dialect;
use serde_json::{Value, json};

use crate::adjustment::{
    Adjustment, SAMPLING_SETTINGS, max_tokens_in, remove_effort, remove_thinking_edits,
};
use crate::effort::Effort;
use crate::json::{google_field, items, remove, set};
use crate::outgoing::Outgoing;
use crate::quirks::{EffortField, ModelQuirks, ProviderQuirks, Thinking};

/// Anthropic refuses a smaller budget for thinking.
const MIN_BUDGET: u64 = 1024;
/// The feature by which Anthropic takes `thinking.block_binding`.
const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

/// The effort that a request gets from `model`, whether it asks for that or the model's default is so.
pub fn effort_of(dialect: Dialect, body: &Value, model: &str) -> Option<Effort> {
    Effort::of_request(dialect, body)
        .or(ModelQuirks::of(model).thinks_by_default.then_some(Effort::Medium))
}

/// Fits a request that the agent wrote for `old_model` to `new_model` of the same provider.
pub fn fit_to_new_model(
    outgoing: &mut Outgoing,
    provider: &ProviderQuirks,
    old_model: &str,
    new_model: &str,
) {
    let model = ModelQuirks::of(new_model);
    // The provider takes the agent's fields, and nothing is known of the model that would beat them.
    if model.thinking == Thinking::Unknown || !outgoing.dialect.is_translatable() {
        return;
    }
    let effort = effort_of(outgoing.dialect, &outgoing.body, old_model);
    Adjustment::MaxTokens(model.max_tokens).apply(outgoing);
    fit(outgoing, provider, &model, effort);
}

/// Makes a request one that this model takes at this provider, and has it think with `effort`.
pub fn fit(
    outgoing: &mut Outgoing,
    provider: &ProviderQuirks,
    model: &ModelQuirks,
    effort: Option<Effort>,
) {
    if !model.takes_forced_tool {
        Adjustment::AutoToolChoice.apply(outgoing);
    }
    if !model.takes_verbosity {
        Adjustment::Without("verbosity").apply(outgoing);
    }
    if let Some(effort) = effort {
        fit_effort(outgoing, provider, model, effort);
    }
    if model.thinking == Thinking::Never {
        Adjustment::NoEncryptedReasoning.apply(outgoing);
    }
    let is_thinking_claude = outgoing.dialect == Dialect::Messages && is_thinking(&outgoing.body);
    if !model.takes_sampling || is_thinking_claude {
        for setting in SAMPLING_SETTINGS {
            Adjustment::Without(setting).apply(outgoing);
        }
    }
    if outgoing.dialect == Dialect::Chat {
        for adjustment in provider.in_chat {
            adjustment.apply(outgoing);
        }
    }
}

fn is_thinking(messages_body: &Value) -> bool {
    matches!(messages_body["thinking"]["type"].as_str(), Some("enabled" | "adaptive"))
}

/// Asks Anthropic to drop each thinking block that is bound to another conversation, where it
/// would refuse the whole request. A fork's requests often differ from those that led to a block.
pub fn allow_dropping_thinking(outgoing: &mut Outgoing, provider: &ProviderQuirks, model: &str) {
    let body = &mut outgoing.body;
    let mut blocks = items(&body["messages"]).iter().flat_map(|message| items(&message["content"]));
    let has_thinking = blocks.any(|block| block["type"] == "thinking");
    let has_beta = outgoing.betas.iter().any(|beta| beta == BINDING_BETA);
    let is_wanted = provider.takes_block_binding && ModelQuirks::of(model).binds_thinking;
    if !has_thinking || !has_beta && !is_wanted {
        return;
    }
    // Every model that binds its thinking also thinks by default.
    if is_wanted && body["thinking"].is_null() {
        set(body, &["thinking", "type"], "adaptive");
    }
    if is_thinking(body) {
        set(body, &["thinking", "block_binding", "prefix_mismatch_behavior"], "drop_block");
        if !has_beta {
            outgoing.betas.push(BINDING_BETA.into());
        }
    }
}

fn fit_effort(
    outgoing: &mut Outgoing,
    provider: &ProviderQuirks,
    model: &ModelQuirks,
    asked: Effort,
) {
    let is_switched = outgoing.dialect == Dialect::Chat
        && matches!(provider.effort_field, EffortField::ThinkingType | EffortField::EnableThinking);
    let nearest = match model.thinking {
        Thinking::Unknown if asked == Effort::Off => is_switched.then_some(asked),
        _ => asked.nearest_in(model.efforts),
    };
    let given = nearest.and_then(|effort| match outgoing.dialect {
        Dialect::Messages => write_for_messages(&mut outgoing.body, model, effort),
        Dialect::Chat => write_for_chat(&mut outgoing.body, provider, model, effort),
        Dialect::Gemini => Some(write_for_gemini(outgoing.request(), model, effort)),
        Dialect::Converse => None,
        Dialect::Responses => {
            set(&mut outgoing.body, &["reasoning", "effort"], effort.name());
            Some(effort)
        }
    });
    if nearest.is_none() {
        remove_effort(outgoing);
    }
    match given {
        Some(given) if given == asked => {}
        Some(given) => {
            outgoing.lose(format!("the effort `{}` (it became `{}`)", asked.name(), given.name()));
        }
        None if asked == Effort::Off && model.thinking == Thinking::Never => {}
        None => outgoing.lose(format!("the effort `{}`", asked.name())),
    }
}

/// Gives the effort that the request has afterwards.
fn write_for_messages(body: &mut Value, model: &ModelQuirks, effort: Effort) -> Option<Effort> {
    remove(body, &["output_config", "effort"]);
    let agents_budget = remove(body, &["thinking", "budget_tokens"]).and_then(|old| old.as_u64());
    if model.thinking == Thinking::Level && effort != Effort::Off {
        set(body, &["thinking", "type"], "adaptive");
        set(body, &["output_config", "effort"], effort.name());
        return Some(effort);
    }
    // The budget is a part of the answer's tokens, and the answer needs some of its own.
    let most = max_tokens_in(body).unwrap_or(model.max_tokens) / 4 * 3;
    let budget = agents_budget.unwrap_or(effort.budget()).min(most);
    let is_tool_forced = matches!(body["tool_choice"]["type"].as_str(), Some("any" | "tool"));
    if effort == Effort::Off || budget < MIN_BUDGET || is_tool_forced {
        set(body, &["thinking"], json!({"type": "disabled"}));
        remove_thinking_edits(body);
        return Some(Effort::Off);
    }
    set(body, &["thinking", "type"], "enabled");
    set(body, &["thinking", "budget_tokens"], budget);
    Some(effort)
}

/// Gives `None` if the model can only be told to think, and not how hard.
fn write_for_chat(
    body: &mut Value,
    provider: &ProviderQuirks,
    model: &ModelQuirks,
    effort: Effort,
) -> Option<Effort> {
    let is_on = effort != Effort::Off;
    remove(body, &["reasoning_effort"]);
    remove(body, &["reasoning", "max_tokens"]);
    match provider.effort_field {
        EffortField::Flat => set(body, &["reasoning_effort"], effort.name()),
        EffortField::Nested => set(body, &["reasoning", "effort"], effort.name()),
        EffortField::ThinkingType => {
            set(body, &["thinking", "type"], if is_on { "enabled" } else { "disabled" });
            if is_on && model.thinking == Thinking::Unknown {
                return None;
            } else if is_on {
                set(body, &["reasoning_effort"], effort.name());
            }
        }
        EffortField::EnableThinking => {
            set(body, &["enable_thinking"], is_on);
            if is_on {
                set(body, &["thinking_budget"], effort.budget());
            }
        }
    }
    Some(effort)
}

fn write_for_gemini(body: &mut Value, model: &ModelQuirks, effort: Effort) -> Effort {
    let key = if body.get("generation_config").is_some() {
        "generation_config"
    } else {
        "generationConfig"
    };
    let mut thinking = match model.thinking {
        Thinking::Budget => json!({"thinkingBudget": effort.budget()}),
        _ => json!({"thinkingLevel": effort.name().to_ascii_uppercase()}),
    };
    let shows_thoughts =
        google_field(google_field(&body[key], "thinkingConfig"), "includeThoughts");
    if *shows_thoughts == true && effort != Effort::Off {
        thinking["includeThoughts"] = true.into();
    }
    remove(body, &[key, "thinking_config"]);
    set(body, &[key, "thinkingConfig"], thinking);
    effort
}
