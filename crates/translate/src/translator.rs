//! Translates one request: reads it, sanitises it, restores the reasoning, and writes it.

use std::collections::BTreeSet;

use runpen_dialect::Dialect;
use serde_json::Value;

use crate::adapter::Target;
use crate::dialects::adapter;
use crate::reasoning::{ReasoningCache, TurnKey};
use crate::reply::ReplyTranslator;
use crate::request::Request;
use crate::sanitise::sanitise;
use crate::stream::ReplyOptions;

/// Nearly every model that can work as an agent can write this many tokens.
const DEFAULT_MAX_TOKENS: u64 = 32_000;

/// Translates the requests of one run for one model.
pub struct Translator {
    /// The provider's dialect.
    dialect: Dialect,
    target: Target,
    reasoning: ReasoningCache,
}

/// A request in the provider's dialect.
pub struct Translated {
    /// The body to send, which always asks for a stream.
    pub body: Value,
    /// Phrases for the user, one for each thing that the translation left out.
    pub lost: BTreeSet<String>,
    /// Translates the provider's answer back.
    pub reply: ReplyTranslator,
}

impl Translator {
    /// `is_openai` tells OpenAI's own service from those that copy its dialects.
    pub fn new(dialect: Dialect, model: &str, max_tokens: Option<u64>, is_openai: bool) -> Self {
        let max_tokens = max_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
        let target = Target { model: model.into(), max_tokens, is_openai };
        Self { dialect, target, reasoning: ReasoningCache::default() }
    }

    /// The path of a request, after the provider's base URL.
    pub fn path(&self) -> String {
        adapter(self.dialect).path(&self.target.model)
    }

    /// Translates a request in the dialect `from`. `is_streamed` says whether the agent asked for a
    /// stream, and `id` tells this answer from the run's others.
    pub fn request(&self, from: Dialect, is_streamed: bool, body: &Value, id: &str) -> Translated {
        let mut request = adapter(from).read_request(body);
        let tools = sanitise(&mut request);
        request.max_tokens = request.max_tokens.map(|asked| asked.min(self.target.max_tokens));
        self.restore_reasoning(&mut request);
        let translated = adapter(self.dialect).write_request(&mut request, &self.target);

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
        Translated { body: translated, lost: request.lost, reply }
    }

    fn restore_reasoning(&self, request: &mut Request) {
        for (number, turn) in request.turns.iter_mut().filter(|turn| turn.is_model()).enumerate() {
            let key = turn.calls().next().map(|call| TurnKey::new(number, call));
            if let Some(key) = key {
                turn.reasoning = self.reasoning.get(&key);
            }
        }
    }
}
