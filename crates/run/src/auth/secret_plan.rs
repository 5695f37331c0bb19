//! The secrets besides a provider's that stay outside a box: those from `--secret` and `--gh`, and the
//! tokens in the tools' settings. Says where each may go, and what the box needs for that.

use std::collections::BTreeSet;

use runpen_agents::ProviderKey;
use runpen_host::Machine;
use runpen_proxy::{HostNetwork, HostRule, LocalAuthorities, Origin, Scope, TiedSecret};
use runpen_secrets::{Secret, tied_placeholder};
use runpen_tool_settings::{Carried, LeftOut, Reason, Token, is_same_name};

use crate::home::tool_settings::{self, HomeCopies};
use crate::host_setup::direnv::before_direnv;
use crate::launch::definition::Launch;
use crate::launch::loopback::forwarded_port;
use crate::launch::options::{LiveOptions, Net};
use crate::network::commands_trust::{self, CommandsTrust, set_for_commands};
use crate::network::host_listener::HostListener;
use crate::network::secret_rule::SecretRule;
use crate::network::variables::{NO_HOST, NO_PROXY_VARIABLES, PROXY_VARIABLES, Variables};

/// Where `gh`, git and GitHub's MCP server take the user's token.
const GITHUB_HOSTS: [&str; 6] = [
    "github.com",
    "api.github.com",
    "uploads.github.com",
    "gist.github.com",
    "raw.githubusercontent.com",
    "api.githubcopilot.com",
];

#[derive(Default)]
pub struct SecretPlan {
    /// The secrets that the box has as variables.
    pub variables: Vec<Token>,
    pub tool_settings: Carried,
    pub home_copies: HomeCopies,
    /// The hosts that the box may reach whatever their address.
    pub reachable: Vec<HostRule>,
    /// `None` if commands trust what they always do.
    pub trust: Option<CommandsTrust>,
    /// What the user should hear at each start.
    pub warnings: Vec<String>,
    rules: Vec<SecretRule>,
}

/// What `--dry-run` and `doctor` say of a [`SecretPlan`], in lines.
#[derive(Default, serde::Serialize)]
pub struct SecretReport {
    /// The files and the variables that come along.
    pub carried: Vec<String>,
    /// Each secret's name, and where it may go.
    pub placeholders: Vec<String>,
    pub left_out: Vec<String>,
}

impl SecretPlan {
    /// Makes the plan, and changes `launch` and `network` to fit it. `keys` are the providers'. The
    /// tools' variables wait for [`Self::give_tool_variables`].
    pub fn apply(
        machine: &Machine,
        options: &LiveOptions,
        launch: &mut Launch,
        network: &mut HostNetwork,
        keys: &[ProviderKey],
    ) -> Self {
        let access = &options.access;
        let mut env = machine.env.clone();
        env.extend(access.variables.iter().cloned());
        let machine = &before_direnv(machine);
        let mut of_tools = machine.env.clone();
        of_tools.extend(access.variables.iter().cloned());
        let (tool_settings, home_copies) =
            tool_settings::add_to(launch, machine, options, &of_tools);
        let mut plan =
            Self { tool_settings, home_copies, rules: access.secrets.clone(), ..Self::default() };
        if options.has_github_token {
            let origins = GITHUB_HOSTS.map(|host| Origin::new(true, host, 443)).into();
            plan.add_variable(&SecretRule { name: "GH_TOKEN".into(), origins }, &env, keys);
        }
        for rule in &access.secrets {
            let is_found = if rule.names_variable() {
                plan.add_variable(rule, &env, keys)
            } else {
                plan.tool_settings.tokens.iter().any(|token| is_same_name(&token.name, &rule.name))
            };
            if is_found {
                plan.reachable.extend(rule.origins.iter().map(HostRule::from));
            } else {
                plan.warnings.push(format!(
                    "you have no secret `{}`, so the box has no placeholder for it",
                    rule.name
                ));
            }
        }
        for file in &plan.tool_settings.files {
            let real = runpen_files::real_path(&file.source);
            let has_token = plan
                .tool_settings
                .tokens
                .iter()
                .any(|token| file.text.contains(&token.placeholder));
            if has_token
                && launch.folders.roots.iter().any(|root| real.starts_with(root.path.path()))
            {
                plan.warnings.push(format!(
                    "the box can read the token in `{}`, since it has that folder; add a narrower one",
                    real.display()
                ));
            }
        }
        if access.net != Net::Model {
            plan.reachable.extend(plan.tool_settings.registries.iter().map(HostRule::from));
        }
        if access.net != Net::Host {
            plan.forward_loopback_ports(launch);
        }

        let mut origins: Vec<_> = plan.origins_of_secrets().cloned().collect();
        if origins.iter().any(|origin| origin.tls) || plan.tool_settings.needs_certificates {
            let writable = launch.folders.writable_paths();
            plan.trust = Some(CommandsTrust::gather(
                machine,
                network,
                &plan.tool_settings.certificates,
                &writable,
            ));
        }
        origins.extend(plan.tool_settings.registries.iter().cloned());
        let certificates = plan
            .trust
            .as_ref()
            .map_or(&plan.tool_settings.certificates, |trust| &trust.of_tools)
            .clone();
        network.local_authorities = LocalAuthorities { certificates, origins };
        plan.give_placeholders(launch);
        plan
    }

    /// `options`, without the host's caches if those may have a token that runpen has cut out of a URL's path.
    pub fn guarding_caches(&self, options: &LiveOptions) -> LiveOptions {
        let mut options = options.clone();
        options.host.lends_caches &= !self.tool_settings.has_token_in_url();
        options
    }

