//! Recognises a request as a call to a model, and reads it.

use bytes::Bytes;
use http::request::Parts;
use runpen_agents::{Agent, MAIN_THREAD};
use runpen_dialect::{Conversation, Dialect};
use runpen_store::Hash;
use serde_json::Value;

use crate::record::recorder::StepOf;
use crate::traffic::body::decoded_body;

/// What a request to a model says.
pub struct ModelCall {
    pub dialect: Dialect,
    /// The agent's thread that made the call, such as the main one or a sub-agent's.
    pub thread: String,
    /// The dialect that the call is translated into, if it goes to another provider.
    pub sent_as: Option<Dialect>,
    /// The model that the agent wrote the call for, if a fork asks another.
    pub written_for: Option<String>,
    /// The request's body, with its content-encoding removed.
    pub body: Bytes,
    pub conversation: Conversation,
    /// The user's prompt, if the call brings a new one.
    pub prompt: Option<String>,
    /// The most tokens that the answer may have, if the request says.
    pub max_output: Option<u64>,
}

/// Where the dialects put the limit on an answer's tokens.
const MAX_OUTPUT_FIELDS: [&str; 6] = [
    "/max_tokens",
    "/max_completion_tokens",
    "/max_output_tokens",
    "/generationConfig/maxOutputTokens",
    "/request/generationConfig/maxOutputTokens",
    "/inferenceConfig/maxTokens",
];

impl ModelCall {
    /// Returns `None` if the request is no model call.
    pub fn recognise(agent: &dyn Agent, head: &Parts, body: &Bytes) -> Option<Self> {
        let body = decoded_body(&head.headers, body).unwrap_or_else(|| body.clone());
        let json = serde_json::from_slice::<Value>(&body).ok();
        let dialect = Dialect::recognise(head.uri.path(), json.as_ref())?;
        let json = json.unwrap_or_default();
        let conversation = dialect.read_request_at(head.uri.path(), &json);
        let max_output = MAX_OUTPUT_FIELDS.iter().find_map(|field| json.pointer(field)?.as_u64());
        let header = |name: &str| Some(head.headers.get(name)?.to_str().ok()?.to_owned());
        let thread = agent.thread_of(&header, &conversation);
        let prompt = agent.prompt_in(&conversation);
        Some(Self {
            dialect,
            sent_as: None,
            written_for: None,
            thread,
            body,
            conversation,
            prompt,
            max_output,
        })
    }

    /// The step of a call that no recording has placed. A retry is at the same place in the
    /// conversation as the call that it repeats, and so has the same hash.
    pub fn next_step(&self) -> StepOf {
        if self.thread != MAIN_THREAD {
            return StepOf::Side;
        }
        let last_turn = self
            .conversation
            .answers()
            .last()
            .map(|turn| (&turn.texts, turn.calls.first().map(|call| &call.id)));
        let place = (self.conversation.answers().count(), last_turn, &self.prompt);
        StepOf::Next(Hash::of(format!("{place:?}").as_bytes()))
    }
}
