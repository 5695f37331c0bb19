//! The model wire formats, to and from one conversation model.
//!
//! Pure: it knows no agent, no connection and no store. Reading never fails: what does not parse
//! yields less, and the caller keeps the bytes.

mod arguments;
mod chat;
pub mod encoding;
mod gemini;
mod messages;
mod model;
mod pieces;
mod reasoning;
mod responses;
mod sse;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use arguments::change_arguments;
pub use model::{Answer, Conversation, Message, Role, ToolCall, ToolResult, Usage};
pub use pieces::change_pieces;
pub use sse::Events;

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
}

impl Dialect {
    /// The dialect that conventionally lives at `path`, which has no query.
    pub fn of_path(path: &str) -> Option<Self> {
        let path = path.trim_end_matches('/');
        [
            ("/messages", Self::Messages),
            ("/chat/completions", Self::Chat),
            ("/responses", Self::Responses),
            (":generateContent", Self::Gemini),
            (":streamGenerateContent", Self::Gemini),
        ]
        .into_iter()
        .find_map(|(ending, dialect)| path.ends_with(ending).then_some(dialect))
    }

    /// Whether a POST is a model call. `body` is `None` when it does not parse, and then the path
    /// decides; otherwise the shape does, so a chat service's `/messages` is no model call and a
    /// gateway's odd path is.
    pub fn recognise(path: &str, body: Option<&Value>) -> Option<Self> {
        let by_path = Self::of_path(path);
        let Some(body) = body else { return by_path };
        let has = |key| body.get(key).is_some();
        if by_path == Some(Self::Gemini) {
            return by_path.filter(|_| gemini::has_contents(body));
        }
        if by_path.is_some() {
            return by_path.filter(|_| has("model") || has("messages") || has("input"));
        }
        if ["count_tokens", "input_tokens", "countTokens"].iter().any(|part| path.contains(part)) {
            return None;
        }
        let has_roles = |key: &str| body[key][0]["role"].is_string();
        if has_roles("messages") && (has("anthropic_version") || has("model") && has("system")) {
            Some(Self::Messages)
        } else if has_roles("messages") && has("model") {
            Some(Self::Chat)
        } else if has_roles("contents") && body["contents"][0]["parts"].is_array() {
            Some(Self::Gemini)
        } else {
            (has_roles("input") && has("model")).then_some(Self::Responses)
        }
    }

    pub fn read_request(self, body: &Value) -> Conversation {
        Conversation {
            model: body["model"].as_str().map(str::to_owned),
            streamed: body["stream"] == true,
            tools: match self {
                Self::Messages | Self::Chat => tool_names(&body["tools"]),
                Self::Responses => responses::read_tools(body),
                Self::Gemini => gemini::read_tools(body),
            },
            messages: match self {
                Self::Messages => messages::read_history(body),
                Self::Chat => chat::read_history(body),
                Self::Responses => responses::read_history(body),
                Self::Gemini => gemini::read_history(body),
            },
        }
    }

    /// Like [`Dialect::read_request`], with what some providers put in the path.
    pub fn read_request_at(self, path: &str, body: &Value) -> Conversation {
        let mut conversation = self.read_request(body);
        if self == Self::Gemini {
            conversation.streamed = path.ends_with(":streamGenerateContent");
        }
        let deployment = || path.split_once("/deployments/")?.1.split('/').next();
        let in_path = gemini::model_in(path).or_else(deployment).map(str::to_owned);
        Conversation { model: conversation.model.or(in_path), ..conversation }
    }