    /// Returns whether the user has set the variable.
    fn add_variable(&mut self, rule: &SecretRule, env: &Variables, keys: &[ProviderKey]) -> bool {
        let value = env.get(&rule.name).and_then(|value| value.to_str()).unwrap_or_default().trim();
        if value.is_empty() {
            return false;
        }
        if let Some(earlier) = self.variables.iter_mut().find(|secret| secret.name == rule.name) {
            earlier.origins.extend(rule.origins.iter().cloned());
            return true;
        }
        let value = Secret::new(value);
        // The agent may use the same secret as its key, and must keep its placeholder for that.
        let of_key = keys.iter().find(|key| key.real == value).map(|key| key.placeholder.clone());
        let placeholder = of_key.unwrap_or_else(|| tied_placeholder(&rule.name, &value));
        self.variables.push(Token {
            name: rule.name.clone(),
            placeholder,
            value,
            origins: rule.origins.clone(),
        });
        true
    }

    fn forward_loopback_ports(&mut self, launch: &mut Launch) {
        for rule in self.reachable.iter().filter(|rule| rule.is_loopback()) {
            match forwarded_port(rule.clone(), false) {
                Some(port) if launch.network.loopback.contains(&port) => {}
                Some(port) => launch.network.loopback.push(port),
                None => self.tool_settings.left_out.push(LeftOut {
                    what: rule.to_string(),
                    reason: Reason::Problem(
                        "a box has no port of your loopback below 1024; serve it on a higher one"
                            .into(),
                    ),
                }),
            }
        }
    }

    fn origins_of_secrets(&self) -> impl Iterator<Item = &Origin> {
        let tokens = self.variables.iter().chain(&self.tool_settings.tokens);
        let lent = self.tool_settings.tokens.iter().flat_map(|token| self.lent_origins(token));
        tokens.flat_map(|token| &token.origins).chain(lent)
    }

    /// Where a tool's token may go with any request, since `--secret` names it or its variable.
    fn lent_origins<'a>(&'a self, token: &'a Token) -> impl Iterator<Item = &'a Origin> {
        let by_name = self.rules.iter().filter(|rule| is_same_name(&rule.name, &token.name));
        let by_value = self.variables.iter().filter(|secret| secret.value == token.value);
        by_name.flat_map(|rule| &rule.origins).chain(by_value.flat_map(|secret| &secret.origins))
    }

    /// Sets the variables with placeholders, and has the commands trust the run's CA. A recorded launch
    /// needs this too, since the user may have more secrets today.
    pub fn give_placeholders(&self, launch: &mut Launch) {
        for secret in &self.variables {
            launch.env.agent.insert(secret.name.clone(), secret.placeholder.as_str().into());
            if let Some(except) =
                launch.env.dot_env_except.as_mut().filter(|except| !except.contains(&secret.name))
            {
                except.push(secret.name.clone());
            }
        }
        if self.trust.is_some() {
            commands_trust::set_variables(launch);
        }
    }

    /// These are known to hold no secret, and must not be masked for their names alone.
    pub fn give_tool_variables(&self, launch: &mut Launch) {
        let variables = self.tool_settings.variables.iter();
        launch.env.agent.extend(variables.map(|(name, value)| (name.clone(), value.into())));
    }

    /// On the host's network commands use no proxy, unless they have placeholders for it to swap.
    pub fn lead_commands_to(&self, listener: &HostListener, launch: &mut Launch) {
        if self.origins_of_secrets().next().is_none() {
            return;
        }
        for name in PROXY_VARIABLES {
            set_for_commands(launch, name, listener.commands_url().as_str().into());
        }
        // The proxy itself follows the user's `NO_PROXY`.
        for name in NO_PROXY_VARIABLES {
            set_for_commands(launch, name, NO_HOST.into());
        }
    }

    pub fn tied_secrets(&self) -> Vec<TiedSecret> {
        let tie = |token: &Token, origins: &[Origin], scope| {
            TiedSecret::new(&token.name, &token.placeholder, &token.value, origins, scope)
        };
        let mut tied: Vec<_> = self
            .variables
            .iter()
            .map(|secret| tie(secret, &secret.origins, Scope::AnyRequest))
            .collect();
        for token in &self.tool_settings.tokens {
            tied.push(tie(
                token,
                &Vec::from_iter(self.lent_origins(token).cloned()),
                Scope::AnyRequest,
            ));
            tied.push(tie(token, &token.origins, Scope::Reading));
        }
        tied
    }

    pub fn report(&self) -> SecretReport {
        let Carried { files, variables, tokens, left_out, .. } = &self.tool_settings;
        let listed = |origins: &mut dyn Iterator<Item = &Origin>| {
            Vec::from_iter(BTreeSet::from_iter(origins.map(Origin::to_string))).join(", ")
        };
        let mut placeholders = Vec::new();
        for secret in &self.variables {
            placeholders.push(format!(
                "${}, for {}",
                secret.name,
                listed(&mut secret.origins.iter())
            ));
        }
        for token in tokens {
            if self.lent_origins(token).next().is_some() {
                placeholders.push(format!(
                    "{}, for {}",
                    token.name,
                    listed(&mut self.lent_origins(token))
                ));
            }
            let mut only_read = token
                .origins
                .iter()
                .filter(|origin| self.lent_origins(token).all(|lent| lent != *origin))
                .peekable();
            if only_read.peek().is_some() {
                placeholders.push(format!(
                    "{}, for downloads from {}",
                    token.name,
                    listed(&mut only_read)
                ));
            }
        }
        let files = files.iter().map(|file| file.source.display().to_string());
        SecretReport {
            carried: files.chain(variables.keys().map(|name| format!("${name}"))).collect(),
            placeholders,
            left_out: left_out
                .iter()
                .map(LeftOut::to_string)
                .chain(self.warnings.iter().cloned())
                .collect(),
        }
    }
}
