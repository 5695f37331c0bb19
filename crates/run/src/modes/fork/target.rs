//! Which model a fork asks, where, and with which key.

use runpen_agents::{
    AgentSetup, Endpoint, ProviderKey, endpoint, is_cloud_host, is_provider_variable, provider_urls,
};
use runpen_dialect::Dialect;
use runpen_host::{Error, ErrorKind, Machine};
use runpen_proxy::{BaseUrl, Origin};
use runpen_store::Destination;
use runpen_timeline::{Exchange, Timeline};
use runpen_translate::ProviderQuirks;

use crate::launch::options::Access;
use crate::modes::fork::options::ModelOptions;
use crate::traffic::model_catalogue::model_catalogue;

/// The providers that runpen knows by name, with no settings.
const VENDORS: [&str; 3] = ["anthropic", "openai", "google"];

/// Where a fork's model calls go.
pub enum Target {
    /// The agent's own provider. `model` is `None` for the model that the agent starts with.
    OwnProvider { model: Option<String> },
    /// A provider for which the calls are translated. `key` is `None` if it needs no key.
    OtherProvider { destination: Destination, key: Option<ProviderKey> },
}

/// What `--model` names. Where it is silent, the choice of a parent that is itself a fork holds.
struct ModelChoice<'a> {
    provider: Option<&'a str>,
    model: Option<&'a str>,
}

impl<'a> ModelChoice<'a> {
    fn new(option: Option<&'a str>, inherited: Option<&'a Destination>) -> Result<Self, Error> {
        let mut provider = inherited.map(|destination| destination.provider.as_str());
        let mut model = option.or(inherited.map(|destination| destination.model.as_str()));
        if let Some((named_provider, named_model)) = option.and_then(|text| text.split_once('/')) {
            provider = Some(named_provider);
            model = Some(named_model);
        }
        if let Some(model) = model
            && !is_model_name(model)
        {
            return Err(Error::usage(format!("`{model}` is not a model's name"))
                .hint("write `--model NAME` or `--model PROVIDER/NAME`"));
        }
        Ok(Self { provider, model })
    }
}

/// A model's name may become part of a URL's path.
fn is_model_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_graphic() && !"?#\"<>\\`".contains(c))
}

/// Chooses the target of a fork that goes on from `exchange` of `parent`. `setup` is the agent's
/// set-up as it is today.
pub fn choose_target(
    machine: &Machine,
    parent: &Timeline,
    exchange: &Exchange,
    options: &ModelOptions<'_>,
    setup: &AgentSetup,
) -> Result<Target, Error> {
    let inherited = parent.launch.fork.as_ref().and_then(|fork| fork.destination.as_ref());
    let choice = ModelChoice::new(options.model, inherited)?;
    let ModelChoice { provider: Some(provider), model: Some(model) } = choice else {
        return own_provider(parent, exchange, choice.model, setup, options.access);
    };
    let Endpoint { url, dialect, key, missing_key, max_tokens } =
        find_endpoint(machine, parent, provider, model, options, setup)?;
    let base: BaseUrl = url.parse().map_err(|reason| {
        Error::new(ErrorKind::Settings, format!("the URL of `{provider}` is of no use"))
            .cause(reason)
    })?;

    // At the vendor that the agent called itself, nothing needs translating, and its login will do.
    let is_vendor = VENDORS.contains(&provider) && !options.providers.contains_key(provider);
    let is_same_endpoint = Origin::of_url(&exchange.request.url)
        .is_some_and(|origin| origin == base.origin && is_known_provider(&origin))
        && dialect == exchange.request.dialect;
    if is_vendor && is_same_endpoint && inherited.is_none() && !used_gateway(parent, exchange) {
        return own_provider(parent, exchange, Some(model), setup, options.access);
    }
    if !exchange.request.dialect.is_translatable() {
        let message = "the run used Bedrock's Converse API, which runpen does not translate for another provider";
        return Err(
            Error::usage(message).hint("to go on with a model on Bedrock, write `--model ID`")
        );
    }
    if let Some(hint) = missing_key {
        return Err(Error::not_found(format!("there is no key for `{provider}`")).hint(hint));
    }
    let key = key.map(|(real, header)| ProviderKey {
        placeholder: runpen_secrets::placeholder("fork-key", &real),
        real,
        urls: vec![url],
        header,
    });
    let destination = Destination {
        provider: provider.into(),
        url: with_version(&base, dialect, ProviderQuirks::of(provider, &base.origin.host, model)),
        dialect,
        model: model.into(),
        max_tokens,
    };
    Ok(Target::OtherProvider { destination, key })
}

/// The agent's own provider, with `model`, or else with any that the parent had switched to.
fn own_provider(
    parent: &Timeline,
    exchange: &Exchange,
    model: Option<&str>,
    setup: &AgentSetup,
    access: &Access,
) -> Result<Target, Error> {
    if let Some(origin) = Origin::of_url(&exchange.request.url) {
        let is_for_gateway = used_gateway(parent, exchange);
        // The run may as well have named its gateway's origin itself.
        let is_named_today = origins_with_credentials(setup).contains(&origin)
            || setup.base_urls.iter().any(|url| Origin::of_url(url).as_ref() == Some(&origin));
        if is_for_gateway && access.gateway.is_none() && !is_named_today {
            let message = format!("the run's gateway, {origin}, is not in your settings");
            return Err(Error::not_found(message).hint(
                "set a `[gateway]` in runpen's config.toml, or choose `--model PROVIDER/NAME`",
            ));
        }
        if !is_for_gateway && parent.launch.has_credentials && !has_credentials_for(&origin, setup)
        {
            let message = format!("there is no key or login for {origin}, which the run used");
            return Err(Error::not_found(message)
                .hint("set the variables that the run had, or choose `--model PROVIDER/NAME`"));
        }
        if !is_named_today && let Some((name, todays)) = moved_base_url(parent, &origin, setup) {
            let message =
                format!("the run called {origin}, and `{name}` now sends your key to {todays}");
            return Err(
                Error::not_found(message).hint("to go on there, choose `--model PROVIDER/NAME`")
            );
        }
    }
    // A request for a title has a model of its own, to which nobody has switched.
    let has_tools = offers_tools(parent, exchange);
    let mut steps = parent.exchanges.iter().filter(|other| other.request.step.is_some());
    let first_step = steps.find(|other| offers_tools(parent, other) == has_tools);
    let first_model = first_step.and_then(|exchange| exchange.request.model.as_deref());
    let switched_to = exchange.request.model.as_deref().filter(|model| Some(*model) != first_model);
    Ok(Target::OwnProvider { model: model.or(switched_to).map(str::to_owned) })
}

