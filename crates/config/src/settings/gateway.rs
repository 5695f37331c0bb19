//! The `[gateway]` table: a server that model requests go through.

use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue};
use runpen_host::{Machine, Reporter};
use runpen_proxy::Gateway;
use runpen_secrets::Secret;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, as in `gateway.url = \"https://…\"`")]
pub struct GatewayTable {
    /// Where a request goes that names no destination.
    url: String,
    /// A header to add to each request to the gateway.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// The name of the variable that holds the gateway's API key.
    key_env: Option<String>,
}

impl GatewayTable {
    pub fn resolve(self, machine: &Machine, reporter: &dyn Reporter) -> Result<Gateway, String> {
        let url = self.url.trim().parse().map_err(|error| format!("`gateway.url`: {error}"))?;
        let headers = self.headers.into_iter().map(parse_header).collect::<Result<_, _>>()?;
        let key = self.key_env.as_ref().and_then(|variable| key_in(machine, variable));
        if self.key_env.is_some() && key.is_none() {
            // Most runs never use the gateway, so this must not stop them. The variable's name is
            // not repeated, since it may be a pasted key.
            reporter.warn(
                "the variable that `gateway.key_env` names is not set, so the gateway gets no key",
            );
        }
        Ok(Gateway::new(url, headers, key))
    }
}

fn parse_header((name, value): (String, String)) -> Result<(HeaderName, Secret), String> {
    match name.parse() {
        Ok(name) if is_header_value(&value) => Ok((name, Secret::new(value))),
        _ => Err(format!("`{name}` in `gateway.headers` is no header with a value of one line")),
    }
}

fn key_in(machine: &Machine, variable: &str) -> Option<Secret> {
    let key = machine.env.get(variable)?.to_string_lossy().trim().to_owned();
    (!key.is_empty() && is_header_value(&key)).then(|| Secret::new(key))
}

fn is_header_value(text: &str) -> bool {
    HeaderValue::from_str(text).is_ok()
}
