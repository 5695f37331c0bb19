//! The model providers that runpen knows: which variables hold their API keys, and where those keys
//! may go.

use crate::{AgentSetup, SetupContext};

pub(crate) struct Provider {
    /// The provider's name in OpenCode.
    pub id: &'static str,
    pub key_variables: &'static [&'static str],
    /// The origins that the provider's API keys may be sent to.
    pub urls: &'static [&'static str],
    /// A variable by which the user sends the provider's traffic, and so its API key, elsewhere.
    pub url_variable: Option<&'static str>,
}

const fn provider(
    id: &'static str,
    key_variables: &'static [&'static str],
    urls: &'static [&'static str],
) -> Provider {
    Provider { id, key_variables, urls, url_variable: None }
}

pub(crate) const ANTHROPIC: Provider = Provider {
    url_variable: Some("ANTHROPIC_BASE_URL"),
    ..provider(
        "anthropic",
        &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
        &["https://api.anthropic.com"],
    )
};

pub(crate) const OPENAI: Provider = Provider {
    url_variable: Some("OPENAI_BASE_URL"),
    ..provider("openai", &["OPENAI_API_KEY"], &["https://api.openai.com"])
};

pub(crate) const GOOGLE: Provider = Provider {
    url_variable: Some("GOOGLE_GEMINI_BASE_URL"),
    ..provider(
        "google",
        &["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"],
        &["https://generativelanguage.googleapis.com", "https://aiplatform.googleapis.com"],
    )
};

pub(crate) const PROVIDERS: &[Provider] = &[
    ANTHROPIC,
    OPENAI,
    GOOGLE,
    Provider {
        url_variable: Some("AZURE_OPENAI_ENDPOINT"),
        ..provider("azure", &["AZURE_OPENAI_API_KEY"], &[])
    },
    provider("opencode", &["OPENCODE_API_KEY"], &["https://opencode.ai"]),
    provider("opencode-go", &["OPENCODE_API_KEY"], &["https://opencode.ai"]),
    provider("openrouter", &["OPENROUTER_API_KEY"], &["https://openrouter.ai"]),
    provider("github-copilot", &[], &["https://api.githubcopilot.com"]),
    provider("alibaba", &["DASHSCOPE_API_KEY"], &["https://dashscope-intl.aliyuncs.com"]),
    provider("cerebras", &["CEREBRAS_API_KEY"], &["https://api.cerebras.ai"]),
    provider("cohere", &["COHERE_API_KEY"], &["https://api.cohere.com"]),
    provider("deepinfra", &["DEEPINFRA_API_KEY"], &["https://api.deepinfra.com"]),
    provider("deepseek", &["DEEPSEEK_API_KEY"], &["https://api.deepseek.com"]),
    provider("fireworks-ai", &["FIREWORKS_API_KEY"], &["https://api.fireworks.ai"]),
    provider("groq", &["GROQ_API_KEY"], &["https://api.groq.com"]),
    provider("minimax", &["MINIMAX_API_KEY"], &["https://api.minimax.io"]),
    provider("mistral", &["MISTRAL_API_KEY"], &["https://api.mistral.ai"]),
    provider("moonshotai", &["MOONSHOT_API_KEY"], &["https://api.moonshot.ai"]),
    provider("nvidia", &["NVIDIA_API_KEY"], &["https://integrate.api.nvidia.com"]),
    provider("ollama-cloud", &["OLLAMA_API_KEY"], &["https://ollama.com"]),
    provider("perplexity", &["PERPLEXITY_API_KEY"], &["https://api.perplexity.ai"]),
    provider("togetherai", &["TOGETHER_API_KEY"], &["https://api.together.xyz"]),
    provider("vercel", &["AI_GATEWAY_API_KEY"], &["https://ai-gateway.vercel.sh"]),
    provider("xai", &["XAI_API_KEY"], &["https://api.x.ai"]),
    provider("zai", &["ZHIPU_API_KEY"], &["https://api.z.ai"]),
    provider("zai-coding-plan", &["ZHIPU_API_KEY"], &["https://api.z.ai"]),
];

impl Provider {
    /// Where the user's environment sends this provider's traffic.
    pub fn urls_for(&self, context: &SetupContext<'_>) -> Vec<String> {
        match self.url_variable.and_then(|name| context.variable(name)) {
            Some(url) => vec![url],
            None => self.urls.iter().map(|url| (*url).to_owned()).collect(),
        }
    }

    /// Gives the box this provider's base URL, and a placeholder for each of its keys that is set.
    pub fn pass_on(&self, context: &SetupContext<'_>, setup: &mut AgentSetup) {
        if let Some(name) = self.url_variable
            && let Some(url) = context.variable(name)
        {
            setup.env.insert(name.into(), (&url).into());
            setup.base_urls.push(url);
        }
        for name in self.key_variables {
            setup.add_key_variable(context, name, self.urls_for(context));
        }
    }
}

/// Where the providers that runpen knows by name serve their models.
pub fn provider_urls() -> impl Iterator<Item = &'static str> {
    let subscription_urls = ["https://chatgpt.com", "https://cloudcode-pa.googleapis.com"];
    PROVIDERS.iter().flat_map(|provider| provider.urls.iter().copied()).chain(subscription_urls)
}

/// Whether this variable chooses a provider, or the account that pays there.
pub fn is_provider_variable(name: &str) -> bool {
    PROVIDERS.iter().any(|provider| {
        provider.key_variables.contains(&name) || provider.url_variable == Some(name)
    })
}
