//! The list of dialects, and how a request's dialect is recognised. Each has a file in this folder.

mod chat;
mod converse;
mod gemini;
mod gemini_arguments;
mod messages;
mod openai_usage;
mod responses;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::conversation::{Answer, Conversation, Usage};
use crate::error::{error_message, top_level_message};
use crate::reading::{BodyForm, Reading, service_tier_in};
use crate::reasoning::reasoning_in;
use crate::wire_format::WireFormat;
use crate::{bedrock_path, event_stream, sse};

/// A wire format in which an agent talks to a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dialect {
    /// Anthropic Messages.
    #[serde(rename = "anthropic")]
    Messages,
    /// OpenAI Chat Completions.
    #[serde(rename = "openai-chat")]
    Chat,
    /// OpenAI Responses.
    #[serde(rename = "openai-responses")]
    Responses,
    /// Google's `generateContent`.
    #[serde(rename = "gemini")]
    Gemini,
    /// Amazon Bedrock's Converse API.
    #[serde(rename = "bedrock-converse")]
    Converse,
}

const PATH_ENDINGS: &[(&str, Dialect)] = &[
    ("/messages", Dialect::Messages),
    ("/chat/completions", Dialect::Chat),
    ("/responses", Dialect::Responses),
    (":generateContent", Dialect::Gemini),
    (":streamGenerateContent", Dialect::Gemini),
    ("/converse", Dialect::Converse),
    ("/converse-stream", Dialect::Converse),
];

/// Parts of the paths at which tokens are counted. Such a request looks like a model call.
const TOKEN_COUNT_PATHS: &[&str] = &["count_tokens", "count-tokens", "input_tokens", "countTokens"];

/// Each dialect has a field of its own for these, with one text or with a list of blocks.
fn instructions_in(body: &Value) -> Vec<String> {
    let fields = [&body["system"], &body["instructions"], &body["systemInstruction"]["parts"]];
    let texts = fields.into_iter().flat_map(|field| {
        let blocks = crate::json::items(field).iter().map(|block| &block["text"]);
        std::iter::once(field).chain(blocks)
    });
    texts.filter_map(Value::as_str).map(str::to_owned).collect()
}

