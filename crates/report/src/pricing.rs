//! The prices of models, and what a run's model calls cost.

use std::collections::BTreeMap;

use runpen_dialect::Usage;
use runpen_timeline::Timeline;
use serde::Deserialize;
use serde_json::Value;

/// Providers that are recognised by their name in the host of a URL.
const VENDORS: [&str; 3] = ["anthropic", "openai", "google"];

/// A model's price, in dollars for a million tokens. Cached tokens cost as much as other input,
/// unless they have a price of their own.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    /// For tokens that stay in the cache for an hour. By default it is Anthropic's: twice `input`.
    pub cache_write_1h: Option<f64>,
}

impl Price {
    /// What these tokens cost, in dollars. `hour_cache_write` is a part of the usage's cache writes.
    fn cost_of(&self, usage: Usage, hour_cache_write: u64) -> f64 {
        let hour_cache_write = hour_cache_write.min(usage.cache_write);
        let parts = [
            (usage.input, self.input),
            (usage.output, self.output),
            (usage.cache_read, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write - hour_cache_write, self.cache_write.unwrap_or(self.input)),
            (hour_cache_write, self.cache_write_1h.unwrap_or(2.0 * self.input)),
        ];
        parts.into_iter().map(|(tokens, price)| tokens as f64 * price).sum::<f64>() / 1e6
    }
}

/// Where prices are looked up.
pub struct Pricing {
    /// The prices in the user's settings, by `provider/model` or by `model`. They come first.
    pub configured: BTreeMap<String, Price>,
    /// OpenCode's catalogue of providers and their models, or null if there is none.
    pub catalogue: Value,
}

impl Pricing {
    /// What the run's successful model calls cost, in dollars. `None` unless each model that the
    /// run used has a price.
    pub(crate) fn cost_of(&self, run: &Timeline) -> Option<f64> {
        let destination = run.launch.fork.as_ref().and_then(|fork| fork.destination.as_ref());
        let mut cost = 0.0;
        for exchange in run.exchanges.iter().filter(|exchange| exchange.succeeded()) {
            let model = exchange.request.model.as_deref()?;
            let provider = match destination {
                Some(destination) => &destination.provider,
                None => self.provider_at(&exchange.request.url).unwrap_or_default(),
            };
            let usage = exchange.answer.usage;
            let price = self.price_of(provider, model, usage.total_input())?;
            cost += price.cost_of(usage, exchange.hour_cache_write);
        }
        Some(cost)
    }

    fn provider_at(&self, url: &str) -> Option<&str> {
        let serves_url =
            |entry: &Value| entry["api"].as_str().is_some_and(|api| url.starts_with(api));
        let mut providers = self.catalogue.as_object().into_iter().flatten();
        if let Some((name, _)) = providers.find(|(_, entry)| serves_url(entry)) {
            return Some(name);
        }
        let host = url.split('/').nth(2)?;
        if host.starts_with("bedrock-runtime") {
            return Some("amazon-bedrock");
        }
        VENDORS.into_iter().find(|vendor| host.contains(vendor))
    }

    /// The price for a request of `input_tokens`, cached ones included.
    fn price_of(&self, provider: &str, model: &str, input_tokens: u64) -> Option<Price> {
        let for_provider = self.configured.get(&format!("{provider}/{model}"));
        if let Some(price) = for_provider.or(self.configured.get(model)) {
            return Some(*price);
        }
        let listed = &self.catalogue[provider]["models"][model]["cost"];
        let tier = tier_for(listed, input_tokens);
        let price = |key: &str| tier[key].as_f64().or(listed[key].as_f64());
        Some(Price {
            input: price("input")?,
            output: price("output")?,
            cache_read: price("cache_read"),
            cache_write: price("cache_write"),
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn price(input: f64) -> Price {
        Price {
            input,
            output: 10.0,
            cache_read: Some(0.5),
            cache_write: None,
            cache_write_1h: None,
        }
    }

    #[test]
    fn cached_tokens_with_no_price_cost_as_much_as_input() {
        let million = 1_000_000;
        let usage =
            Usage { input: million, output: million, cache_read: million, cache_write: million };
        assert_eq!(price(2.0).cost_of(usage, 0), 2.0 + 10.0 + 0.5 + 2.0);
    }

    #[test]
    fn a_write_to_the_cache_for_an_hour_has_its_own_price() {
        let usage = Usage { cache_write: 3_000_000, ..Usage::default() };
        let usual = Price { cache_write: Some(2.5), ..price(2.0) };
        assert_eq!(usual.cost_of(usage, 1_000_000), 2.0 * 2.5 + 4.0);
        assert_eq!(Price { cache_write_1h: Some(3.0), ..usual }.cost_of(usage, u64::MAX), 9.0);
    }

    #[test]
    fn a_long_request_has_the_price_of_its_tier() {
        let tier = |input, size| json!({"input": input, "tier": {"type": "context", "size": size}});
        let models = json!({
            "new": {"cost": {"input": 1.0, "output": 9.0, "tiers": [tier(3.0, 500), tier(2.0, 100)]}},
            "old": {"cost": {"input": 1.0, "output": 9.0, "context_over_200k": {"input": 2.0}}},
        });
        let catalogue = json!({"acme": {"models": models}});
        let pricing = Pricing { configured: BTreeMap::new(), catalogue };
        for (model, tokens, expected) in [
            ("new", 100, 1.0),
            ("new", 101, 2.0),
            ("new", 501, 3.0),
            ("old", 200_000, 1.0),
            ("old", 200_001, 2.0),
        ] {
            let price = pricing.price_of("acme", model, tokens).unwrap();
            assert_eq!((price.input, price.output), (expected, 9.0), "{model} {tokens}");
        }
    }

    #[test]
    fn the_settings_come_before_the_catalogue() {
        let listed = json!({"cost": {"input": 3.0, "output": 4.0}});
        let pricing = Pricing {
            configured: [("acme/a".into(), price(1.0)), ("a".into(), price(2.0))].into(),
            catalogue: json!({"acme": {"models": {"a": listed, "b": listed}}}),
        };
        let input_price = |provider, model| Some(pricing.price_of(provider, model, 0)?.input);
        assert_eq!(input_price("acme", "a"), Some(1.0));
        assert_eq!(input_price("other", "a"), Some(2.0));
        assert_eq!(input_price("acme", "b"), Some(3.0));
        assert_eq!(input_price("other", "b"), None);
    }

    #[test]
    fn a_provider_is_found_by_the_catalogue_or_by_its_host() {
        let catalogue = json!({"acme": {"api": "https://openai.acme.example/v1"}});
        let pricing = Pricing { configured: BTreeMap::new(), catalogue };
        assert_eq!(pricing.provider_at("https://openai.acme.example/v1/chat"), Some("acme"));
        assert_eq!(pricing.provider_at("https://api.openai.com/v1/chat"), Some("openai"));
        assert_eq!(pricing.provider_at("https://other.example/openai"), None);
    }
}
