//! A live run's secrets: which stay on the host, where each may be sent, and what is masked.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use parking_lot::Mutex;
use runpen_agents::{Agent, AgentSetup, ProviderKey};
use runpen_checkpoint::KeyFilter;
use runpen_host::{Error, Machine, Reporter};
use runpen_proxy::{
    Bound, ClientCertificate, CloudKey, HostNetwork, HostRule, Key, KeySource, Origin, Policy,
    Reach, TiedSecrets, Upstream, UpstreamCredentials,
};
use runpen_secrets::{Masker, Secret, holds_secret, secrets_in_url};

use crate::auth::client_certificate;
use crate::auth::cloud_login::CloudLogin;
use crate::auth::host_programs::without_boxs_code;
use crate::auth::key_command::CommandKey;
use crate::auth::key_maskers::KeyMaskers;
use crate::auth::login::Login;
use crate::auth::secret_plan::SecretPlan;
use crate::launch::definition::Launch;
use crate::launch::options::{Access, Net};
use crate::network::commands_trust::CommandsTrust;
use crate::network::host_listener::HostListener;
use crate::network::host_network::host_network;
use crate::traffic::network::Network;

const NOTICE_INTERVAL: Duration = Duration::from_millis(100);

/// Who has the real provider keys.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum KeyHolder {
    /// The proxy, which swaps the boxed agent's placeholders for them.
    #[default]
    Proxy,
    /// The agent itself, which has no box, and so also runs its key commands and renews its login.
    Agent,
}

/// A run's keys, logins and maskers. A replay has the default, with no key at all.
#[derive(Default)]
pub struct Credentials {
    holder: KeyHolder,
    /// Masks what must stay out of the box and the checkpoints: the provider keys and the logins' tokens.
    pub keys: Arc<Masker>,
    /// Masks what must stay out of the store: the provider keys, and every other known secret.
    pub masker: Arc<Masker>,
    logins: Vec<Arc<Login>>,
    key_commands: Vec<Arc<CommandKey>>,
    clouds: Vec<Arc<CloudLogin>>,
    client_certificate: Option<ClientCertificate>,
    tied_secrets: Arc<TiedSecrets>,
    /// The hosts of the tied secrets, and the registries.
    more_hosts: Vec<HostRule>,
    pub commands_trust: CommandsTrust,
    /// Files in the roots that hold a key.
    /// Each has whether the user has been told.
    exposed_files: Arc<Mutex<BTreeMap<PathBuf, bool>>>,
}

