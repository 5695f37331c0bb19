//! Tells from a URL who serves a model, and whether a subscription pays for it.

/// The ending of each host that the built-in table has prices for, and its provider's name there.
const HOSTS: &[(&str, &str)] = &[
    ("api.anthropic.com", "anthropic"),
    ("claude.googleapis.com", "anthropic"),
    ("api.openai.com", "openai"),
    ("chatgpt.com", "openai"),
    ("googleapis.com", "google"),
    ("azure.com", "azure"),
    ("cerebras.ai", "cerebras"),
    ("cohere.com", "cohere"),
    ("deepseek.com", "deepseek"),
    ("fireworks.ai", "fireworks-ai"),
    ("githubcopilot.com", "github-copilot"),
    ("groq.com", "groq"),
    ("minimax.io", "minimax"),
    ("mistral.ai", "mistral"),
    ("moonshot.ai", "moonshotai"),
    ("openrouter.ai", "openrouter"),
    ("together.xyz", "togetherai"),
    ("x.ai", "xai"),
    ("z.ai", "zai"),
];

/// The start of the names of models that only their maker sells, and that maker.
const CLOSED_MODELS: &[(&str, &str)] = &[
    ("claude-", "anthropic"),
    ("gemini-", "google"),
    ("gpt-", "openai"),
    ("grok-", "xai"),
    ("o1", "openai"),
    ("o3", "openai"),
    ("o4", "openai"),
];

/// Where a subscription's calls go: the ending of a host, and the start of a path there.
const SUBSCRIPTIONS: &[(&str, &str)] = &[
    ("chatgpt.com", ""),
    ("cloudcode-pa.googleapis.com", ""),
    ("githubcopilot.com", ""),
    ("api.kimi.com", "coding/"),
    ("opencode.ai", "zen/go/"),
    ("z.ai", "api/coding/"),
];

/// The host of `url`, with its port if it names one.
pub fn host_of(url: &str) -> &str {
    url.split('/').nth(2).unwrap_or_default()
}

fn is_under(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|start| start.is_empty() || start.ends_with('.'))
}

/// The provider whose prices in the built-in table hold at `url`.
pub fn listed_provider(url: &str) -> Option<&'static str> {
    let host = host_of(url);
    if host.starts_with("bedrock-") {
        return Some("amazon-bedrock");
    }
    HOSTS.iter().find(|(domain, _)| is_under(host, domain)).map(|(_, provider)| *provider)
}

/// The vendor after which a host such as `anthropic.corp.example` is named.
pub fn vendor_in_host(url: &str) -> Option<&'static str> {
    ["anthropic", "openai", "google"].into_iter().find(|vendor| host_of(url).contains(vendor))
}

/// The maker of a model that a gateway can only have bought from that maker, and the model's name there.
pub fn maker_of(model: &str) -> Option<(&'static str, &str)> {
    let name = model.rsplit('/').next()?;
    let (_, maker) = CLOSED_MODELS.iter().find(|(start, _)| name.starts_with(start))?;
    // Anybody can serve these, at any price.
    (!name.starts_with("gpt-oss")).then_some((*maker, name))
}

pub fn is_subscription_url(url: &str) -> bool {
    let path = url.splitn(4, '/').nth(3).unwrap_or_default();
    SUBSCRIPTIONS
        .iter()
        .any(|(domain, start)| is_under(host_of(url), domain) && path.starts_with(start))
}

/// Of `providers`, each with its base URL, the one that serves `url`. The longest base URL wins.
pub fn serving<'a>(
    providers: impl Iterator<Item = (&'a str, &'a str)>,
    url: &str,
) -> Option<&'a str> {
    let serves = |base: &str| {
        url.strip_prefix(base.trim_end_matches('/')).is_some_and(|rest| rest.starts_with('/'))
    };
    let serving = providers.filter(|(_, base)| serves(base));
    // Of equals, the first is taken.
    serving.min_by_key(|(_, base)| std::cmp::Reverse(base.len())).map(|(name, _)| name)
}
