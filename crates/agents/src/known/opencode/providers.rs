//! The providers in OpenCode's config: where each one is, and which API keys go there.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::clouds::Clouds;
use super::paths::catalogue_file;
use super::references::{expand, names_writable_file};
use super::version::Version;
use crate::endpoints::dialect_of_package;
use crate::providers::PROVIDERS;
use crate::settings::{entries, strings};
use crate::{AgentSetup, ConfiguredProvider, SetupContext};

/// A provider in a config of either version.
struct ProviderEntry<'a> {
    id: &'a str,
    fields: &'a Value,
    /// Version 1's `options`, or version 2's `settings`.
    options: &'a Value,
}

impl<'a> ProviderEntry<'a> {
    fn all_in(config: &'a Value) -> impl Iterator<Item = Self> {
        let in_table = |table: &str, options: &'static str| {
            entries(&config[table]).map(move |(id, fields)| Self {
                id,
                fields,
                options: &fields[options],
            })
        };
        in_table("provider", "options").chain(in_table("providers", "settings"))
    }

    fn base_url(&self) -> Option<&'a str> {
        self.options["baseURL"].as_str().or(self.fields["api"].as_str())
    }
}

/// The base URLs that a config names, as they are written.
pub(super) fn base_urls_in(config: &Value) -> impl Iterator<Item = &str> {
    ProviderEntry::all_in(config).filter_map(|provider| provider.base_url())
}

/// Knows where each provider's API key may be sent.
pub(super) struct Providers<'a> {
    context: &'a SetupContext<'a>,
    version: Version,
    /// The base URLs in the user's own configs, by the provider's id.
    base_urls: BTreeMap<String, String>,
    pub clouds: Clouds<'a>,
}

impl<'a> Providers<'a> {
    pub fn new(context: &'a SetupContext<'a>, version: Version) -> Self {
        Self { context, version, base_urls: BTreeMap::new(), clouds: Clouds::new(context) }
    }

    /// Takes in the base URLs from one of the user's own configs.
    pub fn learn_urls(&mut self, config: &Value, setup: &mut AgentSetup) {
        self.clouds.learn_choices(config);
        for provider in ProviderEntry::all_in(config) {
            let ProviderEntry { id, fields, options } = provider;
            self.clouds.learn_options(id, options);
            let azure_url = options["resourceName"]
                .as_str()
                .map(|name| format!("https://{name}.openai.azure.com"));
            let Some(url) = provider.base_url().or(azure_url.as_deref()) else { continue };
            let is_writable = names_writable_file(self.context, url, self.context.home);
            let url = expand(self.context, url, self.context.home);
            if is_writable {
                setup.project_urls.push(url);
                continue;
            } else if url.is_empty() {
                continue;
            }
            let configured = ConfiguredProvider {
                url: url.clone(),
                dialect: dialect_of_package(&fields["npm"])
                    .or(dialect_of_package(&fields["package"])),
                has_key: options["apiKey"].is_string() || fields["env"].is_array(),
            };
            setup.base_urls.push(url.clone());
            setup.configured.insert(id.to_owned(), configured);
            self.base_urls.insert(id.to_owned(), url);
        }
    }

    /// The ids of the providers that runpen knows, and of those that the user gave a URL.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        let known = PROVIDERS.iter().map(|provider| provider.id);
        known.chain(self.base_urls.keys().map(String::as_str))
    }

    /// Where the API key of the provider `id` may be sent.
    pub fn urls_of(&self, id: &str) -> Vec<String> {
        let of_cloud = self.clouds.urls_of(id);
        match self.base_urls.get(id) {
            Some(url) if !of_cloud.contains(url) => return vec![url.clone()],
            _ if !of_cloud.is_empty() => return of_cloud,
            _ => {}
        }
        if let Some(known) = PROVIDERS.iter().find(|provider| provider.id == id) {
            let mut urls = known.urls_for(self.context);
            // Version 2 ignores the variables that name a base URL.
            if self.version == Version::V2 {
                urls.extend(known.urls.iter().map(|url| (*url).to_owned()));
            }
            return urls;
        }
        // This is the user's own copy of the catalogue, which no box can write.
        let bytes =
            std::fs::read(catalogue_file(self.context.env, self.context.home)).unwrap_or_default();
        let catalogue: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        catalogue[id]["api"].as_str().map(str::to_owned).into_iter().collect()
    }

    /// Ties the API keys in one of the user's own configs, which is in `folder`, to their providers.
    pub fn add_keys_in_config(&self, config: &Value, folder: &Path, setup: &mut AgentSetup) {
        for ProviderEntry { id, fields, options } in ProviderEntry::all_in(config) {
            let urls = self.urls_of(id);
            for name in strings(&fields["env"]) {
                setup.add_key_variable(self.context, name, urls.clone());
            }
            let key = expand(self.context, options["apiKey"].as_str().unwrap_or_default(), folder);
            if !key.is_empty() {
                setup.add_key(&format!("{id}-key"), &key, urls.clone());
            }
            for (header, value) in entries(&options["headers"]).chain(entries(&fields["headers"])) {
                let value = expand(self.context, value.as_str().unwrap_or_default(), folder);
                setup.add_header_key(header, &value, urls.clone());
            }
        }
    }

    /// Ties the API keys in the known providers' variables to those providers.
    pub fn add_keys_in_variables(&self, setup: &mut AgentSetup) {
        for provider in PROVIDERS {
            provider.pass_on(self.context, setup);
            for name in provider.key_variables {
                setup.add_key_variable(self.context, name, self.urls_of(provider.id));
            }
        }
    }
}
