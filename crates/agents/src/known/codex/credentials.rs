//! Codex's providers, their API keys, and its ChatGPT login.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use runpen_dialect::Dialect;
use serde_json::{Value, json};

use super::{arguments, clouds, managed};
use crate::arguments::{has_flag, last_value_of};
use crate::login::claims_of;
use crate::providers::OPENAI;
use crate::settings::{self, entries};
use crate::{AgentSetup, ConfiguredProvider, Expiry, LoginSpec, SetupContext, WriteBack};

const API_URL: &str = "https://api.openai.com";
const CHATGPT_URL: &str = "https://chatgpt.com";

/// The two ways to pay for Codex's built-in provider.
#[derive(Clone, Copy)]
enum Credential {
    ApiKey,
    ChatGptLogin,
}

impl Credential {
    /// Where Codex sends this credential, under the user's config.
    fn urls(self, user_config: &Value) -> Vec<String> {
        let chatgpt = user_config["chatgpt_base_url"].as_str().unwrap_or(CHATGPT_URL);
        let built_in = match (self, user_config["openai_base_url"].as_str()) {
            (Self::ApiKey, Some(base_url)) => vec![base_url],
            // Codex asks ChatGPT's service for the list of models, even with an API key.
            (Self::ApiKey, None) => vec![API_URL, chatgpt],
            (Self::ChatGptLogin, base_url) => vec![base_url.unwrap_or(CHATGPT_URL), chatgpt],
        };
        let custom = entries(&user_config["model_providers"])
            .filter(|(_, provider)| provider["requires_openai_auth"] == true)
            .filter_map(|(_, provider)| provider["base_url"].as_str());
        built_in.into_iter().chain(custom).map(str::to_owned).collect()
    }
}

/// Notes the URL of each provider that Codex may use, and ties its API keys to it.
pub(super) fn add_providers(
    context: &SetupContext<'_>,
    user_config: &Value,
    args: &[OsString],
    setup: &mut AgentSetup,
) {
    for setting in ["openai_base_url", "chatgpt_base_url"] {
        if let Some(url) = user_config[setting].as_str() {
            setup.base_urls.push(url.to_owned());
        }
    }
    OPENAI.pass_on(context, setup);
    setup.add_key_variable(context, "CODEX_API_KEY", Credential::ApiKey.urls(user_config));
    setup.add_key_variable(
        context,
        "CODEX_ACCESS_TOKEN",
        Credential::ChatGptLogin.urls(user_config),
    );
    for (id, provider) in entries(&user_config["model_providers"]) {
        if !clouds::is_bedrock(id, provider) || provider["base_url"].is_string() {
            add_custom_provider(context, id, provider, setup);
        }
    }
    for file in managed::SETTINGS.files() {
        let mut config = settings::read(context, &file).unwrap_or_default();
        for key in managed::hide_provider_keys(&mut config) {
            setup.add_placeholder_for(&key.text, key.placeholder);
        }
    }
    if let Some(url) = local_provider_url(context, user_config, args) {
        setup.base_urls.push(url);
    }
}

fn add_custom_provider(
    context: &SetupContext<'_>,
    id: &str,
    provider: &Value,
    setup: &mut AgentSetup,
) {
    let url = provider["base_url"].as_str().unwrap_or(API_URL);
    let urls = || vec![url.to_owned()];
    let key_variable = provider["env_key"].as_str();
    let token = provider["experimental_bearer_token"].as_str();
    let configured = ConfiguredProvider {
        url: url.to_owned(),
        dialect: Some(Dialect::Responses),
        has_key: key_variable.is_some() || token.is_some(),
    };
    setup.base_urls.push(url.to_owned());
    setup.configured.insert(id.to_owned(), configured);
    if let Some(name) = key_variable {
        setup.add_key_variable(context, name, urls());
    }
    if let Some(token) = token {
        setup.add_key(&format!("{id}-key"), token, urls());
    }
    for (header, value) in entries(&provider["http_headers"]) {
        setup.add_header_key(header, value.as_str().unwrap_or_default(), urls());
    }
    for (header, name) in entries(&provider["env_http_headers"]) {
        let name = name.as_str().unwrap_or_default();
        setup.add_header_key(header, &context.variable(name).unwrap_or_default(), urls());
        setup.pass_variable(context, name);
    }
}

