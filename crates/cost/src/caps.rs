//! The caps on a run, and why one has stopped it.

use std::fmt;
use std::time::Duration;

use jiff::SignedDuration;
use runpen_host::{Error, ErrorKind};

/// How far a run may go. `None` is no cap.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Caps {
    pub dollars: Option<f64>,
    /// The tokens in and out, cached ones included.
    pub tokens: Option<u64>,
    /// The steps of the main conversation, and the model calls of sub-agents.
    pub steps: Option<u64>,
    pub time: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cap {
    Dollars(f64),
    Tokens(u64),
    Steps(u64),
    Time(Duration),
}

/// Why a run's model calls are refused.
#[derive(Clone, Debug, PartialEq)]
pub struct Stop {
    pub cap: Cap,
    pub cause: StopCause,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StopCause {
    Reached,
    /// This model, as `PROVIDER/NAME`, has no price.
    NoPrice(String),
    /// A call names no model, or is in a dialect that runpen does not know.
    Unreadable,
}

impl Caps {
    pub fn iter(&self) -> impl Iterator<Item = Cap> + use<> {
        let caps = [
            self.dollars.map(Cap::Dollars),
            self.tokens.map(Cap::Tokens),
            self.steps.map(Cap::Steps),
            self.time.map(Cap::Time),
        ];
        caps.into_iter().flatten()
    }
}

impl Cap {
    pub fn option(self) -> &'static str {
        match self {
            Self::Dollars(_) => "--max-cost",
            Self::Tokens(_) => "--max-tokens",
            Self::Steps(_) => "--max-steps",
            Self::Time(_) => "--max-time",
        }
    }

    /// The value, as the option takes it.
    pub fn value(self) -> String {
        match self {
            Self::Dollars(dollars) => dollars.to_string(),
            Self::Tokens(count) | Self::Steps(count) => count.to_string(),
            Self::Time(time) => {
                let time = SignedDuration::try_from(time).unwrap_or(SignedDuration::MAX);
                format!("{time:#}").replace(' ', "")
            }
        }
    }
}

impl fmt::Display for Cap {
    /// Writes the option with its value, such as `--max-cost 5`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.option(), self.value())
    }
}

impl Stop {
    /// The error for a cap that cannot be kept. `None` if the cap was reached.
    pub fn error(&self) -> Option<Error> {
        let Self { cap, cause } = self;
        let message = format!("`{cap}` cannot be kept, since {}", cause.problem()?);
        let mut error = Error::new(ErrorKind::Settings, message);
        if let StopCause::NoPrice(model) = cause {
            error = error.hint(price_hint(model));
        }
        Some(error.hint(format!("to run without this cap: `{} off`", cap.option())))
    }
}

/// Says how to give a price to `model`, which is written as `PROVIDER/NAME`.
pub fn price_hint(model: &str) -> String {
    format!(
        "to give it a price, put `prices.{} = {{ input = 3, output = 15 }}` at the top of runpen's config.toml, in dollars for a million tokens",
        serde_json::json!(model)
    )
}

impl StopCause {
    /// Why the cap could not be kept, in words. `None` if it was reached.
    pub fn problem(&self) -> Option<String> {
        match self {
            Self::Reached => None,
            Self::NoPrice(model) => Some(format!("`{model}` has no price")),
            Self::Unreadable => Some("runpen cannot read one of the model calls".into()),
        }
    }
}
