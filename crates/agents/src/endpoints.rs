//! Where a provider that the user names for a fork serves a model, and with which API key.

use std::collections::BTreeMap;
use std::ffi::OsString;

use runpen_dialect::Dialect;
use runpen_secrets::Secret;
use serde_json::Value;

use crate::providers::{PROVIDERS, Provider};
use crate::{AgentSetup, ProviderKey};

/// The path that follows each known provider's origin. All but the first three speak Chat
/// Completions.
const BASE_PATHS: [(&str, &str); 21] = [
    ("anthropic", "/v1"),
    ("openai", "/v1"),
    ("google", "/v1beta"),
    ("opencode", "/inference/openai/v1"),
    ("opencode-go", "/inference/go/openai/v1"),
    ("openrouter", "/api/v1"),
    ("alibaba", "/compatible-mode/v1"),
    ("cerebras", "/v1"),
    ("deepinfra", "/v1/openai"),
    ("deepseek", "/v1"),
    ("fireworks-ai", "/inference/v1"),
    ("groq", "/openai/v1"),
    ("mistral", "/v1"),
    ("moonshotai", "/v1"),
    ("nvidia", "/v1"),
    ("ollama-cloud", "/v1"),
    ("togetherai", "/v1"),
    ("vercel", "/v1"),
    ("xai", "/v1"),
    ("zai", "/api/paas/v4"),
    ("zai-coding-plan", "/api/coding/paas/v4"),
];

/// Where and how to ask for a model.
#[derive(Clone)]
pub struct Endpoint {
    pub url: String,
    pub dialect: Dialect,
    /// The API key, with the header that it goes in if that is not the dialect's own.
    pub key: Option<(Secret, Option<String>)>,
    /// How to supply an API key, if the endpoint needs one and has none.
    pub missing_key: Option<String>,
    pub max_tokens: Option<u64>,
}

/// The endpoint at which the provider `id` serves `model`.
///
/// `catalogue` is OpenCode's list of models, or null. It may say where a model is, but an API key
/// goes only where the user's settings or runpen's own table tie it.
pub fn endpoint(
    id: &str,
    model: &str,
    setup: &AgentSetup,
    env: &BTreeMap<String, OsString>,
    catalogue: &Value,
) -> Option<Endpoint> {
    let known = PROVIDERS.iter().find(|provider| provider.id == id);
    let configured = setup.configured.get(id);
    let in_catalogue = |field: &str| {
        catalogue[id]["models"][model]["provider"].get(field).unwrap_or(&catalogue[id][field])
    };

    let users_url = match configured {
        Some(provider) => Some(provider.url.clone()),
        None => known.and_then(|provider| trimmed_variable(env, provider.url_variable?)),
    };
    let is_users_url = users_url.is_some();
    let url = users_url
        .or_else(|| in_catalogue("api").as_str().map(str::to_owned))
        .or_else(|| default_url(known?))?;
    let dialect = configured
        .and_then(|provider| provider.dialect)
        .or_else(|| dialect_of_package(in_catalogue("npm")))
        .unwrap_or_else(|| default_dialect(id));

    let key_variables = match known {
        Some(provider) if is_users_url || is_under_any(&url, provider.urls) => {
            provider.key_variables
        }
        _ => &[],
    };
    let needs_key = configured.is_none_or(|provider| provider.has_key);
    let tied_keys: Vec<_> = setup
        .keys
        .iter()
        .filter(|key| is_api_key(&key.real) && is_under_any(&url, &key.urls))
        .collect();
    let with_header = |key: &&ProviderKey| (key.real.clone(), key.header.clone());
    let key = tied_keys
        .iter()
        .find(|key| is_key_of(key, id))
        .map(with_header)
        .or_else(|| key_variables.iter().find_map(|name| key_in_variable(env, name)))
        .or_else(|| tied_keys.first().filter(|_| needs_key).map(with_header));
    let missing_key = (needs_key && key.is_none()).then(|| match key_variables.first() {
        Some(name) => format!("set `{name}`"),
        None => "give it one in your agent's settings".into(),
    });
    Some(Endpoint { url, dialect, key, missing_key, max_tokens: None })
}

/// A provider's dialect, by the name of the npm package that OpenCode speaks to it with.
pub(crate) fn dialect_of_package(package: &Value) -> Option<Dialect> {
    Some(match package.as_str()? {
        name if name.contains("anthropic") => Dialect::Messages,
        name if name.contains("google") => Dialect::Gemini,
        name if name.contains("responses") || name.ends_with("/openai") => Dialect::Responses,
        _ => Dialect::Chat,
    })
}

fn default_dialect(provider_id: &str) -> Dialect {
    match provider_id {
        "anthropic" => Dialect::Messages,
        "openai" => Dialect::Responses,
        "google" => Dialect::Gemini,
        _ => Dialect::Chat,
    }
}

fn default_url(provider: &Provider) -> Option<String> {
    let origin = provider.urls.first()?;
    let (_, path) = BASE_PATHS.iter().find(|(id, _)| *id == provider.id)?;
    Some(format!("{origin}{path}"))
}

fn is_under_any(url: &str, bases: &[impl AsRef<str>]) -> bool {
    bases.iter().any(|base| {
        url.strip_prefix(base.as_ref().trim_end_matches('/'))
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    })
}

fn trimmed_variable(env: &BTreeMap<String, OsString>, name: &str) -> Option<String> {
    let text = env.get(name)?.to_str()?.trim();
    (!text.is_empty()).then(|| text.to_owned())
}

/// A subscription's token is no API key: it is for its own agent alone.
fn is_api_key(secret: &Secret) -> bool {
    !secret.expose().starts_with("sk-ant-oat")
}

/// Whether the agent's settings or stored logins give `key` for this very provider.
fn is_key_of(key: &ProviderKey, provider_id: &str) -> bool {
    ["key", "stored-key"]
        .iter()
        .any(|label| key.placeholder.ends_with(&format!("-{provider_id}-{label}_0")))
}

/// The API key in a variable, in the shape of [`Endpoint::key`].
fn key_in_variable(
    env: &BTreeMap<String, OsString>,
    name: &str,
) -> Option<(Secret, Option<String>)> {
    let key = Secret::new(trimmed_variable(env, name)?);
    let header = name.ends_with("_AUTH_TOKEN").then(|| "authorization".into());
    is_api_key(&key).then_some((key, header))
}
