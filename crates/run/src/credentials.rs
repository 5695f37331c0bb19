//! A live run's secrets: which stay on the host, where each may be sent, and what is masked.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use runpen_agents::Setup;
use runpen_files::OsText;
use runpen_proxy::{HostNetwork, HostRule, Key, KeySource, Origin, Upstream};
use runpen_secrets::{Masker, Secret, holds_secret, secrets_in_url};
use runpen_snapshot::Filter;
use runpen_store::Launch;

use crate::key_command::CommandKey;
use crate::login::Login;
use crate::{Error, Machine, Notify, lock};

pub struct Credentials {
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
    /// Also takes the keys out of the launch's variables, whatever those are called.
    pub fn gather(
        machine: &Machine,
        setup: &Setup,
        launch: &mut Launch,
        notify: Notify<'_>,
    ) -> Result<Self, Error> {
        check_logins_stay_out(launch, setup)?;
        let (keys, masker) = (Arc::<Masker>::default(), Arc::<Masker>::default());
        for key in &setup.keys {
            keys.add(&key.real, &key.placeholder);
            masker.add(&key.real, &key.placeholder);
        }
        let commands: Vec<_> =
            setup.key_commands.iter().map(|spec| CommandKey::new(spec, machine, &masker)).collect();
        for command in &commands {
            match command.current() {
                Some(key) => keys.add(&key, &command.spec().placeholder),
                None => notify(
                    "the command that your agent's settings name for its API key printed none",
                ),
            }
        }
        for (name, value) in &mut launch.env {
            *value = OsText::from_bytes(keys.mask(value.bytes()));
            let value = value.lossy();
            if holds_secret(name, &value) {
                masker.add_named(name, &Secret::new(&*value));
            }
            secrets_in_url(&value).iter().for_each(|(name, secret)| masker.add_named(name, secret));
        }
        setup.secrets.iter().for_each(|(name, secret)| masker.add_named(name, secret));
        let logins: Vec<_> =
            setup.logins.iter().map(|spec| Login::new(spec.clone(), masker.clone())).collect();
        launch.has_credentials = !setup.keys.is_empty()
            || !commands.is_empty()
            || logins.iter().any(|login| login.current().is_some());
        Ok(Self { keys, masker, logins, commands, exposed: Arc::default() })
    }

    /// Keeps the keys out of checkpoints. Other secrets stay, since a file may be their only copy.
    pub fn checkpoint_filter(&self) -> Filter {
        let (keys, exposed) = (self.keys.clone(), self.exposed.clone());
        Box::new(move |path, bytes| {
            let Cow::Owned(masked) = keys.mask_file(bytes) else { return None };
            lock(&exposed).insert(path.to_owned());
            Some(masked)
        })
    }

    pub fn warn_of_exposed_keys(&self, notify: Notify<'_>) {
        for path in lock(&self.exposed).iter() {
            notify(&format!(
                "`{}` holds your real API key, so the agent can read it",
                path.display()
            ));
        }
    }

    pub fn upstream(&self, network: HostNetwork, setup: &Setup, allowed: &[HostRule]) -> Upstream {
        let key = |placeholder: &str, source: Arc<dyn KeySource>, urls: &[String]| Key {
            placeholder: placeholder.to_owned(),
            source,
            origins: origins(urls),
            header: None,
        };
        let fixed = setup.keys.iter().map(|it| Key {
            header: it.header.as_ref().and_then(|name| name.parse().ok()),
            ..key(&it.placeholder, Arc::new(it.real.clone()), &it.urls)
        });
        let printed =
            self.commands.iter().map(|it| key(&it.spec().placeholder, it.clone(), &it.spec().urls));
        let logins = self
            .logins
            .iter()
            .map(|it| key(&it.spec().placeholders[0], it.clone(), &it.spec().urls));
        let keys: Vec<_> = fixed.chain(printed).chain(logins).collect();

        // A provider is the user's choice, wherever its name leads.
        let mut providers = origins(&setup.base_urls);
        providers.extend(keys.iter().flat_map(|key| key.origins.clone()));
        providers.extend(self.logins.iter().flat_map(|login| origins(login.spec().token_urls)));
        Upstream::new(
            network,
            providers.iter().map(HostRule::from).chain(allowed.iter().cloned()).collect(),
            keys,
        )
    }
}

fn origins(urls: &[impl AsRef<str>]) -> Vec<Origin> {
    urls.iter().filter_map(|url| Origin::of_url(url.as_ref())).collect()
}

fn check_logins_stay_out(launch: &Launch, setup: &Setup) -> Result<(), Error> {
    for file in setup.logins.iter().filter_map(|login| login.file.canonicalize().ok()) {
        if let Some(root) = launch.roots.iter().find(|root| file.starts_with(root.path.path())) {
            return Err(Error::new(format!(
                "`{}` holds the agent's login, so it cannot be in the box",
                root.path.lossy()
            ))
            .hint("work in a folder below it, or in a copy"));
        }
    }
    Ok(())
}
