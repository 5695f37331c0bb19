//! The prices in OpenCode's catalogue of providers and models, which has the format of models.dev.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::price::{Price, is_rate};
use crate::providers::serving;

/// The box can ask any host for a file of prices, so only these are believed.
const SOURCES: [&str; 2] = ["https://models.dev/", "https://models.opencode.ai/"];

/// The providers, by name.
#[derive(Default, Deserialize)]
pub struct Catalogue(BTreeMap<String, Provider>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Provider {
    /// The base URL.
    api: Option<String>,
    models: BTreeMap<String, Model>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Model {
    cost: Value,
}

impl Catalogue {
    pub fn is_at(url: &str) -> bool {
        url.ends_with("/api.json") && SOURCES.iter().any(|source| url.starts_with(source))
    }

    pub fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok()
    }

    pub fn provider_at(&self, url: &str) -> Option<&str> {
        let entries = self.0.iter();
        serving(entries.filter_map(|(name, entry)| Some((&**name, entry.api.as_deref()?))), url)
    }

    /// The price of a request of `input_tokens`, cached ones included.
    pub fn price(&self, provider: &str, model: &str, input_tokens: u64) -> Option<Price> {
        let listed = &self.0.get(provider)?.models.get(model)?.cost;
        let tier = tier_for(listed, input_tokens);
        let rate =
            |key: &str| tier[key].as_f64().or(listed[key].as_f64()).filter(|rate| is_rate(*rate));
        Some(Price {
            input: rate("input")?,
            output: rate("output")?,
            cache_read: rate("cache_read"),
            cache_write: rate("cache_write"),
            cache_write_1h: None,
        })
    }
}

/// The prices in the catalogue for a long request, which hold for all of its tokens. A request that
/// passes no tier's size has the `listed` ones.
fn tier_for(listed: &Value, input_tokens: u64) -> &Value {
    let Some(tiers) = listed["tiers"].as_array() else {
        // Older catalogues have only this one tier.
        return listed
            .get("context_over_200k")
            .filter(|_| input_tokens > 200_000)
            .unwrap_or(listed);
    };
    let by_size = tiers.iter().filter(|tier| tier["tier"]["type"] == "context");
    let sizes = by_size.filter_map(|tier| Some((tier["tier"]["size"].as_u64()?, tier)));
    let passed = sizes.filter(|(size, _)| input_tokens > *size);
    passed.max_by_key(|(size, _)| *size).map_or(listed, |(_, tier)| tier)
}