    /// Reads a reply, streamed or not, whole or cut short.
    pub fn read_answer(self, body: &[u8]) -> Answer {
        let whole = serde_json::from_slice::<Value>(body).ok();
        let events = match (self, &whole) {
            (_, Some(_)) => Vec::new(),
            (Self::Messages, None) => messages::joined_events(body),
            (_, None) => sse::payloads(body),
        };
        let mut answer = match (self, &whole) {
            (Self::Messages, Some(whole)) => messages::read_whole(whole),
            (Self::Messages, None) => messages::read_stream(&events),
            (Self::Chat, Some(whole)) => chat::read(std::slice::from_ref(whole), "message"),
            (Self::Chat, None) => chat::read(&events, "delta"),
            (Self::Responses, Some(whole)) => responses::read_whole(whole),
            (Self::Responses, None) => responses::read_stream(&events),
            // Without `alt=sse`, its stream is one JSON array.
            (Self::Gemini, Some(Value::Array(chunks))) => gemini::read(chunks),
            (Self::Gemini, Some(whole)) => gemini::read(std::slice::from_ref(whole)),
            (Self::Gemini, None) => gemini::read(&events),
        };
        answer.error = whole.iter().chain(&events).find_map(error_message);
        answer.reasoning = whole.iter().chain(&events).flat_map(reasoning::pieces_in).collect();
        answer
    }

    /// Takes in the counts, if any, of one event of a stream.
    pub fn update_usage(self, usage: &mut Usage, event: &Value) {
        let found = match self {
            Self::Messages => {
                return [&event["message"], event]
                    .into_iter()
                    .for_each(|it| messages::update_usage(usage, &it["usage"]));
            }
            Self::Chat => Usage::of_openai(&event["usage"], ["prompt", "completion"]),
            Self::Responses => Usage::of_openai(&event["response"]["usage"], ["input", "output"]),
            Self::Gemini => gemini::usage_in(event),
        };
        *usage = found.unwrap_or(*usage);
    }

    /// Writes `answer` as one JSON body.
    pub fn write_whole(self, answer: &Answer, id: &str, model: &str) -> String {
        self.whole(answer, id, model).to_string()
    }

    pub fn whole(self, answer: &Answer, id: &str, model: &str) -> Value {
        match self {
            Self::Messages => messages::write_whole(answer, id, model),
            Self::Chat => chat::write_whole(answer, id, model),
            Self::Responses => responses::write_whole(answer, id, model),
            Self::Gemini => gemini::write_whole(answer, id, model),
        }
    }

    /// Writes `answer` as server-sent events.
    pub fn write_stream(self, answer: &Answer, id: &str, model: &str) -> Vec<String> {
        match self {
            Self::Messages => {
                messages::write_stream(answer, id, model).iter().map(sse::named).collect()
            }
            Self::Responses => {
                responses::write_stream(answer, id, model).iter().map(sse::named).collect()
            }
            Self::Gemini => vec![sse::unnamed(gemini::write_whole(answer, id, model))],
            Self::Chat => {
                let chunks = chat::write_stream(answer, id, model);
                chunks.iter().map(sse::unnamed).chain([sse::unnamed("[DONE]")]).collect()
            }
        }
    }
}

/// An error body that clients of every dialect show to their user.
pub fn error_body(message: &str) -> String {
    json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}})
        .to_string()
}

/// The provider's words, if a reply or an event is an error.
pub fn error_message(event: &Value) -> Option<String> {
    let bare = if event["type"] == "error" { &event["message"] } else { &Value::Null };
    [
        &event["error"]["message"],
        &event[0]["error"]["message"],
        &event["error"],
        &event["response"]["error"]["message"],
        bare,
    ]
    .into_iter()
    .find_map(|message| message.as_str().map(str::to_owned))
}

/// The names in a list of tools, some of which may be groups of others.
fn tool_names(tools: &Value) -> Vec<String> {
    let names_of = |tool: &Value| match tool["name"].as_str().or(tool["function"]["name"].as_str())
    {
        Some(name) if !tool["tools"].is_array() => vec![name.to_owned()],
        _ => tool_names(&tool["tools"]),
    };
    items(tools).iter().flat_map(names_of).collect()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// The texts of a content field, which is a string or a list of parts.
fn texts(content: &Value) -> Vec<String> {
    match content {
        Value::String(text) if !text.is_empty() => vec![text.clone()],
        parts => items(parts)
            .iter()
            .filter_map(|part| part["text"].as_str().map(str::to_owned))
            .collect(),
    }
}

/// A tool's arguments from their JSON text, kept as text if they do not parse.
pub fn arguments(text: &str) -> Value {
    if text.is_empty() {
        return json!({});
    }
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

#[cfg(test)]
mod tests;
