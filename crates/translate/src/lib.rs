//! Puts a request of one dialect into another, and its answer back as it arrives.
//!
//! Pure: it knows no agent and no connection. Each dialect is read into one model, [`ask::Ask`], and
//! written from it. Invariant: what is left out is named in [`Translated::lost`], and reasoning goes
//! only to the provider that signed it.

mod ask;
mod chat;
mod error;
mod gemini;
mod messages;
mod reply;
mod responses;
mod schema;
mod tidy;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use runpen_dialect::Dialect;
use serde_json::Value;

pub use self::error::error_in;
pub use self::reply::Reply;

/// Nearly every model that can work as an agent writes this much.
const USUAL_MAX_TOKENS: u64 = 32_000;

/// Translates the requests of one run for one model.
pub struct Translator {
    dialect: Dialect,
    model: String,
    max_tokens: u64,
    /// OpenAI's own service has another name for the limit than those that copy it.
    is_openai: bool,
    memory: Memory,
}

/// The provider's own reasoning, by the turn that it led to. The agent never sees it, and the
/// provider wants it back.
#[derive(Clone, Default)]
struct Memory(Arc<Mutex<HashMap<String, Vec<Value>>>>);

impl Memory {
    fn all(&self) -> MutexGuard<'_, HashMap<String, Vec<Value>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Agents change a call's id, so a turn is known by its place and its first call.
    fn key(turn: usize, name: &str, input: &Value) -> String {
        let mut input = input.clone();
        input.sort_all_objects();
        format!("{turn} {name} {input}")
    }
}

pub struct Translated {
    /// It always asks for a stream.
    pub body: Value,
    pub lost: BTreeSet<String>,
    pub reply: Reply,
}

impl Translator {
    pub fn new(dialect: Dialect, model: &str, max_tokens: Option<u64>, is_openai: bool) -> Self {
        let max_tokens = max_tokens.unwrap_or(USUAL_MAX_TOKENS);
        Self { dialect, model: model.into(), max_tokens, is_openai, memory: Memory::default() }
    }

    /// What follows the provider's base URL.
    pub fn path(&self) -> String {
        match self.dialect {
            Dialect::Messages => "/messages".into(),
            Dialect::Chat => "/chat/completions".into(),
            Dialect::Responses => "/responses".into(),
            Dialect::Gemini => format!("/models/{}:streamGenerateContent?alt=sse", self.model),
        }
    }

    /// `id` tells this answer from the run's others.
    pub fn request(&self, from: Dialect, is_streamed: bool, body: &Value, id: &str) -> Translated {
        let mut ask = match from {
            Dialect::Messages => messages::read(body),
            Dialect::Chat => chat::read(body),
            Dialect::Responses => responses::read(body),
            Dialect::Gemini => gemini::read(body),
        };
        let names = tidy::tidy(&mut ask);
        ask.max_tokens = ask.max_tokens.map(|it| it.min(self.max_tokens));
        for (number, turn) in ask.turns.iter_mut().filter(|it| it.is_model).enumerate() {
            let key = turn.calls().next().map(|it| Memory::key(number, &it.name, &it.input));
            turn.reasoning =
                key.and_then(|it| self.memory.all().get(&it).cloned()).unwrap_or_default();
        }
        let mut translated = match self.dialect {
            Dialect::Messages => messages::write(&mut ask, self.max_tokens),
            Dialect::Chat => chat::write(&mut ask, self.is_openai),
            Dialect::Responses => responses::write(&mut ask),
            Dialect::Gemini => gemini::write(&mut ask),
        };
        if self.dialect != Dialect::Gemini {
            (translated["model"], translated["stream"]) = (self.model.as_str().into(), true.into());
        }
        let wish = reply::Wish {
            dialect: from,
            is_streamed,
            is_enveloped: from == Dialect::Gemini && body["request"].is_object(),
            is_summary: ask.is_summary,
            id: id.into(),
            model: self.model.clone(),
        };
        let reply = Reply::new(self.dialect, wish, &ask, names, self.memory.clone());
        Translated { body: translated, lost: ask.lost, reply }
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Less its fields that are null or an empty list, which some providers refuse.
fn trimmed(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, it| !it.is_null() && it.as_array().is_none_or(|it| !it.is_empty()));
    }
    object
}

#[cfg(test)]
mod tests;
