//! A live run's secrets: which stay on the host, where each may be sent, and what is masked.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use runpen_agents::{Agent, AgentSetup};
use runpen_host::{Error, Machine, Reporter};
use runpen_proxy::{HostNetwork, HostRule, Key, KeySource, Origin, Policy, Reach, Upstream};
use runpen_secrets::{Masker, Secret, holds_secret, secrets_in_url};
use runpen_snapshot::Scanner;

use crate::auth::key_command::CommandKey;
use crate::auth::login::Login;
use crate::launch::options::{Access, Net};
use crate::launch::state::Launch;
use crate::traffic::network::Network;

/// Who has the real provider keys.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum KeyHolder {
    /// The proxy, which swaps the boxed agent's placeholders for them.
    #[default]
    Proxy,
    /// The agent itself, which has no box, and so also runs its key commands and renews its login.
    Agent,
}

/// A replay has the default: no key at all.
#[derive(Default)]
pub struct Credentials {
    holder: KeyHolder,
    /// Masks what must stay out of the box: the provider keys.
    pub keys: Arc<Masker>,
    /// Masks what must stay out of the store: those, and every other known secret.
    pub masker: Arc<Masker>,
    pub logins: Vec<Arc<Login>>,
    commands: Vec<Arc<CommandKey>>,
    /// Files in the roots that hold a key.
    exposed: Arc<Mutex<BTreeSet<PathBuf>>>,
}

impl Credentials {
    /// Also takes the keys out of the launch, whatever its variables are called.
    pub fn gather(
        machine: &Machine,
        access: &Access,
        setup: &AgentSetup,
        launch: &mut Launch,
        holder: KeyHolder,
        reporter: &dyn Reporter,
    ) -> Result<Self, Error> {
        let is_boxed = holder == KeyHolder::Proxy;
        if is_boxed {
            check_logins_stay_out(launch, setup)?;
        }
        let (keys, masker) = (Arc::<Masker>::default(), Arc::<Masker>::default());
        for key in &setup.keys {
            keys.add(&key.real, &key.placeholder);
            masker.add(&key.real, &key.placeholder);
        }
        for (name, secret) in access.gateway.iter().flat_map(|gateway| gateway.secrets()) {
            [&keys, &masker].into_iter().for_each(|it| it.add_named(name, &secret));
        }
        // With no box, the agent runs them itself.
        let commands = setup.key_commands.iter().filter(|_| is_boxed);
        let commands: Vec<_> =
            commands.map(|spec| CommandKey::new(spec, machine, &masker)).collect();
        for command in &commands {
            match command.current() {
                Some(key) => keys.add(&key, &command.spec().placeholder),
                None => reporter.note(
                    "the command that your agent's settings name for its API key printed none",
                ),
            }
        }
        launch.mask(&keys);
        let in_box = launch.env.agent.iter().map(|(name, value)| (name, &value.0));
        for (name, value) in in_box.chain(machine.env.iter().filter(|_| !is_boxed)) {
            let value = value.to_string_lossy();
            if holds_secret(name, &value) {
                masker.add_named(name, &Secret::new(&*value));
            }
            secrets_in_url(&value).iter().for_each(|(name, secret)| masker.add_named(name, secret));
        }
        setup.secrets.iter().for_each(|(name, secret)| masker.add_named(name, secret));
        let logins: Vec<_> =
            setup.logins.iter().map(|spec| Login::new(spec.clone(), masker.clone())).collect();
        launch.network.has_credentials = !setup.keys.is_empty()
            || !commands.is_empty()
            || logins.iter().any(|login| login.current().is_some());
        Ok(Self { holder, keys, masker, logins, commands, exposed: Arc::default() })
    }

    /// Keeps the keys out of checkpoints. Other secrets stay, since a file may be their only copy.
    pub fn keep_keys_out(&self, scanner: Scanner) -> Scanner {
        if self.keys.secrets().is_empty() {
            return scanner;
        }
        let keys = self.keys.clone();
        let exposed = self.exposed.clone();
        scanner.filtering(Box::new(move |path, bytes| {
            let Cow::Owned(masked) = keys.mask_file(bytes) else { return None };
            exposed.lock().insert(path.to_owned());
            Some(masked)
        }))
    }

