//! A whole request, in no dialect's terms.
//!
//! Unlike the `dialect` crate's `Conversation`, it keeps all that is needed to send the request
//! again: images, the tools' schemas and the settings.

use std::collections::BTreeSet;

use runpen_dialect::ToolCall;
use serde_json::Value;

use crate::json::{items, snake_case, text};
use crate::reasoning::HiddenParts;

/// Fields that tell the provider how to deliver, cache or account for an answer, and so change
/// nothing for the model.
const BOOKKEEPING_FIELDS: &[&str] = &[
    "model",
    "stream",
    "stream_options",
    "store",
    "include",
    "usage",
    "metadata",
    "client_metadata",
    "labels",
    "diagnostics",
    "user",
    "session_id",
    "safety_identifier",
    "cache_control",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "anthropic_version",
    "anthropic_beta",
];
/// Fields that stand for something which only the agent's own provider has, with a phrase for each.
const PROVIDER_STATE_FIELDS: &[(&str, &str)] = &[
    ("previous_response_id", "the history that OpenAI keeps under `previous_response_id`"),
    ("conversation", "the history that OpenAI keeps under `conversation`"),
    ("prompt", "the prompt that OpenAI keeps under `prompt`"),
    ("cached_content", "the history that Google keeps under `cachedContent`"),
    ("mcp_servers", "the tools of the `mcp_servers` that Anthropic calls"),
];

#[derive(Default)]
pub struct Request {
    /// The paragraphs of the system prompt.
    pub system: Vec<String>,
    /// The user's turns and the model's, which alternate.
    pub turns: Vec<Turn>,
    pub tools: Vec<Tool>,
    pub tool_choice: ToolChoice,
    pub max_tokens: Option<u64>,
    pub stop_sequences: Vec<Value>,
    /// Whether the model may make only one call in a turn.
    pub is_one_call_at_most: bool,
    /// Whether the answer must be JSON, of `output_schema` or else of any shape.
    pub wants_json: bool,
    /// The answer must be JSON of this schema.
    pub output_schema: Option<Value>,
    /// Whether the answer is a summary that will replace the history.
    pub is_summary: bool,
    /// Phrases for the user, one for each thing that the translation leaves out.
    pub lost: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Speaker {
    /// The user, or a tool with its result.
    User,
    Model,
}

pub struct Turn {
    pub speaker: Speaker,
    pub parts: Vec<Part>,
    pub hidden: HiddenParts,
}

pub enum Part {
    Text(String),
    Media(Media),
    /// A call of a free-form tool has a string as its input.
    Call(ToolCall),
    Result(ToolResult),
}

/// An image or a document.
pub enum Media {
    Inline { mime_type: String, base64: String },
    Link(String),
}

pub struct ToolResult {
    pub call_id: String,
    /// Empty until the result has been paired with its call.
    pub tool_name: String,
    pub parts: Vec<Part>,
    pub is_error: bool,
}

pub struct Tool {
    pub name: String,
    pub description: String,
    pub schema: Value,
    /// Whether the tool takes plain text in place of JSON arguments.
    pub is_free_form: bool,
}

/// Whether the model must call a tool.
#[derive(Default, PartialEq)]
pub enum ToolChoice {
    #[default]
    Auto,
    None,
    Any,
    Named(String),
}

impl Request {
    /// Notes that the translation leaves something out.
    pub fn lose(&mut self, what: impl Into<String>) {
        self.lost.insert(what.into());
    }

    pub fn lose_reasoning(&mut self) {
        self.lose("the earlier model's reasoning");
    }

    pub fn lose_part(&mut self, kind: &str) {
        self.lose(format!("content of the kind `{kind}`"));
    }

    pub fn lose_tool(&mut self, kind: &str) {
        self.lose(format!("the provider's own tool `{kind}`"));
    }

    /// Notes a tool that the agent would run, but whose parameters only its provider knows.
    pub fn lose_undescribed_tool(&mut self, kind: &str) {
        self.lose(format!("the tool `{kind}`, whose parameters are not known"));
    }

    /// Notes that a tool's arguments are no longer held to its schema, if `tool` asks for that.
    pub fn lose_strictness(&mut self, tool: &Value) {
        if tool["strict"] == true {
            self.lose("the strict checking of tools' arguments");
        }
    }

    /// Leaves out each field of `settings` but those `translated`, which are named in snake case.
    /// Such settings were chosen for another model, and many models take only their default.
    pub fn lose_other_settings(&mut self, settings: &Value, translated: &[&str]) {
        for (name, value) in settings.as_object().into_iter().flatten() {
            let plain_name = snake_case(name);
            let plain_name = plain_name.as_str();
            let is_one_answer = matches!(plain_name, "n" | "candidate_count") && *value == 1;
            if value.is_null()
                || is_one_answer
                || translated.contains(&plain_name)
                || BOOKKEEPING_FIELDS.contains(&plain_name)
            {
                continue;
            }
            match PROVIDER_STATE_FIELDS.iter().find(|(field, _)| *field == plain_name) {
                Some((_, phrase)) => self.lose(*phrase),
                None => self.lose(format!("the setting `{name}`")),
            }
        }
    }

