//! The table of providers' quirks.

use crate::adjustment::Adjustment;

/// The field in which a provider of Chat Completions takes the effort.
#[derive(Clone, Copy, PartialEq)]
pub enum EffortField {
    /// `reasoning_effort`.
    Flat,
    /// `reasoning.effort`.
    Nested,
    /// `thinking.type` switches thinking on or off, and only some models take a level too.
    ThinkingType,
    /// The same with `enable_thinking`.
    EnableThinking,
}

/// One provider's own rules.
pub struct ProviderQuirks {
    /// The provider's names in `--model PROVIDER/NAME`.
    names: &'static [&'static str],
    /// The domains under which it serves its models.
    domains: &'static [&'static str],
    /// Words in the names of its models. Their rules also hold behind an unknown gateway.
    model_words: &'static [&'static str],
    /// What comes between the origin that users are given and the API's version.
    pub path_before_version: &'static str,
    /// Whether it can be asked to drop thinking that is bound to another conversation.
    pub(crate) takes_block_binding: bool,
    pub(crate) effort_field: EffortField,
    /// What it needs changed in a request of Chat Completions.
    pub(crate) in_chat: &'static [Adjustment],
}

const PLAIN: ProviderQuirks = ProviderQuirks {
    names: &[],
    domains: &[],
    model_words: &[],
    path_before_version: "",
    takes_block_binding: false,
    effort_field: EffortField::Flat,
    in_chat: &[],
};

static PROVIDERS: &[ProviderQuirks] = &[
    ProviderQuirks {
        names: &["anthropic"],
        domains: &["api.anthropic.com"],
        takes_block_binding: true,
        ..PLAIN
    },
    ProviderQuirks {
        names: &["openai"],
        domains: &["api.openai.com"],
        in_chat: &[Adjustment::MaxCompletionTokens],
        ..PLAIN
    },
    ProviderQuirks {
        names: &["azure"],
        domains: &["openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"],
        path_before_version: "/openai",
        in_chat: &[Adjustment::MaxCompletionTokens],
        ..PLAIN
    },
    ProviderQuirks {
        names: &["google"],
        domains: &["generativelanguage.googleapis.com", "aiplatform.googleapis.com"],
        in_chat: &[Adjustment::SignedCalls],
        ..PLAIN
    },
    ProviderQuirks {
        names: &["alibaba"],
        domains: &["aliyuncs.com"],
        effort_field: EffortField::EnableThinking,
        ..PLAIN
    },
    ProviderQuirks {
        names: &["cerebras"],
        domains: &["api.cerebras.ai"],
        in_chat: &[Adjustment::MaxCompletionTokens],
        ..PLAIN
    },
    ProviderQuirks {
        names: &["deepseek"],
        domains: &["api.deepseek.com"],
        model_words: &["deepseek"],
        effort_field: EffortField::ThinkingType,
        in_chat: &[Adjustment::EmptyReasoningContent, Adjustment::SchemaAsInstruction],
        ..PLAIN
    },
    ProviderQuirks {
        names: &["groq"],
        domains: &["api.groq.com"],
        in_chat: &[Adjustment::MaxCompletionTokens],
        ..PLAIN
    },
    ProviderQuirks {
        names: &["mistral"],
        domains: &["mistral.ai"],
        model_words: &["mistral", "ministral", "magistral", "devstral", "codestral", "pixtral"],
        in_chat: &[Adjustment::NineCharacterIds, Adjustment::TurnAfterResults],
        ..PLAIN
    },
    ProviderQuirks {
        names: &["moonshotai", "moonshotai-cn", "moonshot"],
        domains: &["api.moonshot.ai", "api.moonshot.cn"],
        model_words: &["kimi"],
        effort_field: EffortField::ThinkingType,
        in_chat: &[Adjustment::EmptyReasoningContent],
        ..PLAIN
    },
    ProviderQuirks {
        names: &["openrouter"],
        domains: &["openrouter.ai"],
        effort_field: EffortField::Nested,
        ..PLAIN
    },
    ProviderQuirks {
        names: &["vercel"],
        domains: &["ai-gateway.vercel.sh"],
        effort_field: EffortField::Nested,
        ..PLAIN
    },
    ProviderQuirks {
        names: &["zai", "zai-coding-plan"],
        domains: &["api.z.ai", "open.bigmodel.cn"],
        effort_field: EffortField::ThinkingType,
        in_chat: &[Adjustment::SchemaAsInstruction],
        ..PLAIN
    },
];

impl ProviderQuirks {
    /// The quirks of the provider at `host`, or else of the one called `name`, or else of the maker
    /// of `model`.
    pub fn of(name: &str, host: &str, model: &str) -> &'static Self {
        let model = model.to_ascii_lowercase();
        let is_under = |domain: &&str| {
            host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let rows = || PROVIDERS.iter();
        rows()
            .find(|row| row.domains.iter().any(is_under))
            .or_else(|| rows().find(|row| row.names.contains(&name)))
            .or_else(|| rows().find(|row| row.model_words.iter().any(|word| model.contains(word))))
            .unwrap_or(&PLAIN)
    }
}