impl Credentials {
    /// Collects the run's secrets, and takes the keys out of `launch`, whatever its variables are called.
    pub fn gather(
        machine: &Machine,
        access: &Access,
        setup: &AgentSetup,
        launch: &mut Launch,
        holder: KeyHolder,
        host_listener: Option<&HostListener>,
        reporter: &dyn Reporter,
    ) -> Result<Self, Error> {
        let is_boxed = holder == KeyHolder::Proxy;
        if is_boxed {
            check_logins_stay_out(launch, setup)?;
        }
        let maskers = KeyMaskers::default();
        let KeyMaskers { keys, all: masker } = maskers.clone();
        // The token comes first, or it would be masked as any password in a URL, and a replay's proxy
        // would not know that placeholder.
        if let Some(listener) = host_listener {
            listener.mask_token(&masker);
        }
        for key in &setup.keys {
            maskers.add(&key.real, &key.placeholder);
        }
        if let Some(gateway) = &access.gateway {
            gateway.add_secrets_to(&keys);
            gateway.add_secrets_to(&masker);
        }
        let writable = launch.folders.writable_paths();
        let key_commands: Vec<_> = match holder {
            KeyHolder::Proxy if setup.key_commands.is_empty() => Vec::new(),
            KeyHolder::Proxy => {
                let machine = &without_boxs_code(machine, &writable);
                let specs = setup.key_commands.iter();
                specs.map(|spec| Arc::new(CommandKey::new(spec, machine, &maskers))).collect()
            }
            KeyHolder::Agent => Vec::new(),
        };
        for command in &key_commands {
            command.fetch_first_key(reporter);
        }
        let clouds = match holder {
            KeyHolder::Proxy => {
                log_in_to_clouds(machine, access, setup, &writable, &masker, reporter)?
            }
            KeyHolder::Agent => Vec::new(),
        };
        let client_certificate = setup.client_certificate.as_ref().and_then(|files| {
            let loaded = client_certificate::load(files, machine, &writable);
            loaded.inspect_err(|warning| reporter.warn(warning)).ok()
        });
        launch.mask(&keys);

        for (name, value) in &launch.env.agent {
            mask_secrets_in_variable(&masker, name, &value.0);
        }
        if !is_boxed {
            for (name, value) in &machine.env {
                mask_secrets_in_variable(&masker, name, value);
            }
        }
        for (name, secret) in &setup.secrets {
            masker.add_named(name, secret);
        }
        let logins: Vec<_> =
            setup.logins.iter().map(|spec| Login::new(spec.clone(), maskers.clone())).collect();
        launch.network.has_credentials = !setup.keys.is_empty()
            || !key_commands.is_empty()
            || !clouds.is_empty()
            || logins.iter().any(|login| login.access_token().is_some());
        Ok(Self {
            holder,
            keys,
            masker,
            logins,
            key_commands,
            clouds,
            client_certificate,
            ..Self::default()
        })
    }

    /// Takes in the secrets of `plan`, and masks them in `launch`.
    pub fn add_tied(&mut self, plan: &SecretPlan, launch: &mut Launch) {
        for secret in &plan.variables {
            self.keys.add(&secret.value, &secret.placeholder);
            self.masker.add(&secret.value, &secret.placeholder);
        }
        plan.give_tool_variables(launch);
        launch.mask(&self.keys);
        // The user may hand the same token to the box in another way, where a placeholder would not work.
        for token in plan.tool_settings.tokens.iter().filter(|token| token.is_distinctive()) {
            self.masker.add(&token.value, &token.placeholder);
        }
        if self.holder == KeyHolder::Proxy {
            self.tied_secrets = TiedSecrets::new(plan.tied_secrets()).into();
            self.more_hosts.clone_from(&plan.reachable);
            self.commands_trust = plan.trust.clone().unwrap_or_default();
        }
    }

    /// Keeps the keys out of checkpoints. Other secrets stay, since a file may be their only copy.
    pub fn key_filter(&self) -> KeyFilter {
        let exposed = self.exposed_files.clone();
        KeyFilter::new(self.keys.clone()).reporting(move |path| {
            exposed.lock().entry(path.to_owned()).or_default();
        })
    }

