//! A whole request, in no dialect's terms.

use std::collections::BTreeSet;

use runpen_dialect::ToolCall;
use serde_json::Value;

use crate::{items, text};

#[derive(Default)]
pub struct Ask {
    pub system: Vec<String>,
    pub turns: Vec<Turn>,
    pub tools: Vec<Tool>,
    pub choice: Choice,
    pub max_tokens: Option<u64>,
    pub stop: Vec<Value>,
    /// The answer must be JSON of this schema.
    pub format: Option<Value>,
    /// The answer is to take the history's place.
    pub is_summary: bool,
    pub lost: BTreeSet<String>,
}

#[derive(Default)]
pub struct Turn {
    pub is_model: bool,
    pub parts: Vec<Part>,
    /// In the terms of the provider that is being asked.
    pub reasoning: Vec<Value>,
}

pub enum Part {
    Text(String),
    Media(Media),
    /// A free-form tool's input is a string.
    Call(ToolCall),
    Result(Outcome),
}

/// An image or a document.
pub enum Media {
    Inline { kind: String, base64: String },
    Link(String),
}

pub struct Outcome {
    pub id: String,
    /// Its call's, once the two are paired.
    pub name: String,
    pub parts: Vec<Part>,
    pub is_error: bool,
}

pub struct Tool {
    pub name: String,
    pub description: String,
    pub schema: Value,
    pub is_free_form: bool,
}

#[derive(Default, PartialEq)]
pub enum Choice {
    #[default]
    Auto,
    None,
    Any,
    Named(String),
}

impl Ask {
    pub fn lose(&mut self, what: impl Into<String>) {
        self.lost.insert(what.into());
    }

    pub fn lose_reasoning(&mut self) {
        self.lose("the earlier model's reasoning");
    }

    pub fn lose_part(&mut self, kind: &Value) {
        self.lose(format!("content of the kind `{}`", text(kind)));
    }

    pub fn lose_tool(&mut self, kind: &str) {
        self.lose(format!("the provider's own tool `{kind}`"));
    }

    /// They were chosen for another model, and many refuse any but their default.
    pub fn lose_tuning(&mut self, settings: &Value, names: &[&str]) {
        for name in names.iter().filter(|it| !settings[**it].is_null()) {
            self.lose(format!("the setting `{name}`"));
        }
    }

    pub fn push(&mut self, is_model: bool, parts: Vec<Part>) {
        let mut parts = parts;
        parts.retain(|it| !matches!(it, Part::Text(text) if text.trim().is_empty()));
        match self.turns.last_mut() {
            _ if parts.is_empty() => {}
            Some(last) if last.is_model == is_model => last.parts.extend(parts),
            _ => self.turns.push(Turn { is_model, parts, ..Turn::default() }),
        }
    }

    /// Most dialects have system text only at the start, so a later one becomes a note in the history.
    pub fn push_system(&mut self, parts: Vec<Part>) {
        for part in parts {
            match part {
                Part::Text(text) if text.trim().is_empty() => {}
                Part::Text(text) if self.turns.is_empty() => self.system.push(text),
                Part::Text(text) => self.push(
                    false,
                    vec![Part::Text(format!("<system-reminder>\n{text}\n</system-reminder>"))],
                ),
                other => self.push(false, vec![other]),
            }
        }
    }

    /// A content field, which is a string or a list of parts.
    pub fn parts(
        &mut self,
        content: &Value,
        read: fn(&mut Self, &Value) -> Option<Part>,
    ) -> Vec<Part> {
        match content {
            Value::String(text) => vec![Part::Text(text.clone())],
            list => items(list).iter().filter_map(|it| read(self, it)).collect(),
        }
    }

    pub fn take_stop(&mut self, stop: &Value) {
        self.stop = if stop.is_string() { vec![stop.clone()] } else { items(stop).to_vec() };
    }
}

impl Turn {
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|it| if let Part::Call(call) = it { Some(call) } else { None })
    }
}

impl Part {
    pub fn text(value: &Value) -> Self {
        Self::Text(text(value).into())
    }

    pub fn call(id: &Value, name: &str, input: Value) -> Self {
        Self::Call(ToolCall { id: text(id).into(), name: name.into(), input })
    }

    pub fn result(id: &Value, parts: Vec<Self>, is_error: bool) -> Self {
        Self::Result(Outcome { id: text(id).into(), name: String::new(), parts, is_error })
    }
}

impl Outcome {
    pub fn text(&self) -> String {
        let texts = self
            .parts
            .iter()
            .filter_map(|it| if let Part::Text(text) = it { Some(&**text) } else { None });
        Vec::from_iter(texts).join("\n")
    }

    /// For a dialect that has no mark for a failed call.
    pub fn told(&self) -> String {
        if self.is_error { format!("Error: {}", self.text()) } else { self.text() }
    }

    pub fn media(&self) -> impl Iterator<Item = &Media> {
        self.parts
            .iter()
            .filter_map(|it| if let Part::Media(media) = it { Some(media) } else { None })
    }
}

impl Media {
    pub fn of_url(url: &Value) -> Self {
        match text(url).strip_prefix("data:").and_then(|it| it.split_once(";base64,")) {
            Some((kind, base64)) => Self::Inline { kind: kind.into(), base64: base64.into() },
            None => Self::Link(text(url).into()),
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Inline { kind, base64 } => format!("data:{kind};base64,{base64}"),
            Self::Link(url) => url.clone(),
        }
    }

    pub fn is_image(&self) -> bool {
        !matches!(self, Self::Inline { kind, .. } if !kind.starts_with("image/"))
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

impl Choice {
    /// As both of OpenAI's dialects have it.
    pub fn of_openai(choice: &Value) -> Self {
        match (text(choice), choice["name"].as_str().or(choice["function"]["name"].as_str())) {
            (_, Some(name)) => Self::Named(name.into()),
            ("none", _) => Self::None,
            ("required", _) => Self::Any,
            _ => Self::Auto,
        }
    }

    pub fn for_openai(&self, named: impl Fn(&str) -> Value) -> Value {
        match self {
            Self::Auto => Value::Null,
            Self::None => "none".into(),
            Self::Any => "required".into(),
            Self::Named(name) => named(name),
        }
    }
}