pub fn offers_tools(parent: &Timeline, exchange: &Exchange) -> bool {
    parent.conversation(exchange).is_ok_and(|conversation| !conversation.tools.is_empty())
}

/// Whether `exchange` went to the origin of the gateway that `parent` had.
fn used_gateway(parent: &Timeline, exchange: &Exchange) -> bool {
    let gateway = parent.launch.gateway.as_deref().and_then(Origin::of_url);
    gateway.is_some() && gateway == Origin::of_url(&exchange.request.url)
}

/// The variable by which `parent` was sent to `origin`, and the other origin that it names today.
fn moved_base_url<'a>(
    parent: &'a Timeline,
    origin: &Origin,
    setup: &AgentSetup,
) -> Option<(&'a str, Origin)> {
    let mut variables = parent.launch.env.iter().filter(|(name, _)| is_provider_variable(name));
    variables.find_map(|(name, recorded)| {
        Origin::of_url(&recorded.lossy()).filter(|recorded| recorded == origin)?;
        let todays = Origin::of_url(setup.env.get(name)?.to_str()?)?;
        origins_with_credentials(setup).contains(&todays).then_some((name.as_str(), todays))
    })
}

/// Whether the agent has a key or a login for `origin`. For an unknown origin, any will do.
fn has_credentials_for(origin: &Origin, setup: &AgentSetup) -> bool {
    let origins = origins_with_credentials(setup);
    let is_known = is_known_provider(origin) || is_cloud_host(&origin.host);
    origins.contains(origin) || !is_known && !origins.is_empty()
}

fn origins_with_credentials(setup: &AgentSetup) -> Vec<Origin> {
    let mut urls = Vec::new();
    urls.extend(setup.keys.iter().flat_map(|key| &key.urls));
    urls.extend(setup.key_commands.iter().flat_map(|command| &command.urls));
    urls.extend(setup.clouds.iter().flat_map(|account| &account.urls));
    urls.extend(
        setup.logins.iter().filter(|login| login.is_stored()).flat_map(|login| &login.urls),
    );
    urls.into_iter().filter_map(|url| Origin::of_url(url)).collect()
}

/// Looks `provider` up in runpen's settings, and then among those that the agents know.
fn find_endpoint(
    machine: &Machine,
    parent: &Timeline,
    provider: &str,
    model: &str,
    options: &ModelOptions<'_>,
    setup: &AgentSetup,
) -> Result<Endpoint, Error> {
    if let Some(configured) = options.providers.get(provider) {
        return Ok(configured.clone());
    }
    let mut env = machine.env.clone();
    env.extend(options.access.variables.iter().cloned());
    endpoint(provider, model, setup, &env, &model_catalogue(machine, parent)).ok_or_else(|| {
        Error::not_found(format!("there is no provider `{provider}`")).hint(format!(
            "name `anthropic`, `openai`, `google` or one that your agent is set up for, or add `[providers.{provider}]` to runpen's settings"
        ))
    })
}

fn is_known_provider(origin: &Origin) -> bool {
    provider_urls().any(|url| Origin::of_url(url).as_ref() == Some(origin))
}

/// The URL up to its version segment. People write a base URL with that segment or without, and
/// some with the whole path.
fn with_version(base: &BaseUrl, dialect: Dialect, quirks: &ProviderQuirks) -> String {
    let url = base.to_string();
    let url = ["/chat/completions", "/responses", "/messages"]
        .iter()
        .find_map(|suffix| url.strip_suffix(suffix))
        .unwrap_or(&url);
    let is_version = |segment: &str| {
        segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    if url.split('/').skip(3).any(is_version) {
        url.into()
    } else if dialect == Dialect::Gemini {
        format!("{url}/v1beta")
    } else if url.split('/').nth(3).is_none() {
        format!("{url}{}/v1", quirks.path_before_version)
    } else {
        format!("{url}/v1")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_url_gets_the_path_that_its_provider_serves() {
        for (provider, given, expected) in [
            ("azure", "https://a.example/", "https://a.example/openai/v1"),
            ("mine", "https://a.openai.azure.com", "https://a.openai.azure.com/openai/v1"),
            ("azure", "https://a.example/openai", "https://a.example/openai/v1"),
            ("azure", "https://a.example/openai/v1/", "https://a.example/openai/v1"),
            ("mine", "https://a.example", "https://a.example/v1"),
            ("mine", "https://a.example/v4/chat/completions", "https://a.example/v4"),
        ] {
            let base: BaseUrl = given.parse().unwrap();
            let quirks = ProviderQuirks::of(provider, &base.origin.host, "m");
            assert_eq!(with_version(&base, Dialect::Chat, quirks), expected);
        }
    }
}