    /// Does `work`, and meanwhile passes on each notice of a key command as it comes.
    pub fn reporting_during<T>(&self, reporter: &dyn Reporter, work: impl FnOnce() -> T) -> T {
        let commands = &self.key_commands;
        if commands.is_empty() {
            return work();
        }
        let (working, until_done) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while until_done.recv_timeout(NOTICE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    for command in commands {
                        command.notices.pass_to(reporter);
                    }
                }
            });
            // Dropping the sender ends the thread, also after a panic.
            let _working = working;
            work()
        })
    }

    /// Passes on the notices of key commands and logins that the user has not had yet.
    pub fn report_notices(&self, reporter: &dyn Reporter) {
        for command in &self.key_commands {
            command.notices.pass_to(reporter);
        }
        for login in &self.logins {
            login.notices.pass_to(reporter);
        }
        for warning in self.tied_secrets.take_warnings() {
            reporter.finding(&warning);
        }
    }

    /// Names each file in which a checkpoint has found a key, once.
    pub fn warn_of_exposed_keys(&self, reporter: &dyn Reporter) {
        for (path, is_told) in self.exposed_files.lock().iter_mut() {
            if std::mem::replace(is_told, true) {
                continue;
            }
            reporter.note(&format!(
                "`{}` holds your real API key, so the agent can read it",
                path.display()
            ));
        }
    }

    /// The way to the providers and the internet. `unnamed` is what may be reached without being named.
    pub fn network(
        &self,
        host_network: HostNetwork,
        agent: &dyn Agent,
        access: &Access,
        setup: &AgentSetup,
        unnamed: Reach,
    ) -> Network {
        let mut keys = self.proxy_keys(access, setup);
        let policy = Policy::new(
            [named_hosts(agent, access, setup), self.more_hosts.clone()].concat(),
            unnamed,
        );
        let model_origins = model_origins(access, setup, &keys);
        let mut logins = self.logins.clone();
        // An agent with no box has its own keys, and renews its own login.
        if self.holder == KeyHolder::Agent {
            keys.clear();
            logins.clear();
        }
        // A company's proxy may ask for the certificate as its gateway does.
        let mut askers = provider_origins(access, setup);
        askers.extend(host_network.https_proxy.as_deref().and_then(Origin::of_url));
        let credentials = UpstreamCredentials {
            keys,
            cloud_keys: self.clouds.iter().map(cloud_key).collect(),
            gateway: access.gateway.clone(),
            client_certificate: self.client_certificate.clone().map(|own| Bound::new(own, askers)),
            tied_secrets: self.tied_secrets.clone(),
        };
        let stand_ins =
            self.clouds.iter().filter_map(|login| login.account().cloud.refresh_placeholder());
        Network::new(
            Upstream::new(host_network, policy, credentials),
            logins,
            stand_ins.collect(),
            model_origins,
        )
    }

    /// Each placeholder that the proxy swaps, with its real key and the origins that may get it.
    fn proxy_keys(&self, access: &Access, setup: &AgentSetup) -> Vec<Key> {
        let mut keys: Vec<_> = setup.keys.iter().map(|key| fixed_key(key, access)).collect();
        for command in &self.key_commands {
            let spec = command.spec();
            keys.push(proxy_key(&spec.placeholder, command.clone(), &spec.urls));
        }
        for login in &self.logins {
            let spec = login.spec();
            let [access_placeholder, _] = &spec.placeholders;
            keys.push(proxy_key(access_placeholder, login.clone(), &spec.urls));
        }
        keys
    }
}

/// Gets the first credential of each cloud that the agent is set up for.
fn log_in_to_clouds(
    machine: &Machine,
    access: &Access,
    setup: &AgentSetup,
    writable: &[&Path],
    masker: &Arc<Masker>,
    reporter: &dyn Reporter,
) -> Result<Vec<Arc<CloudLogin>>, Error> {
    let mut logins = Vec::new();
    for account in &setup.clouds {
        let mut machine = machine.clone();
        machine.env.extend(setup.network_env.clone());
        let mut network_env = machine.env.clone();
        network_env.extend(access.variables.iter().cloned());
        let login = CloudLogin::new(
            account,
            &machine,
            writable,
            host_network(&network_env)?,
            masker.clone(),
        );
        login.fetch_first(reporter);
        logins.push(Arc::new(login));
    }
    Ok(logins)
}

fn cloud_key(login: &Arc<CloudLogin>) -> CloudKey {
    let account = login.account();
    CloudKey {
        placeholder: account.cloud.placeholder(),
        source: Bound::new(login.clone(), origins(&account.urls)),
        is_model_path: account.cloud.model_path_test(),
    }
}

fn mask_secrets_in_variable(masker: &Masker, name: &str, value: &OsStr) {
    let value = value.to_string_lossy();
    // This one names a file, which a replay must find again.
    let is_path = name == "GOOGLE_APPLICATION_CREDENTIALS" && value.starts_with('/');
    if holds_secret(name, &value) && !is_path {
        masker.add_named(name, &Secret::new(&*value));
    }
    for (part, secret) in &secrets_in_url(&value) {
        masker.add_named(part, secret);
    }
}