impl Dialect {
    fn format(self) -> &'static dyn WireFormat {
        match self {
            Self::Messages => &messages::Messages,
            Self::Chat => &chat::Chat,
            Self::Responses => &responses::Responses,
            Self::Gemini => &gemini::Gemini,
            Self::Converse => &converse::Converse,
        }
    }

    /// Whether a fork can translate requests from and into this dialect.
    pub fn is_translatable(self) -> bool {
        self != Self::Converse
    }

    /// The dialect that conventionally lives at `path`, which has no query.
    pub fn of_path(path: &str) -> Option<Self> {
        let path = path.trim_end_matches('/');
        PATH_ENDINGS.iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, dialect)| *dialect)
    }

    /// The dialect of a POST, if it is a model call.
    ///
    /// `body` is `None` when it does not parse, and then the path decides. Otherwise the body's
    /// shape does, so a chat service's `/messages` is no model call and a gateway's odd path is.
    pub fn recognise(path: &str, body: Option<&Value>) -> Option<Self> {
        let by_path = Self::of_path(path);
        let Some(body) = body else { return by_path };
        let has = |key| body.get(key).is_some();
        match by_path {
            Some(Self::Gemini) => gemini::has_contents(body).then_some(Self::Gemini),
            Some(Self::Converse) if bedrock_path::model(path).is_some() => by_path,
            Some(Self::Converse) => {
                Self::of_shape(body).or(has("messages").then_some(Self::Converse))
            }
            Some(dialect) => (has("model") || has("messages") || has("input")).then_some(dialect),
            None if TOKEN_COUNT_PATHS.iter().any(|part| path.contains(part)) => None,
            None if bedrock_path::model(path).is_some() => Self::of_invocation(body),
            None => Self::of_shape(body),
        }
    }

    /// The dialect of a request that Bedrock passes to a model as it is. It names no model.
    fn of_invocation(body: &Value) -> Option<Self> {
        let first_block = &body["messages"][0]["content"][0];
        if body.get("anthropic_version").is_some() || !body["messages"].is_array() {
            Self::of_shape(body)
        } else if first_block.is_object() && first_block.get("type").is_none() {
            // Amazon's own models have Converse's format.
            Some(Self::Converse)
        } else {
            Some(Self::Chat)
        }
    }

    /// The dialect of a request at an unknown path, going by its body alone.
    fn of_shape(body: &Value) -> Option<Self> {
        let has = |key| body.get(key).is_some();
        let has_roles = |key: &str| body[key][0]["role"].is_string();
        if has_roles("messages") && (has("anthropic_version") || has("model") && has("system")) {
            Some(Self::Messages)
        } else if has_roles("messages") && has("model") {
            Some(Self::Chat)
        } else if has_roles("contents") && body["contents"][0]["parts"].is_array() {
            Some(Self::Gemini)
        } else if has_roles("input") && has("model") {
            Some(Self::Responses)
        } else {
            None
        }
    }

    pub fn read_request(self, body: &Value) -> Conversation {
        Conversation {
            model: body["model"].as_str().map(str::to_owned),
            streamed: body["stream"] == true,
            tools: self.format().read_tools(body),
            instructions: instructions_in(body),
            messages: self.format().read_history(body),
        }
    }

    /// Like [`Dialect::read_request`], but also reads what some providers put in the path: the
    /// model, and whether to stream.
    pub fn read_request_at(self, path: &str, body: &Value) -> Conversation {
        let mut conversation = self.read_request(body);
        if self == Self::Gemini {
            conversation.streamed = path.ends_with(":streamGenerateContent");
        }
        if let Some(model) = bedrock_path::model(path) {
            conversation.model = Some(model);
            conversation.streamed = bedrock_path::is_streamed(path);
        }
        if conversation.model.is_none() {
            let azure_deployment = || path.split_once("/deployments/")?.1.split('/').next();
            conversation.model =
                gemini::model_in(path).or_else(azure_deployment).map(str::to_owned);
        }
        conversation
    }

    /// Reads a reply, streamed or not, whole or cut short.
    pub fn read_answer(self, body: &[u8]) -> Answer {
        self.read_reply(body).answer
    }

    /// Like [`Dialect::read_answer`], with all else that the reply says.
    pub fn read_reply(self, body: &[u8]) -> Reading {
        let format = self.format();
        let is_framed = event_stream::is_framed(body);
        let text = event_stream::to_text(body);
        let body = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        let (mut answer, events, own_form) = match serde_json::from_slice::<Value>(body) {
            // Without `alt=sse`, Gemini's stream is one JSON array.
            Ok(Value::Array(chunks)) => (format.read_stream(&chunks), chunks, BodyForm::Stream),
            Ok(whole) => (format.read_whole(&whole), vec![whole], BodyForm::Whole),
            Err(_) => {
                let events = format.split_stream(body);
                (format.read_stream(&events), events, BodyForm::Stream)
            }
        };
        let unmarked_message = events.last().and_then(top_level_message);
        // Among Bedrock's frames, only an exception has such a message, and it ends the stream.
        let exception = unmarked_message.clone().filter(|_| is_framed);
        answer.error = events.iter().find_map(error_message).or(exception);
        answer.reasoning = events.iter().flat_map(reasoning_in).collect();
        let own_events = || events.iter().rev().filter(|event| format.is_own(event));
        Reading {
            answer,
            unmarked_message,
            stop: own_events().find_map(|event| format.read_stop(event)),
            hour_cache_write: own_events()
                .find_map(|event| format.read_hour_cache_write(event))
                .unwrap_or(0),
            service_tier: own_events().find_map(service_tier_in),
            form: match own_events().next() {
                Some(_) => own_form,
                None => BodyForm::of_foreign(body, &events),
            },
        }
    }

    /// Copies into `usage` the token counts, if any, of one event of a stream.
    pub fn update_usage(self, usage: &mut Usage, event: &Value) {
        self.format().update_usage(usage, event);
    }

    /// Writes `answer` as the text of one JSON body.
    pub fn write_whole(self, answer: &Answer, id: &str, model: &str) -> String {
        self.write_json(answer, id, model).to_string()
    }

    /// Like [`Dialect::write_whole`], but gives the JSON value.
    pub fn write_json(self, answer: &Answer, id: &str, model: &str) -> Value {
        self.format().write_whole(answer, id, model)
    }

    /// Writes `answer` as server-sent events.
    pub fn write_stream(self, answer: &Answer, id: &str, model: &str) -> Vec<String> {
        self.format().write_stream(answer, id, model)
    }

    /// Puts whole server-sent events of this dialect into the frames that Bedrock streams.
    pub fn to_frames(self, events: &[u8]) -> Vec<u8> {
        match self {
            Self::Converse => event_stream::from_text(events),
            _ => sse::payloads(events).iter().flat_map(event_stream::wrap).collect(),
        }
    }
}
