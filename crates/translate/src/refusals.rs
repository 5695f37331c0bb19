//! Learns a provider's rules from its refusals, where the table of quirks does not have them.

use parking_lot::Mutex;
use runpen_dialect::Dialect;

use crate::adjustment::{Adjustment, max_tokens_in, signatures_in};
use crate::error::{ErrorClass, ProviderError};
use crate::json::snake_case;
use crate::outgoing::Outgoing;

/// The settings that a request can do without.
const OPTIONAL_SETTINGS: [&str; 13] = [
    "temperature",
    "top_p",
    "top_k",
    "topP",
    "topK",
    "verbosity",
    "stream_options",
    "parallel_tool_calls",
    "presence_penalty",
    "frequency_penalty",
    "context_management",
    "response_format",
    "stop",
];
/// A smaller number in an error about the limit on tokens is not taken for that limit.
const MIN_MAX_TOKENS: u64 = 1024;

/// Who chose a request's settings for the model that it goes to.
#[derive(Clone, Copy, PartialEq)]
pub enum SettingsBy {
    /// The agent knows the model, and deals with a refused setting as it would without runpen.
    Agent,
    Runpen,
}

/// The adjustments that one provider has been found to need.
#[derive(Default)]
pub struct Refusals {
    learnt: Mutex<Vec<Adjustment>>,
}

/// The adjustments that one request has been given after refusals.
#[derive(Default)]
pub struct Retries(Vec<Adjustment>);

impl Refusals {
    /// Gives a new request what earlier ones needed.
    pub fn apply(&self, outgoing: &mut Outgoing, settings_by: SettingsBy) {
        for adjustment in self.learnt.lock().iter() {
            if is_allowed(adjustment, settings_by) {
                adjustment.apply(outgoing);
            }
        }
    }

    /// Call it once the provider has accepted a request. Until then its adjustments are guesses.
    pub fn learn(&self, retries: Retries) {
        self.learnt.lock().extend(retries.0);
    }
}

impl Retries {
    /// Changes a request that was refused with the error `body`. False if no change would help.
    pub fn adjust(
        &mut self,
        outgoing: &mut Outgoing,
        settings_by: SettingsBy,
        status: u16,
        body: &[u8],
    ) -> bool {
        if ProviderError::of_response(status, body).class != ErrorClass::InvalidRequest {
            return false;
        }
        // Some providers name the field only beside the message.
        let error = String::from_utf8_lossy(body).to_ascii_lowercase();
        let before = outgoing.body.clone();
        for adjustment in remedies(&error, outgoing) {
            if is_allowed(&adjustment, settings_by) && !self.0.contains(&adjustment) {
                adjustment.apply(outgoing);
                if outgoing.body != before {
                    self.0.push(adjustment);
                    return true;
                }
            }
        }
        false
    }
}

fn is_allowed(adjustment: &Adjustment, settings_by: SettingsBy) -> bool {
    settings_by == SettingsBy::Runpen
        || matches!(adjustment, Adjustment::WithoutReasoning(_) | Adjustment::NoBlockBinding)
}

/// What might answer `error`, the likeliest first.
fn remedies(error: &str, outgoing: &mut Outgoing) -> Vec<Adjustment> {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| error.contains(phrase));
    let is_unknown_field = says(&["unsupported", "not permitted", "unknown", "unrecognized"]);
    let is_chat = outgoing.dialect == Dialect::Chat;
    let is_about_history = says(&["signature", "encrypted content", "encrypted_content"])
        || says(&["thinking"]) && says(&["cannot be modified"]);
    let rules = [
        (is_about_history, Adjustment::WithoutReasoning(signatures_in(&outgoing.body))),
        (says(&["block_binding"]), Adjustment::NoBlockBinding),
        (says(&["encrypted"]), Adjustment::NoEncryptedReasoning),
        (is_chat && says(&["signature"]), Adjustment::SignedCalls),
        (
            is_chat && says(&["reasoning_content"]) && !is_unknown_field,
            Adjustment::EmptyReasoningContent,
        ),
        (
            is_chat && says(&["reasoning"]) && says(&["messages", "assistant"]) && is_unknown_field,
            Adjustment::NoReasoningFields,
        ),
        (says(&["max_completion_tokens"]), Adjustment::MaxCompletionTokens),
        (is_chat && says(&["tool call id"]), Adjustment::NineCharacterIds),
        (is_chat && says(&["after role 'tool'"]), Adjustment::TurnAfterResults),
        (says(&["tool_choice", "tool choice"]), Adjustment::AutoToolChoice),
        (says(&["response_format", "json_schema"]), Adjustment::SchemaAsInstruction),
    ];
    let mut remedies: Vec<_> =
        rules.into_iter().filter_map(|(applies, remedy)| applies.then_some(remedy)).collect();
    if says(&["max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens"]) {
        remedies.extend(limit_in(error, outgoing).map(Adjustment::MaxTokens));
    }
    let words: Vec<_> = error.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
    let named = OPTIONAL_SETTINGS.into_iter().filter(|name| words.contains(&&*snake_case(name)));
    remedies.extend(named.map(Adjustment::Without));
    if says(&["thinking", "reasoning", "effort"]) && !is_about_history {
        remedies.push(Adjustment::NoEffort);
    }
    remedies
}

/// The largest number in `error` that is below the request's limit on tokens.
fn limit_in(error: &str, outgoing: &mut Outgoing) -> Option<u64> {
    let asked = max_tokens_in(outgoing.request())?;
    let words = error.split(|c: char| !c.is_ascii_alphanumeric());
    let numbers = words.filter_map(|word| word.parse().ok());
    numbers.filter(|number| (MIN_MAX_TOKENS..asked).contains(number)).max()
}