/// The URL of Ollama or LM Studio, if the user has chosen one of them.
fn local_provider_url(
    context: &SetupContext<'_>,
    user_config: &Value,
    args: &[OsString],
) -> Option<String> {
    let given = last_value_of(args, &["--local-provider"]);
    let chosen = if has_flag(args, &["--oss"]) {
        given.as_deref().or(user_config["oss_provider"].as_str()).unwrap_or("ollama")
    } else {
        user_config["model_provider"].as_str()?
    };
    let default_port = match chosen {
        "ollama" => "11434",
        "lmstudio" => "1234",
        _ => return None,
    };
    let port = context.variable("CODEX_OSS_PORT").unwrap_or(default_port.into());
    Some(context.variable("CODEX_OSS_BASE_URL").unwrap_or(format!("http://localhost:{port}")))
}

/// Gives the box an `auth.json` with placeholders for the stored API key and login.
pub(super) fn add_login(
    context: &SetupContext<'_>,
    folder: &Path,
    user_config: &Value,
    args: &[OsString],
    setup: &mut AgentSetup,
) {
    let in_keyring =
        user_config["cli_auth_credentials_store"].as_str().is_some_and(|store| store != "file");
    let mut file = folder.join("auth.json");
    if in_keyring && !file.exists() {
        file = context.box_logins.join("codex.json");
    }
    let spec = login_spec(file, user_config);
    let key_urls = || Credential::ApiKey.urls(user_config);

    let stored = setup.read_settings(context, &spec.file).unwrap_or_default();
    if ["bedrock_api_key", "bedrock_access_keys"].iter().any(|name| stored[name].is_object()) {
        setup.add_notice(
            "the Bedrock credentials that Codex has stored cannot reach the box; set `AWS_BEARER_TOKEN_BEDROCK` or `AWS_PROFILE`".into(),
        );
    }
    let mut for_box = json!({});
    if let Some(key) = stored["OPENAI_API_KEY"].as_str() {
        for_box["OPENAI_API_KEY"] = setup.add_key("codex-stored-key", key, key_urls()).into();
    }
    if let Some(tokens) = spec.for_box(&stored) {
        for_box["tokens"] = tokens;
        for_box["last_refresh"] = stored["last_refresh"].clone();
    }
    if for_box != json!({}) {
        for_box["auth_mode"] = stored["auth_mode"].clone();
    } else if in_keyring {
        setup.add_notice(
            "Codex's login in your keyring cannot reach the box, so boxes have a lasting login of their own; make it with `runpen codex login`".into(),
        );
    } else if arguments::is_interactive(args)
        && let Some(name) = variable_with_openai_key(context)
    {
        // Codex's screen would ask for an API key again in every run.
        let placeholder = setup.add_key_variable(context, name, key_urls());
        for_box = json!({"auth_mode": "apikey", "OPENAI_API_KEY": placeholder});
    }
    if for_box != json!({}) {
        let write_back = WriteBack::Scratch(vec!["/OPENAI_API_KEY".into()]);
        setup.add_json(".codex/auth.json", &for_box, &spec.file, write_back);
    }
    setup.logins.push(spec);
}

/// The variable that holds an API key for the built-in provider. A key that is meant for the
/// gateway in `OPENAI_BASE_URL` does not count.
fn variable_with_openai_key(context: &SetupContext<'_>) -> Option<&'static str> {
    if context.has_variable("CODEX_API_KEY") {
        Some("CODEX_API_KEY")
    } else if context.has_variable("OPENAI_API_KEY") && !context.has_variable("OPENAI_BASE_URL") {
        Some("OPENAI_API_KEY")
    } else {
        None
    }
}

fn login_spec(file: PathBuf, user_config: &Value) -> LoginSpec {
    LoginSpec {
        entry: Some("tokens"),
        access: "access_token",
        refresh: "refresh_token",
        expires: Expiry::Claims,
        routing_path: Some("/accounts/check"),
        urls: Credential::ChatGptLogin.urls(user_config),
        complete: |tokens, grant| {
            let Some(identity) = grant["id_token"].as_str() else { return };
            let claims = claims_of(identity).unwrap_or_default();
            tokens["id_token"] = identity.into();
            if tokens["account_id"].is_null() {
                tokens["account_id"] =
                    claims["https://api.openai.com/auth"]["chatgpt_account_id"].clone();
            }
        },
        ..LoginSpec::chatgpt(file)
    }
}
