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
}

impl Price {
    /// What these tokens cost, in dollars.
    fn cost_of(&self, usage: Usage) -> f64 {
        let parts = [
            (usage.input, self.input),
            (usage.output, self.output),
            (usage.cache_read, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write, self.cache_write.unwrap_or(self.input)),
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
            cost += self.price_of(provider, model)?.cost_of(exchange.answer.usage);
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
        VENDORS.into_iter().find(|vendor| host.contains(vendor))
    }

    fn price_of(&self, provider: &str, model: &str) -> Option<Price> {
        let for_provider = self.configured.get(&format!("{provider}/{model}"));
        if let Some(price) = for_provider.or(self.configured.get(model)) {
            return Some(*price);
        }
        let listed = &self.catalogue[provider]["models"][model]["cost"];
        Some(Price {
            input: listed["input"].as_f64()?,
            output: listed["output"].as_f64()?,
            cache_read: listed["cache_read"].as_f64(),
            cache_write: listed["cache_write"].as_f64(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn price(input: f64) -> Price {
        Price { input, output: 10.0, cache_read: Some(0.5), cache_write: None }
    }

    #[test]
    fn cached_tokens_with_no_price_cost_as_much_as_input() {
        let million = 1_000_000;
        let usage =
            Usage { input: million, output: million, cache_read: million, cache_write: million };
        assert_eq!(price(2.0).cost_of(usage), 2.0 + 10.0 + 0.5 + 2.0);
    }

    #[test]
    fn the_settings_come_before_the_catalogue() {
        let listed = json!({"cost": {"input": 3.0, "output": 4.0}});
        let pricing = Pricing {
            configured: [("acme/a".into(), price(1.0)), ("a".into(), price(2.0))].into(),
            catalogue: json!({"acme": {"models": {"a": listed, "b": listed}}}),
        };
        let input_price = |provider, model| Some(pricing.price_of(provider, model)?.input);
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
