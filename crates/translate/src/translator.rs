//! Translates one request: reads it, sanitises it, restores the reasoning, writes it, and fits it
//! to the model.

use runpen_dialect::Dialect;
use serde_json::Value;

use crate::adapter::Target;
use crate::adjustment::Adjustment;
use crate::dialects::adapter;
use crate::fit::{effort_of, fit};
use crate::outgoing::Outgoing;
use crate::quirks::{ModelQuirks, ProviderQuirks};
use crate::reasoning::{ReasoningCache, TurnKey};
use crate::reply::ReplyTranslator;
use crate::request::Request;
use crate::sanitise::sanitise;
use crate::stream::ReplyOptions;

/// Translates the requests of one run for one model.
pub struct Translator {
    /// The provider's dialect.
    dialect: Dialect,
    target: Target,
    provider: &'static ProviderQuirks,
    model: ModelQuirks,
    reasoning: ReasoningCache,
}

/// A model call as the agent made it.
#[derive(Clone, Copy)]
pub struct AgentsCall<'a> {
    pub dialect: Dialect,
    pub is_streamed: bool,
    /// The model that the agent asked for.
    pub model: &'a str,
    pub body: &'a Value,
}

pub struct Translated {
    /// The request to send, which always asks for a stream.
    pub outgoing: Outgoing,
    /// Translates the provider's answer back.
    pub reply: ReplyTranslator,
}

impl Translator {
    /// `max_tokens` is the user's limit for one answer, in place of the model's own.
    pub fn new(
        dialect: Dialect,
        provider: &'static ProviderQuirks,
        model_name: &str,
        max_tokens: Option<u64>,
    ) -> Self {
        let model = ModelQuirks::of(model_name);
        let max_tokens = max_tokens.unwrap_or(model.max_tokens);
        let target = Target { model: model_name.into(), max_tokens };
        Self { dialect, target, provider, model, reasoning: ReasoningCache::default() }
    }

    /// The path of a request, after the provider's base URL.
    pub fn path(&self) -> String {
        adapter(self.dialect).path(&self.target.model)
    }

    /// `id` tells the answer to this call from the run's others.
    pub fn request(&self, call: AgentsCall<'_>, id: &str) -> Translated {
        let AgentsCall { dialect: from, is_streamed, model, body } = call;
        let mut request = adapter(from).read_request(body);
        let tools = sanitise(&mut request);
        self.restore_reasoning(&mut request);
        let written = adapter(self.dialect).write_request(&mut request, &self.target);
        let mut outgoing = Outgoing::new(self.dialect, written);
        outgoing.lost = std::mem::take(&mut request.lost);
        Adjustment::MaxTokens(self.target.max_tokens).apply(&mut outgoing);
        fit(&mut outgoing, self.provider, &self.model, effort_of(from, body, model));

        let options = ReplyOptions {
            dialect: from,
            is_streamed,
            is_summary: request.is_summary,
            id: id.into(),
            model: self.target.model.clone(),
        };
        let writer = adapter(from).stream_writer(body);
        let reply = ReplyTranslator::new(
            self.dialect,
            writer,
            options,
            &request,
            tools,
            self.reasoning.clone(),
        );
        Translated { outgoing, reply }
    }

    fn restore_reasoning(&self, request: &mut Request) {
        for (number, turn) in request.turns.iter_mut().filter(|turn| turn.is_model()).enumerate() {
            let key = match turn.calls().next() {
                Some(call) => TurnKey::of_call(number, call),
                None => TurnKey::of_text(number, &turn.text()),
            };
            turn.hidden = self.reasoning.get(&key);
        }
    }
}
