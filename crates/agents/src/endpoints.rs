//! Where a provider that the user names for a fork serves a model, and with which key.

use std::collections::BTreeMap;
use std::ffi::OsString;

use runpen_dialect::Dialect;
use runpen_secrets::Secret;
use serde_json::Value;

use crate::providers::PROVIDERS;
use crate::{ProviderKey, Setup};

/// What follows each known provider's origin. All but the first three speak Chat Completions.
const BASES: [(&str, &str); 21] = [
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

/// A provider in the agent's own settings.
#[derive(Clone, Default)]
pub struct Configured {
    pub url: String,
    pub dialect: Option<Dialect>,
    pub has_key: bool,
}

#[derive(Clone)]
pub struct Endpoint {
    pub url: String,
    pub dialect: Dialect,
    /// With the header that it goes in, if that is not the dialect's own.
    pub key: Option<(Secret, Option<String>)>,
    /// If it needs a key and has none, how to give it one.
    pub missing_key: Option<String>,
    pub max_tokens: Option<u64>,
}

/// By the name of the package that OpenCode speaks to it with.
pub(crate) fn dialect_of_package(package: &Value) -> Option<Dialect> {
    let name = package.as_str()?;
    let signs = [
        ("anthropic", Dialect::Messages),
        ("google", Dialect::Gemini),
        ("responses", Dialect::Responses),
    ];
    let usual = if name.ends_with("/openai") { Dialect::Responses } else { Dialect::Chat };
    Some(signs.into_iter().find(|(sign, _)| name.contains(sign)).map_or(usual, |(_, it)| it))
}

fn is_under(url: &str, base: &str) -> bool {
    url.strip_prefix(base.trim_end_matches('/'))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// `catalogue` is OpenCode's, or null. It may say where a model is, but a key goes only where the
/// user's settings or runpen's own table tie it.
pub fn endpoint(
    id: &str,
    model: &str,
    setup: &Setup,
    env: &BTreeMap<String, OsString>,
    catalogue: &Value,
) -> Option<Endpoint> {
    let variable =
        |name: &str| Some(env.get(name)?.to_str()?.trim().to_owned()).filter(|it| !it.is_empty());
    let (known, configured) = (PROVIDERS.iter().find(|it| it.id == id), setup.configured.get(id));
    let listed = |key: &str| {
        catalogue[id]["models"][model]["provider"].get(key).unwrap_or(&catalogue[id][key])
    };
    let named =
        configured.map(|it| it.url.clone()).or(known.and_then(|it| variable(it.url_variable?)));
    let usual =
        || Some(format!("{}{}", known?.urls.first()?, BASES.iter().find(|it| it.0 == id)?.1));
    let url = named.clone().or(listed("api").as_str().map(str::to_owned)).or_else(usual)?;
    let vendors = [
        ("anthropic", Dialect::Messages),
        ("openai", Dialect::Responses),
        ("google", Dialect::Gemini),
    ];
    let dialect = configured.and_then(|it| it.dialect).or(dialect_of_package(listed("npm")));
    let dialect = dialect
        .or(vendors.into_iter().find(|it| it.0 == id).map(|it| it.1))
        .unwrap_or(Dialect::Chat);

    // A subscription's token is for its own agent alone.
    let is_key = |key: &Secret| !key.expose().starts_with("sk-ant-oat");
    let tied = || {
        setup
            .keys
            .iter()
            .filter(|key| is_key(&key.real) && key.urls.iter().any(|it| is_under(&url, it)))
    };
    let told = |key: &ProviderKey| (key.real.clone(), key.header.clone());
    let is_own = |key: &&ProviderKey| {
        ["key", "stored-key"].iter().any(|it| key.placeholder.ends_with(&format!("-{id}-{it}_0")))
    };
    let names = known
        .filter(|it| named.is_some() || it.urls.iter().any(|it| is_under(&url, it)))
        .map_or(&[][..], |it| it.key_variables);
    let in_variable = |name: &&str| {
        let header = name.ends_with("_AUTH_TOKEN").then(|| "authorization".into());
        Some((Secret::new(variable(name)?), header)).filter(|(key, _)| is_key(key))
    };
    let needs_key = configured.is_none_or(|it| it.has_key);
    let key = tied()
        .find(is_own)
        .map(told)
        .or(names.iter().find_map(in_variable))
        .or(tied().next().filter(|_| needs_key).map(told));
    let how = names
        .first()
        .map_or("give it one in your agent's settings".into(), |name| format!("set `{name}`"));
    Some(Endpoint {
        missing_key: (key.is_none() && needs_key).then_some(how),
        url,
        dialect,
        key,
        max_tokens: None,
    })
}
