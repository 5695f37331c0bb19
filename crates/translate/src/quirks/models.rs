//! Which settings each family of models takes. A version newer than any here gets the newest rules.

use crate::effort::Effort;
use crate::effort::Effort::{ExtraHigh, High, Low, Max, Medium, Minimal, Off};

/// Nearly every model that can work as an agent can write this many tokens.
const USUAL_MAX_TOKENS: u64 = 32_000;

/// How a model is told to think.
#[derive(Clone, Copy, PartialEq)]
pub enum Thinking {
    /// It cannot think.
    Never,
    /// By a number of tokens.
    Budget,
    /// By one of its `efforts`.
    Level,
    /// Its family is not known.
    Unknown,
}

pub struct ModelQuirks {
    pub thinking: Thinking,
    /// The levels that the model takes, from the lowest.
    pub efforts: &'static [Effort],
    /// Whether it thinks when the request says nothing of that.
    pub thinks_by_default: bool,
    /// Whether it takes its thinking back only after the very text that led to it.
    pub binds_thinking: bool,
    /// Whether it takes `temperature`, `top_p` and `top_k`.
    pub takes_sampling: bool,
    /// Whether it can be made to call a tool.
    pub takes_forced_tool: bool,
    pub takes_verbosity: bool,
    /// The most tokens that it can be asked to write.
    pub max_tokens: u64,
}

const UNKNOWN: ModelQuirks = ModelQuirks {
    thinking: Thinking::Unknown,
    efforts: &[Low, Medium, High],
    thinks_by_default: false,
    binds_thinking: false,
    takes_sampling: true,
    takes_forced_tool: true,
    takes_verbosity: true,
    max_tokens: USUAL_MAX_TOKENS,
};
const NEVER_THINKS: ModelQuirks =
    ModelQuirks { thinking: Thinking::Never, efforts: &[], takes_verbosity: false, ..UNKNOWN };
const THINKS: ModelQuirks =
    ModelQuirks { thinking: Thinking::Level, thinks_by_default: true, ..UNKNOWN };

/// A major and a minor version.
type Version = (u32, u32);

impl ModelQuirks {
    /// `name` may have a gateway's prefix, or a date at its end.
    pub fn of(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let name = name.rsplit('/').next().unwrap_or_default();
        let version_of = |family| version_in(name.split_once(family)?.1);
        if let Some(version) = version_of("claude-") {
            Self::claude(name, version)
        } else if name.contains("gpt-oss") {
            THINKS
        } else if let Some(version) = version_of("gpt-") {
            Self::gpt(name, version)
        } else if ["o1", "o3", "o4"].iter().any(|family| name.starts_with(family)) {
            Self { takes_sampling: false, takes_verbosity: false, max_tokens: 100_000, ..THINKS }
        } else if let Some(version) = version_of("gemini-") {
            Self::gemini(name, version)
        } else if name.contains("deepseek-v4") {
            Self { efforts: &[Off, Low, High, Max], max_tokens: 128_000, ..THINKS }
        } else if name.contains("kimi-k3") || name.contains("glm-5.3") {
            Self { efforts: &[Low, High, Max], max_tokens: 128_000, ..THINKS }
        } else {
            UNKNOWN
        }
    }

    fn claude(name: &str, version: Version) -> Self {
        if version < (3, 7) {
            return Self { max_tokens: 8192, ..NEVER_THINKS };
        }
        if version < (4, 6) {
            let is_small_opus = name.contains("opus") && version < (4, 5);
            return Self {
                thinking: Thinking::Budget,
                efforts: &[Off, Minimal, Low, Medium, High, ExtraHigh, Max],
                max_tokens: if is_small_opus { 32_000 } else { 64_000 },
                ..UNKNOWN
            };
        }
        let is_top_line = name.contains("fable") || name.contains("mythos");
        let is_newest = version >= if is_top_line { (5, 1) } else { (5, 5) };
        let is_haiku = name.contains("haiku");
        Self {
            efforts: if version == (4, 6) {
                &[Off, Low, Medium, High, Max]
            } else if is_top_line || is_newest && !is_haiku {
                &[Low, Medium, High, ExtraHigh, Max]
            } else {
                &[Off, Low, Medium, High, ExtraHigh, Max]
            },
            thinks_by_default: version >= (5, 0),
            binds_thinking: is_newest,
            takes_sampling: version == (4, 6),
            takes_forced_tool: !is_newest || is_haiku,
            max_tokens: 128_000,
            ..THINKS
        }
    }

    fn gpt(name: &str, version: Version) -> Self {
        if version < (5, 0) || name.contains("chat") {
            let max_tokens = if version == (4, 1) { 32_768 } else { 16_384 };
            return Self { max_tokens, ..NEVER_THINKS };
        }
        let is_codex = name.contains("codex");
        let is_pro = name.contains("-pro");
        Self {
            efforts: match version {
                (5, 0) if is_pro => &[High],
                _ if is_pro => &[Medium, High, ExtraHigh],
                (5, 0 | 1) if is_codex => &[Low, Medium, High],
                (5, _) if is_codex => &[Low, Medium, High, ExtraHigh],
                (5, 0) => &[Minimal, Low, Medium, High],
                (5, 1) => &[Off, Low, Medium, High],
                (5, _) => &[Off, Low, Medium, High, ExtraHigh],
                _ => &[Low, Medium, High, ExtraHigh, Max],
            },
            thinks_by_default: is_codex || is_pro || !matches!(version, (5, 1..=4)),
            takes_sampling: false,
            takes_verbosity: !is_codex,
            max_tokens: 128_000,
            ..THINKS
        }
    }

    fn gemini(name: &str, version: Version) -> Self {
        let is_pro = name.contains("-pro");
        let thinks = Self { max_tokens: 65_536, ..THINKS };
        match version {
            _ if version < (2, 5) => Self { max_tokens: 8192, ..NEVER_THINKS },
            (2, _) if is_pro => Self { thinking: Thinking::Budget, ..thinks },
            (2, _) => {
                Self { thinking: Thinking::Budget, efforts: &[Off, Low, Medium, High], ..thinks }
            }
            (3, 0) if is_pro => Self { efforts: &[Low, High], ..thinks },
            _ => Self { takes_sampling: version < (3, 6), ..thinks },
        }
    }
}

/// The first version in `text`, as in `opus-4-5-20251101`, `5.4-mini` or `4o`.
fn version_in(text: &str) -> Option<Version> {
    // A longer number is a date.
    let number = |word: &str| word.trim_end_matches('o').parse().ok().filter(|_| word.len() <= 2);
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let mut numbers = words.map(number).skip_while(Option::is_none);
    Some((numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}