    pub fn warn_of_exposed_keys(&self, reporter: &dyn Reporter) {
        for path in self.exposed.lock().iter() {
            reporter.note(&format!(
                "`{}` holds your real API key, so the agent can read it",
                path.display()
            ));
        }
    }

    /// The way to the providers and the internet. `unnamed` is what may be reached without being named.
    pub fn network(
        &self,
        network: HostNetwork,
        agent: &dyn Agent,
        access: &Access,
        setup: &AgentSetup,
        unnamed: Reach,
    ) -> Network {
        let key = |placeholder: &str, source: Arc<dyn KeySource>, urls: &[String]| Key {
            placeholder: placeholder.to_owned(),
            source,
            origins: origins(urls),
            header: None,
        };
        let fixed = setup.keys.iter().map(|it| {
            // The gateway's key may be in a variable that usually holds a provider's.
            let gateway = access
                .gateway
                .iter()
                .find(|gateway| gateway.secrets().any(|(_, key)| key == it.real));
            let urls = gateway.map_or(it.urls.clone(), |gateway| vec![gateway.url.to_string()]);
            let header = it.header.as_ref().and_then(|name| name.parse().ok());
            Key { header, ..key(&it.placeholder, Arc::new(it.real.clone()), &urls) }
        });
        let printed =
            self.commands.iter().map(|it| key(&it.spec().placeholder, it.clone(), &it.spec().urls));
        let logins = self
            .logins
            .iter()
            .map(|it| key(&it.spec().placeholders[0], it.clone(), &it.spec().urls));
        let mut keys: Vec<_> = fixed.chain(printed).chain(logins).collect();

        let mut providers = providers(access, setup);
        let policy = Policy::new(named_hosts(agent, access, setup), unnamed);
        providers.extend(origins(&setup.project_urls));
        let of_servers =
            setup.servers.iter().filter_map(|server| Origin::of_url(server.url.as_ref()?));
        let of_servers: Vec<_> =
            of_servers.filter(|it| keys.iter().all(|key| !key.origins.contains(it))).collect();
        providers.retain(|origin| !of_servers.contains(origin));
        providers.extend(runpen_agents::provider_urls().filter_map(Origin::of_url));

        // An agent with no box has its own keys, and renews its own login.
        let mut logins = self.logins.clone();
        if self.holder == KeyHolder::Agent {
            keys.clear();
            logins.clear();
        }
        Network::new(
            Upstream::new(network, policy, keys, access.gateway.clone()),
            logins,
            providers,
        )
    }
}

fn providers(access: &Access, setup: &AgentSetup) -> Vec<Origin> {
    let of_keys =
        setup.keys.iter().map(|it| &it.urls).chain(setup.key_commands.iter().map(|it| &it.urls));
    let urls = of_keys.chain(setup.logins.iter().map(|it| &it.urls)).chain([&setup.base_urls]);
    let of_logins = setup.logins.iter().flat_map(|it| origins(it.token_urls));
    urls.flat_map(|it| origins(it))
        .chain(of_logins)
        .chain(access.gateway.iter().map(|it| it.url.origin.clone()))
        .collect()
}

/// A provider is the user's choice, wherever its name leads.
pub fn named_hosts(agent: &dyn Agent, access: &Access, setup: &AgentSetup) -> Vec<HostRule> {
    let needed =
        if access.net == Net::Model { origins(agent.profile().needed_urls) } else { Vec::new() };
    providers(access, setup)
        .iter()
        .chain(&needed)
        .map(HostRule::from)
        .chain(access.allowed_hosts.iter().cloned())
        .collect()
}

fn origins(urls: &[impl AsRef<str>]) -> Vec<Origin> {
    urls.iter().filter_map(|url| Origin::of_url(url.as_ref())).collect()
}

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