fn proxy_key(placeholder: &str, source: Arc<dyn KeySource>, urls: &[String]) -> Key {
    Key {
        placeholder: placeholder.to_owned(),
        source: Bound::new(source, origins(urls)).within(urls),
        header: None,
    }
}

/// A key that stays the same throughout the run.
fn fixed_key(key: &ProviderKey, access: &Access) -> Key {
    // The gateway's key may be in a variable that usually holds a provider's.
    let urls = match &access.gateway {
        Some(gateway) if gateway.has_secret(&key.real) => {
            vec![gateway.url.to_string()]
        }
        _ => key.urls.clone(),
    };
    Key {
        header: key.header.as_ref().and_then(|name| name.parse().ok()),
        ..proxy_key(&key.placeholder, Arc::new(key.real.clone()), &urls)
    }
}

/// The origins that the user's own settings name for models, logins and the gateway.
fn provider_origins(access: &Access, setup: &AgentSetup) -> Vec<Origin> {
    let mut providers = Vec::new();
    providers.extend(setup.keys.iter().flat_map(|key| origins(&key.urls)));
    providers.extend(setup.key_commands.iter().flat_map(|command| origins(&command.urls)));
    providers.extend(setup.logins.iter().flat_map(|login| origins(&login.urls)));
    providers.extend(setup.clouds.iter().flat_map(|account| origins(&account.urls)));
    providers.extend(origins(&setup.base_urls));
    providers.extend(setup.logins.iter().flat_map(|login| origins(&login.token_urls)));
    if let Some(gateway) = &access.gateway {
        providers.push(gateway.url.origin.clone());
    }
    providers
}

/// The origins that are known to serve models. An MCP server's is none, unless a key goes there or
/// it is a well-known provider's.
fn model_origins(access: &Access, setup: &AgentSetup, keys: &[Key]) -> Vec<Origin> {
    let keyless_servers: Vec<_> = setup
        .servers
        .iter()
        .filter_map(|server| Origin::of_url(server.url.as_ref()?))
        .filter(|origin| keys.iter().all(|key| !key.source.origins().contains(origin)))
        .collect();
    let mut model_origins = provider_origins(access, setup);
    model_origins.extend(origins(&setup.project_urls));
    model_origins.retain(|origin| !keyless_servers.contains(origin));
    model_origins.extend(runpen_agents::provider_urls().filter_map(Origin::of_url));
    model_origins
}

/// The hosts that the box may reach whatever their address. A provider is one, since it is the
/// user's choice, wherever its name leads.
pub fn named_hosts(agent: &dyn Agent, access: &Access, setup: &AgentSetup) -> Vec<HostRule> {
    let mut named = provider_origins(access, setup);
    if access.net == Net::Model {
        named.extend(origins(agent.profile().needed_urls));
    }
    named.iter().map(HostRule::from).chain(access.allowed_hosts.iter().cloned()).collect()
}

fn origins(urls: &[impl AsRef<str>]) -> Vec<Origin> {
    urls.iter().filter_map(|url| Origin::of_url(url.as_ref())).collect()
}

/// Refuses a root that has a login's file in it, where the box could read the real tokens.
fn check_logins_stay_out(launch: &Launch, setup: &AgentSetup) -> Result<(), Error> {
    for file in setup.logins.iter().filter_map(|login| login.file.canonicalize().ok()) {
        if let Some(root) =
            launch.folders.roots.iter().find(|root| file.starts_with(root.path.path()))
        {
            return Err(Error::usage(format!(
                "`{}` holds the agent's login, so it cannot be in the box",
                root.path.lossy()
            ))
            .hint("work in a folder below it, or in a copy"));
        }
    }
    Ok(())
}
