//! Finds a call's price: in the user's settings, the agent's own catalogue, or the built-in table.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use runpen_host::Machine;
use runpen_store::Destination;
use runpen_timeline::Timeline;

use crate::call::Call;
use crate::catalogue::Catalogue;
use crate::price::Price;
use crate::providers::{host_of, listed_provider, maker_of, serving, vendor_in_host};
use crate::table::Listing;

/// The agent whose catalogue this is.
const CATALOGUE_OWNER: &str = "opencode";
/// Providers' words for the service tier that has the usual price.
const USUAL_TIERS: [&str; 4] = ["default", "auto", "standard", "on_demand"];

/// What the user's settings say of prices.
#[derive(Clone, Debug, Default)]
pub struct UserPrices {
    /// By `provider/model`, or by `model`.
    pub prices: BTreeMap<String, Price>,
    /// The base URL of each provider that the user has named.
    pub provider_urls: BTreeMap<String, String>,
}

impl UserPrices {
    pub(crate) fn get(&self, provider: &str, model: &str) -> Option<Price> {
        let at = |provider: &str| self.prices.get(&format!("{provider}/{model}"));
        // The first release knew Azure by the `openai` in its hosts, and settings may still say so.
        let by_older_name = || at("openai").filter(|_| provider == "azure");
        at(provider).or_else(by_older_name).or_else(|| self.prices.get(model)).copied()
    }
}

/// Where prices are looked up. Clones share the catalogues.
#[derive(Clone, Default)]
pub struct Pricing {
    pub(crate) user: UserPrices,
    /// The catalogue in OpenCode's cache, which no box can write. It is large, and so read only if needed.
    cache_file: PathBuf,
    cached: Arc<OnceLock<Catalogue>>,
    /// The catalogue that the agent has fetched in this run.
    fetched: Option<Arc<Catalogue>>,
    /// Whether the catalogue is the agent's own, and so comes before the built-in table.
    prefers_catalogue: bool,
    /// The provider to which a fork sends all its calls.
    destination: Option<String>,
}

/// A price for one call.
pub struct Quote {
    pub price: Price,
    /// Whether this is the usual price, in place of that of the call's service tier.
    pub is_estimate: bool,
}

impl Pricing {
    pub fn new(machine: &Machine, user: UserPrices) -> Self {
        let cache_file = runpen_agents::catalogue_file(&machine.env, &machine.home);
        Self { user, cache_file, ..Self::default() }
    }

    /// These prices, for a run of the agent with this name.
    pub fn for_agent(&self, agent: &str, destination: Option<&Destination>) -> Self {
        Self {
            prefers_catalogue: agent == CATALOGUE_OWNER,
            destination: destination.map(|destination| destination.provider.clone()),
            ..self.clone()
        }
    }

    /// These prices, with what a stored run adds to them.
    pub(crate) fn for_run(&self, run: &Timeline) -> Self {
        let destination = run.launch.fork.as_ref().and_then(|fork| fork.destination.as_ref());
        let mut pricing = self.for_agent(&run.launch.agent, destination);
        for response in run.aux_responses.iter().filter(|response| response.status == 200) {
            if Catalogue::is_at(&response.url)
                && let Ok(body) = run.record.objects.get(response.content)
            {
                pricing.learn(&response.url, &body);
            }
        }
        pricing
    }

    /// Takes the prices in a response that the agent got from `url`, if that is its catalogue.
    pub fn learn(&mut self, url: &str, body: &[u8]) {
        if Catalogue::is_at(url)
            && let Some(catalogue) = Catalogue::parse(body)
        {
            self.fetched = Some(catalogue.into());
        }
    }

    fn catalogue(&self) -> &Catalogue {
        let read = || Catalogue::parse(&std::fs::read(&self.cache_file).ok()?);
        let cached = || self.cached.get_or_init(|| read().unwrap_or_default());
        self.fetched.as_deref().unwrap_or_else(cached)
    }

    /// The name of the provider at `url`, or else its host.
    pub(crate) fn provider_at<'a>(&'a self, url: &'a str) -> &'a str {
        let users = self.user.provider_urls.iter().map(|(name, base)| (&**name, &**base));
        let in_catalogue = || self.catalogue().provider_at(url);
        (self.destination.as_deref())
            .or_else(|| serving(users, url))
            .or_else(|| self.prefers_catalogue.then(in_catalogue).flatten())
            .or_else(|| listed_provider(url))
            .or_else(in_catalogue)
            .or_else(|| vendor_in_host(url))
            .unwrap_or_else(|| host_of(url))
    }

    /// The model of `call`, as `[prices]` in the settings can name it.
    pub fn model_name(&self, call: &Call) -> Option<String> {
        Some(format!("{}/{}", self.provider_at(&call.url), call.model.as_ref()?))
    }

    /// The usual price of `call` if it has `input_tokens`, cached ones included.
    pub fn price_of(&self, call: &Call, input_tokens: u64) -> Option<Price> {
        Some(self.quote(call, None, input_tokens)?.price)
    }

    pub(crate) fn quote(
        &self,
        call: &Call,
        service_tier: Option<&str>,
        input_tokens: u64,
    ) -> Option<Quote> {
        let model = call.model.as_deref()?;
        let provider = self.provider_at(&call.url);
        if let Some(price) = self.user.get(provider, model) {
            return Some(Quote { price, is_estimate: false });
        }
        let own = listed_provider(&call.url).and_then(|provider| Listing::find(provider, model));
        let is_own_listing = own.is_some();
        let listing =
            own.or_else(|| maker_of(model).and_then(|(maker, name)| Listing::find(maker, name)));
        let in_table = |tier| listing.as_ref()?.price(call.timestamp(), tier, input_tokens);

        let special_tier = service_tier.filter(|tier| !USUAL_TIERS.contains(tier));
        if special_tier.is_some()
            && let Some(price) = in_table(special_tier)
        {
            return Some(Quote { price, is_estimate: false });
        }
        let in_catalogue = || {
            // The catalogue has 0 for what a subscription includes, which is not the API's price.
            let is_included = call.is_subscription || provider.contains("-plan");
            let price = self.catalogue().price(provider, model, input_tokens);
            price.filter(|price| !is_included || price.input > 0.0)
        };
        let price = if is_own_listing && !self.prefers_catalogue {
            in_table(None).or_else(in_catalogue)
        } else {
            in_catalogue().or_else(|| in_table(None))
        };
        Some(Quote { price: price?, is_estimate: special_tier.is_some() })
    }
}
