//! Azure OpenAI and Microsoft Foundry: a resource's API key, or a token of Microsoft Entra ID.

use runpen_secrets::Secret;

use super::account::{Cloud, CloudAccount, Locator, is_label};
use super::credential_source::CredentialSource;
use crate::{AgentSetup, SetupContext};

pub(crate) const SECRET_VARIABLE: &str = "AZURE_CLIENT_SECRET";
/// What a token is asked for.
const AUDIENCE: &str = "https://cognitiveservices.azure.com";
/// Each variable that names a resource, with the variable that has its key.
const RESOURCE_VARIABLES: [(&str, &str); 2] = [
    ("AZURE_RESOURCE_NAME", "AZURE_API_KEY"),
    ("AZURE_COGNITIVE_SERVICES_RESOURCE_NAME", "AZURE_COGNITIVE_SERVICES_API_KEY"),
];
const URL_VARIABLES: [&str; 2] = ["AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"];

/// The hosts on which Azure serves the models of `resource`.
pub(crate) fn urls_of(resource: &str) -> Vec<String> {
    let resource = resource.trim();
    let hosts =
        ["openai", "services.ai", "cognitiveservices"].into_iter().filter(|_| is_label(resource));
    hosts.map(|host| format!("https://{resource}.{host}.azure.com")).collect()
}

/// Where the user's variables send the key in `key_variable`.
pub(crate) fn urls_in_variables(context: &SetupContext<'_>, key_variable: &str) -> Vec<String> {
    let resources = RESOURCE_VARIABLES.iter().filter(|(_, key)| *key == key_variable);
    let resources = resources.filter_map(|(resource, _)| context.variable(resource));
    let mut urls: Vec<_> = resources.flat_map(|resource| urls_of(&resource)).collect();
    if urls.is_empty() {
        urls.extend(URL_VARIABLES.iter().filter_map(|name| context.variable(name)));
    }
    urls
}

/// Passes on the variables that name a resource, and ties each key to the URLs that `urls_for`
/// gives for its variable. A key with no URL is not known to be a model's, and is left alone.
pub(crate) fn add_keys_in_variables(
    context: &SetupContext<'_>,
    urls_for: impl Fn(&str) -> Vec<String>,
    setup: &mut AgentSetup,
) {
    let keys = RESOURCE_VARIABLES.iter().map(|(_, key)| *key).chain(["AZURE_OPENAI_AD_TOKEN"]);
    for key in keys.filter(|key| context.has_variable(key)) {
        let urls = urls_for(key);
        if !urls.is_empty() {
            setup.add_key_variable(context, key, urls);
        }
    }
    let resources = RESOURCE_VARIABLES.iter().map(|(resource, _)| *resource);
    for name in resources.chain(["AZURE_API_BASE", "AZURE_API_VERSION", "OPENAI_API_VERSION"]) {
        setup.pass_variable(context, name);
    }
}

/// Has the host get Entra tokens for `urls`, and gives the agent a placeholder in `token_variable`.
pub(crate) fn add_entra_account(
    context: &SetupContext<'_>,
    urls: Vec<String>,
    token_variable: &str,
    setup: &mut AgentSetup,
) {
    let principal =
        ["AZURE_TENANT_ID", "AZURE_CLIENT_ID", SECRET_VARIABLE].map(|name| context.variable(name));
    let source = if let [Some(tenant), Some(client), Some(secret)] = principal {
        setup.add_key(SECRET_VARIABLE, &secret, Vec::new());
        let authority =
            context.variable("AZURE_AUTHORITY_HOST").unwrap_or("login.microsoftonline.com".into());
        let authority = authority.trim_start_matches("https://").trim_end_matches('/');
        let fields = [
            ("grant_type", "client_credentials".into()),
            ("client_id", client),
            ("client_secret", secret),
            ("scope", format!("{AUDIENCE}/.default")),
        ];
        CredentialSource::TokenRequest {
            url: format!("https://{authority}/{tenant}/oauth2/v2.0/token"),
            fields: fields.map(|(name, value)| (name, Secret::new(value))).into(),
        }
    } else {
        let args = ["account", "get-access-token", "--resource", AUDIENCE, "--output", "json"];
        let mut args = Vec::from(args.map(String::from));
        args.extend(context.variable("AZURE_TENANT_ID").map(|tenant| format!("--tenant={tenant}")));
        CredentialSource::Tool { program: "az", args, purpose: "no API key is set".into() }
    };
    if context.placement.is_boxed {
        setup.overrides.insert(token_variable.into(), Cloud::Azure.placeholder().into());
    }
    setup.clouds.push(CloudAccount::new(context, Cloud::Azure, urls, Locator::Fixed(Ok(source))));
}
