//! What a run's model calls have cost, as its summary keeps it. These types are the stored format:
//! add to them, never rename.

use runpen_dialect::Usage;
use serde::{Deserialize, Serialize};

/// All that a run has spent. It can be worked out again from the run's log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spending {
    /// The date of the built-in table of prices with which the expenses were worked out.
    pub table_date: String,
    pub expenses: Vec<Expense>,
}

/// The calls of one run to one model on one day.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Expense {
    /// When the first of the calls was made, in microseconds since the Unix epoch.
    pub first_call_us: u64,
    /// The provider's name, or else its host.
    pub provider: String,
    /// `None` if the calls name no model, or are in a dialect that runpen cannot read.
    pub model: Option<String>,
    /// Whether a subscription paid for the calls, so that `dollars` is what the API would have charged.
    pub is_subscription: bool,
    pub calls: u32,
    pub usage: Usage,
    /// The part of the tokens written to the cache that stays there for an hour.
    pub hour_cache_write: u64,
    /// `None` if the model has no price.
    pub dollars: Option<f64>,
    /// Whether a part of the tokens, or the price of a service tier, had to be estimated.
    pub is_estimate: bool,
    /// The most tokens that one call may have paid for again, though the cache should have had them.
    pub largest_miss: u64,
}
