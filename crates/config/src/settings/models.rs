//! The providers that a fork can be sent to, and what models cost.

use runpen_agents::Endpoint;
use runpen_dialect::Dialect;
use runpen_host::{Machine, Silent};
use runpen_proxy::BaseUrl;
pub use runpen_report::Price;
use runpen_secrets::Secret;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ProviderTable {
    url: String,
    dialect: Option<Dialect>,
    /// The name of the variable that holds its key.
    key_env: Option<String>,
    max_tokens: Option<u64>,
}

impl ProviderTable {
    pub(super) fn resolve(self, name: &str, machine: &Machine) -> Result<Endpoint, String> {
        let url: BaseUrl =
            self.url.trim().parse().map_err(|why| format!("`providers.{name}.url`: {why}"))?;
        let given = self.key_env.as_ref().and_then(|name| {
            let global =
                crate::variables::global(machine, &Silent).into_iter().rfind(|(it, _)| it == name);
            global.map(|(_, value)| value).or(machine.env.get(name).cloned())
        });
        let key =
            given.map(|it| it.to_string_lossy().trim().to_owned()).filter(|it| !it.is_empty());
        // What is there may be a pasted key, so it is not repeated.
        let missing_key = (self.key_env.is_some() && key.is_none())
            .then(|| format!("set the variable that `providers.{name}.key_env` names"));
        let (dialect, key) =
            (self.dialect.unwrap_or(Dialect::Chat), key.map(|it| (Secret::new(it), None)));
        Ok(Endpoint {
            url: url.to_string(),
            dialect,
            key,
            missing_key,
            max_tokens: self.max_tokens,
        })
    }
}
