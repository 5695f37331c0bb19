//! Which model a fork asks, where, and with which key.

use std::collections::BTreeMap;

use runpen_agents::{AgentSetup, Endpoint, ProviderKey, endpoint, provider_urls};
use runpen_dialect::Dialect;
use runpen_host::{Error, ErrorKind, Machine};
use runpen_proxy::{BaseUrl, Origin};
use runpen_store::Destination;
use runpen_timeline::{Exchange, Timeline};
use serde_json::Value;

use crate::modes::fork::options::ForkOptions;

pub enum Target {
    /// The agent's own provider, with this model if it is not the one that the agent starts with.
    OwnProvider(Option<String>),
    OtherProvider(Destination, Option<ProviderKey>),
}

/// OpenCode's list of providers, models and prices: the run's, else today's, else null.
pub fn catalogue(machine: &Machine, recorded: &Timeline) -> Value {
    let of_run = recorded
        .aux_responses
        .iter()
        .filter(|it| it.status == 200 && it.url.ends_with("/api.json"));
    // It says which key goes to which URL.
    let of_run = of_run.filter(|_| recorded.launch.imported.is_none());
    let texts = of_run
        .filter_map(|it| recorded.record.objects.get(it.content).ok())
        .chain(std::fs::read(runpen_agents::catalogue_file(&machine.env, &machine.home)));
    texts
        .filter_map(|it| serde_json::from_slice(&it).ok())
        .find(Value::is_object)
        .unwrap_or_default()
}

/// `asked` is the request that the fork goes on from.
pub fn choose_target(
    machine: &Machine,
    recorded: &Timeline,
    asked: &Exchange,
    options: &ForkOptions<'_>,
    setup: &AgentSetup,
) -> Result<Target, Error> {
    let inherited = recorded.launch.fork.as_ref().and_then(|it| it.destination.as_ref());
    let (provider, model) = match options.model.map(|it| it.split_once('/').ok_or(it)) {
        Some(Ok((provider, model))) => (Some(provider), Some(model)),
        Some(Err(model)) => (inherited.map(|it| &*it.provider), Some(model)),
        None => inherited.map(|it| (&*it.provider, &*it.model)).unzip(),
    };
    if let Some(model) = model.filter(|it| {
        it.is_empty() || it.contains(|c: char| !c.is_ascii_graphic() || "?#\"<>\\`".contains(c))
    }) {
        return Err(Error::usage(format!("`{model}` is not a model's name"))
            .hint("write `--model NAME` or `--model PROVIDER/NAME`"));
    }
    let origin = Origin::of_url(&asked.request.url);
    let own = || {
        let first = recorded
            .exchanges
            .iter()
            .find(|it| it.request.step.is_some())
            .and_then(|it| it.request.model.as_deref());
        let switched = asked.request.model.as_deref().filter(|it| Some(*it) != first);
        check_own_key(recorded, origin.as_ref(), setup)
            .map(|()| Target::OwnProvider(model.or(switched).map(str::to_owned)))
    };
    let Some((provider, model)) = provider.zip(model) else { return own() };
    let mut env: BTreeMap<_, _> = machine.env.clone();
    env.extend(options.access.variables.iter().cloned());
    let found = options
        .providers
        .get(provider)
        .cloned()
        .or_else(|| endpoint(provider, model, setup, &env, &catalogue(machine, recorded)));
    let Some(Endpoint { url, dialect, key, missing_key, max_tokens }) = found else {
        return Err(Error::not_found(format!("there is no provider `{provider}`")).hint(format!(
            "name `anthropic`, `openai`, `google` or one that your agent is set up for, or add `[providers.{provider}]` to runpen's settings"
        )));
    };
    let base: BaseUrl = url.parse().map_err(|why| {
        Error::new(ErrorKind::Settings, format!("the URL of `{provider}` is of no use: {why}"))
    })?;
    let is_vendor = ["anthropic", "openai", "google"].contains(&provider)
        && !options.providers.contains_key(provider);
    // Nothing needs translating there, and the agent's login will do.
    let is_home = origin.as_ref().is_some_and(|it| *it == base.origin && is_known(it))
        && dialect == asked.request.dialect;
    if is_vendor && is_home && inherited.is_none() {
        return own();
    } else if let Some(how) = missing_key {
        return Err(Error::not_found(format!("there is no key for `{provider}`")).hint(how));
    }
    let key = key.map(|(real, header)| ProviderKey {
        placeholder: runpen_secrets::placeholder("fork-key", &real),
        real,
        urls: vec![url],
        header,
    });
    let url = with_version(&base, dialect);
    Ok(Target::OtherProvider(
        Destination { provider: provider.into(), url, dialect, model: model.into(), max_tokens },
        key,
    ))
}

fn is_known(origin: &Origin) -> bool {
    provider_urls().any(|it| Origin::of_url(it).as_ref() == Some(origin))
}

/// People write a base URL with its version segment or without, and some with the whole path.
fn with_version(base: &BaseUrl, dialect: Dialect) -> String {
    let url = base.to_string();
    let url = ["/chat/completions", "/responses", "/messages"]
        .iter()
        .find_map(|it| url.strip_suffix(it))
        .unwrap_or(&url);
    let is_version = |part: &str| {
        part.strip_prefix('v').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()))
    };
    match dialect {
        _ if url.split('/').skip(3).any(is_version) => url.into(),
        Dialect::Gemini => format!("{url}/v1beta"),
        _ => format!("{url}/v1"),
    }
}

fn check_own_key(
    recorded: &Timeline,
    origin: Option<&Origin>,
    setup: &AgentSetup,
) -> Result<(), Error> {
    let logins = setup.logins.iter().filter(|it| it.file.exists()).map(|it| &it.urls);
    let urls: Vec<_> = setup
        .keys
        .iter()
        .map(|it| &it.urls)
        .chain(setup.key_commands.iter().map(|it| &it.urls))
        .chain(logins)
        .flatten()
        .collect();
    let is_served = |origin: &&Origin| {
        urls.iter().any(|it| Origin::of_url(it).as_ref() == Some(origin))
            || !is_known(origin) && !urls.is_empty()
    };
    match origin.filter(|it| recorded.launch.has_credentials && !is_served(it)) {
        Some(origin) => Err(Error::not_found(format!(
            "there is no key or login for {origin}, which the run used"
        ))
        .hint("set the variables that the run had, or choose `--model PROVIDER/NAME`")),
        None => Ok(()),
    }
}
