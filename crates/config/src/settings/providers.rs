//! The `[providers.NAME]` tables: the providers that a fork can be sent to.

use runpen_agents::Endpoint;
use runpen_dialect::Dialect;
use runpen_host::{Machine, Silent};
use runpen_proxy::BaseUrl;
use runpen_secrets::Secret;
use serde::Deserialize;

use crate::variables;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderTable {
    /// The base URL of a provider that `--model NAME/MODEL` can then name.
    url: String,
    /// The provider's API: `openai-chat`, the default, `openai-responses`, `anthropic` or `gemini`.
    dialect: Option<Dialect>,
    /// The name of the variable that holds the provider's API key.
    key_env: Option<String>,
    /// The most tokens for one answer.
    max_tokens: Option<u64>,
}

impl ProviderTable {
    pub fn resolve(self, name: &str, machine: &Machine) -> Result<Endpoint, String> {
        let url: BaseUrl =
            self.url.trim().parse().map_err(|error| format!("`providers.{name}.url`: {error}"))?;
        if self.dialect.is_some_and(|dialect| !dialect.is_translatable()) {
            return Err(format!(
                "`providers.{name}.dialect`: a fork can go to `openai-chat`, `openai-responses`, `anthropic` or `gemini`"
            ));
        }
        let key = self.key_env.as_ref().and_then(|variable| key_in(machine, variable));
        // The variable's name is not repeated, since it may be a pasted key.
        let missing_key = (self.key_env.is_some() && key.is_none())
            .then(|| format!("set the variable that `providers.{name}.key_env` names"));
        Ok(Endpoint {
            url: url.to_string(),
            dialect: self.dialect.unwrap_or(Dialect::Chat),
            key: key.map(|key| (key, None)),
            missing_key,
            max_tokens: self.max_tokens,
        })
    }
}

/// The key in `variable`. The user's global `.env` wins over their environment.
fn key_in(machine: &Machine, variable: &str) -> Option<Secret> {
    let dot_env = variables::from_global_dot_env(machine, &Silent);
    let from_dot_env = dot_env.iter().rfind(|(name, _)| name == variable).map(|(_, value)| value);
    let key = from_dot_env.or(machine.env.get(variable))?.to_string_lossy().trim().to_owned();
    (!key.is_empty()).then(|| Secret::new(key))
}