    /// Adds parts to the history, less any blank text. They join the last turn if that has the same
    /// speaker.
    pub fn push(&mut self, speaker: Speaker, mut parts: Vec<Part>) {
        parts.retain(|part| !matches!(part, Part::Text(text) if text.trim().is_empty()));
        if parts.is_empty() {
            return;
        }
        match self.turns.last_mut() {
            Some(last) if last.speaker == speaker => last.parts.extend(parts),
            _ => self.turns.push(Turn::new(speaker, parts)),
        }
    }

    /// Adds to the system prompt. Most dialects have system text only at the start, so a later text
    /// becomes a note in the history.
    pub fn push_system(&mut self, parts: Vec<Part>) {
        for part in parts {
            match part {
                Part::Text(text) if text.trim().is_empty() => {}
                Part::Text(text) if self.turns.is_empty() => self.system.push(text),
                Part::Text(text) => {
                    let note = format!("<system-reminder>\n{text}\n</system-reminder>");
                    self.push(Speaker::User, vec![Part::Text(note)]);
                }
                other => self.push(Speaker::User, vec![other]),
            }
        }
    }

    /// Reads a content field, which is a string or a list of parts.
    pub fn read_content(
        &mut self,
        content: &Value,
        read_part: fn(&mut Self, &Value) -> Option<Part>,
    ) -> Vec<Part> {
        match content {
            Value::String(text) => vec![Part::Text(text.clone())],
            parts => items(parts).iter().filter_map(|part| read_part(self, part)).collect(),
        }
    }

    /// `stop` is one string, or a list of them.
    pub fn set_stop_sequences(&mut self, stop: &Value) {
        self.stop_sequences =
            if stop.is_string() { vec![stop.clone()] } else { items(stop).to_vec() };
    }

    /// The system prompt as one text, if there is any.
    pub fn system_text(&self) -> Option<String> {
        (!self.system.is_empty()).then(|| self.system.join("\n\n"))
    }

    /// Whether the answer must be JSON, with no schema given.
    pub fn wants_any_json(&self) -> bool {
        self.wants_json && self.output_schema.is_none()
    }
}

/// Asks in words for an answer in JSON.
pub fn json_instruction(schema: Option<&Value>) -> String {
    match schema {
        Some(schema) => {
            format!("Answer with nothing but JSON of this schema, and no code fence:\n{schema}")
        }
        None => "Answer with nothing but JSON, and no code fence.".into(),
    }
}

impl Turn {
    pub fn new(speaker: Speaker, parts: Vec<Part>) -> Self {
        Self { speaker, parts, hidden: HiddenParts::default() }
    }

    pub fn is_model(&self) -> bool {
        self.speaker == Speaker::Model
    }

    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            _ => None,
        })
    }
}

impl Part {
    pub fn text(string: &Value) -> Self {
        Self::Text(text(string).into())
    }

    pub fn call(id: &Value, name: &str, input: Value) -> Self {
        Self::Call(ToolCall { id: text(id).into(), name: name.into(), input })
    }
}

impl ToolResult {
    /// A result that is not marked as an error.
    pub fn new(call_id: &Value, parts: Vec<Part>) -> Self {
        Self { call_id: text(call_id).into(), tool_name: String::new(), parts, is_error: false }
    }

    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        });
        Vec::from_iter(texts).join("\n")
    }

    /// The text for a dialect that has no field to mark a failed call.
    pub fn text_with_error_prefix(&self) -> String {
        if self.is_error { format!("Error: {}", self.text()) } else { self.text() }
    }

    pub fn media(&self) -> impl Iterator<Item = &Media> {
        self.parts.iter().filter_map(|part| match part {
            Part::Media(media) => Some(media),
            _ => None,
        })
    }
}

impl Media {
    /// Reads a `data:` URL or a link.
    pub fn from_url(url: &Value) -> Self {
        match text(url).strip_prefix("data:").and_then(|data| data.split_once(";base64,")) {
            Some((mime_type, base64)) => {
                Self::Inline { mime_type: mime_type.into(), base64: base64.into() }
            }
            None => Self::Link(text(url).into()),
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Inline { mime_type, base64 } => format!("data:{mime_type};base64,{base64}"),
            Self::Link(url) => url.clone(),
        }
    }

    /// A link is taken to be an image.
    pub fn is_image(&self) -> bool {
        match self {
            Self::Inline { mime_type, .. } => mime_type.starts_with("image/"),
            Self::Link(_) => true,
        }
    }
}

impl Tool {
    pub fn new(name: &str, description: &Value, schema: &Value) -> Self {
        Self {
            name: name.into(),
            description: text(description).into(),
            schema: schema.clone(),
            is_free_form: false,
        }
    }
}
