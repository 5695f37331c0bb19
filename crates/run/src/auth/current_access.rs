//! The keys, logins and network that a recorded run's agent would get if it were started today.
//!
//! Placeholders are the same in every run, so today's keys fit the recorded agent's requests.

use std::collections::BTreeSet;

use runpen_agents::{AgentKind, AgentSetup};
use runpen_host::{Error, Machine, Reporter};
use runpen_proxy::HostNetwork;
use runpen_store::{Root, RootKind};
use runpen_timeline::Timeline;

use crate::auth::credentials::{Credentials, KeyHolder};
use crate::auth::provider_keys::todays_agent;
use crate::auth::recorded_arguments::prefer_todays_urls;
use crate::auth::secret_plan::SecretPlan;
use crate::launch::definition::Launch;
use crate::launch::instructions::UserFiles;
use crate::launch::options::{Access, LiveOptions};
use crate::launch::placement;
use crate::launch::placement::PermissionPrompts;
use crate::launch::resolve::{Resolved, resolve};
use crate::traffic::network::Network;

/// What a fork, or a replay that may go on live, needs in order to call a real model.
pub struct CurrentAccess<'a> {
    access: &'a Access,
    /// The agent's settings as they are today, which name its keys and providers.
    pub setup: AgentSetup,
    /// Today's launch. Only its variables and its network are used, since the agent is started as it
    /// was recorded.
    pub launch: Launch,
    /// Empty until [`Self::connect`].
    pub secrets: SecretPlan,
    options: LiveOptions,
    host_network: HostNetwork,
    /// The origins that get a key only because the user's recorded arguments name them.
    named_by_arguments: BTreeSet<String>,
}

impl<'a> CurrentAccess<'a> {
    pub fn resolve(
        machine: &Machine,
        recorded: &Timeline,
        access: &'a Access,
    ) -> Result<Self, Error> {
        let agent = todays_agent(machine, recorded)?;
        let project = recorded.project();
        let (program, args) = if recorded.launch.imported.is_some() {
            // A stranger's arguments could send a key anywhere.
            let program =
                machine.find_trusted(agent.name(), &[project]).filter(|_| agent.is_known());
            (program.unwrap_or_default(), Vec::new())
        } else {
            let args = recorded.launch.args.iter().map(|arg| arg.0.clone());
            (recorded.launch.program.path().into(), args.collect())
        };
        // Nothing is started from these options, so they need no back end.
        let options = LiveOptions {
            access: access.clone(),
            added: writable_besides_project(recorded),
            ..LiveOptions::plain(agent, program, args, project, None)
        };
        let placement = placement::in_box(PermissionPrompts::Skipped);
        let Resolved { launch, mut setup, host_network, .. } =
            resolve(machine, &options, &placement, UserFiles::ReadOnly)?;
        let mut named_by_arguments = BTreeSet::new();
        if agent.kind() != AgentKind::Program
            && options.args.iter().any(|arg| arg.to_string_lossy().contains("://"))
        {
            let without_args = LiveOptions { args: Vec::new(), ..options.clone() };
            let today = resolve(machine, &without_args, &placement, UserFiles::ReadOnly)?.setup;
            named_by_arguments = prefer_todays_urls(&mut setup, &today, &options.args);
        }
        Ok(Self {
            access,
            setup,
            launch,
            secrets: SecretPlan::default(),
            options,
            host_network,
            named_by_arguments,
        })
    }

    /// Gathers the keys, which also takes them out of [`Self::launch`], and opens the way to the network.
    pub fn connect(
        &mut self,
        machine: &Machine,
        reporter: &dyn Reporter,
    ) -> Result<(Credentials, Network), Error> {
        let Self { access, setup, launch, secrets, options, host_network, named_by_arguments } =
            self;
        for origin in &*named_by_arguments {
            reporter
                .note(&format!("the run's own arguments name {origin}, so your key may go there"));
        }
        *secrets = SecretPlan::apply(machine, options, launch, host_network, &setup.keys);
        let mut credentials =
            Credentials::gather(machine, access, setup, launch, KeyHolder::Proxy, None, reporter)?;
        credentials.add_tied(secrets, launch);
        for warning in &secrets.warnings {
            reporter.warn(warning);
        }
        let network =
            credentials.network(host_network.clone(), launch.agent, access, setup, access.reach());
        Ok((credentials, network))
    }
}

/// The further folders that the recorded box could write. A settings file in one may name a URL of
/// the box's choice, and so must count as the project's.
fn writable_besides_project(recorded: &Timeline) -> Vec<Root> {
    if recorded.launch.imported.is_some() {
        return Vec::new();
    }
    recorded.launch.roots.iter().filter(|root| root.kind == RootKind::Added).cloned().collect()
}
