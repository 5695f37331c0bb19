//! One model's price, and what a number of tokens costs at it.

use runpen_dialect::Usage;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

/// No model costs a dollar a token. The bound also keeps every sum finite.
const MAX_RATE: f64 = 1e6;

/// A model's price, in dollars for a million tokens. Cached tokens cost as much as other input,
/// unless they have a price of their own.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// Dollars for a million input tokens.
    #[serde(deserialize_with = "rate")]
    pub input: f64,
    /// Dollars for a million output tokens.
    #[serde(deserialize_with = "rate")]
    pub output: f64,
    /// Dollars for a million tokens read from the cache; by default as `input`.
    #[serde(default, deserialize_with = "optional_rate")]
    pub cache_read: Option<f64>,
    /// Dollars for a million tokens written to the cache; by default as `input`.
    #[serde(default, deserialize_with = "optional_rate")]
    pub cache_write: Option<f64>,
    /// Dollars for a million tokens that stay in the cache for an hour; by default twice `input`.
    #[serde(default, deserialize_with = "optional_rate")]
    pub cache_write_1h: Option<f64>,
}

impl Price {
    /// What these tokens cost, in dollars. `hour_cache_write` is a part of the usage's cache writes.
    pub fn cost_of(&self, usage: Usage, hour_cache_write: u64) -> f64 {
        let hour_cache_write = hour_cache_write.min(usage.cache_write);
        let parts = [
            (usage.input, self.input),
            (usage.output, self.output),
            (usage.cache_read, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write - hour_cache_write, self.cache_write.unwrap_or(self.input)),
            (hour_cache_write, self.cache_write_1h.unwrap_or(2.0 * self.input)),
        ];
        rounded(parts.into_iter().map(|(tokens, price)| tokens as f64 * price).sum::<f64>() / 1e6)
    }
}

/// Removes the noise of binary fractions, so that ten dimes reach a cap of one dollar.
pub fn rounded(dollars: f64) -> f64 {
    (dollars * 1e12).round() / 1e12
}

/// A negative price, or one that is no number, would let a run go past any cap.
pub fn is_rate(rate: f64) -> bool {
    (0.0..MAX_RATE).contains(&rate)
}

fn rate<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Some(f64::deserialize(deserializer)?).filter(|rate| is_rate(*rate)).ok_or_else(|| {
        D::Error::custom("a price is in dollars for a million tokens, from 0 up, such as `1.25`")
    })
}

fn optional_rate<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    rate(deserializer).map(Some)
}
