//! How hard a model is asked to think, in no dialect's terms.

use runpen_dialect::Dialect;
use serde_json::Value;

use crate::json::{google_field, items, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    ExtraHigh,
    Max,
}

/// Each level with the providers' word for it, and the tokens that stand for it as a budget.
const LEVELS: [(Effort, &str, u64); 7] = [
    (Effort::Off, "none", 0),
    (Effort::Minimal, "minimal", 1024),
    (Effort::Low, "low", 4000),
    (Effort::Medium, "medium", 10_000),
    (Effort::High, "high", 16_000),
    (Effort::ExtraHigh, "xhigh", 32_000),
    (Effort::Max, "max", 48_000),
];

impl Effort {
    /// The effort that a request asks for, if it says.
    pub fn of_request(dialect: Dialect, body: &Value) -> Option<Self> {
        match dialect {
            Dialect::Messages => Self::of_messages(body),
            Dialect::Gemini => Self::of_gemini(body.get("request").unwrap_or(body)),
            _ => Self::of_openai(body),
        }
    }

    fn of_messages(body: &Value) -> Option<Self> {
        let thinking = &body["thinking"];
        if thinking["type"] == "disabled" {
            return Some(Self::Off);
        }
        // A message may change the effort from its turn on.
        let mut settings = items(&body["messages"]).iter().rev().chain([body]);
        settings
            .find_map(|settings| Self::named(&settings["output_config"]["effort"]))
            .or(thinking["budget_tokens"].as_u64().map(Self::of_budget))
            .or(thinking.is_object().then_some(Self::High))
    }

    fn of_gemini(body: &Value) -> Option<Self> {
        let thinking = google_field(google_field(body, "generationConfig"), "thinkingConfig");
        // A budget of -1 leaves the choice to the model.
        Self::named(google_field(thinking, "thinkingLevel"))
            .or(google_field(thinking, "thinkingBudget").as_u64().map(Self::of_budget))
            .or(thinking.is_object().then_some(Self::Medium))
    }

    fn of_openai(body: &Value) -> Option<Self> {
        let reasoning = &body["reasoning"];
        let switch = body["enable_thinking"]
            .as_bool()
            .or(reasoning["enabled"].as_bool())
            .or(body["thinking"]["type"].as_str().map(|kind| kind != "disabled"));
        if switch == Some(false) {
            return Some(Self::Off);
        }
        Self::named(&body["reasoning_effort"])
            .or(Self::named(&reasoning["effort"]))
            .or(reasoning["max_tokens"].as_u64().map(Self::of_budget))
            .or(switch.map(|_| Self::Medium))
    }

    /// A word that is not known is taken for a new level, and those have always come at the top.
    fn named(word: &Value) -> Option<Self> {
        let word = text(word).to_ascii_lowercase();
        if word.is_empty() || word == "default" || word.ends_with("unspecified") {
            return None;
        }
        let known = LEVELS.iter().find(|(_, name, _)| *name == word);
        Some(known.map_or(Self::Max, |(level, ..)| *level))
    }

    fn of_budget(tokens: u64) -> Self {
        let levels = LEVELS.iter().filter(|(level, ..)| (*level == Self::Off) == (tokens == 0));
        let nearest = levels.min_by_key(|(.., budget)| budget.abs_diff(tokens));
        nearest.map_or(Self::Medium, |(level, ..)| *level)
    }

    pub fn name(self) -> &'static str {
        LEVELS[self as usize].1
    }

    pub fn budget(self) -> u64 {
        LEVELS[self as usize].2
    }

    /// The nearest of `levels`, and of two the higher. Thinking is never switched off by this.
    pub fn nearest_in(self, levels: &[Self]) -> Option<Self> {
        let usable = levels.iter().rev().filter(|level| **level != Self::Off || self == Self::Off);
        usable.min_by_key(|level| (**level as u8).abs_diff(self as u8)).copied()
    }
}
