//! The variables and the network that a recorded agent gets today, in a fork or a loose replay.

use std::ffi::OsString;

use runpen_host::{Error, Machine, Reporter, Silent};
use runpen_matching::IgnorePattern;
use runpen_proxy::HostRule;
use runpen_run::{Access, Net, Port, SecretRule};
use runpen_sandbox::ResourceLimits;
use runpen_timeline::Timeline;

use crate::limits::Bounds;
use crate::settings::Settings;
use crate::{settings, variables};

/// The flags of `fork` and `compare` that change what the agent may reach.
pub struct AccessFlags<'a> {
    pub net: Option<Net>,
    pub allow_host: &'a [HostRule],
    pub env: &'a [OsString],
    pub secrets: &'a [SecretRule],
    pub ports: &'a [Port],
}

/// The access of `replay --loose`.
pub fn loose_access(
    machine: &Machine,
    recorded: &Timeline,
    reporter: &dyn Reporter,
) -> Result<Access, Error> {
    let settings = settings::load_user_file(machine, Some(recorded.project()), &Silent)?;
    Ok(usual_access(machine, recorded, &settings, reporter))
}

/// The access of a fork of `parent`, and the settings that it came from.
pub fn fork_access(
    machine: &Machine,
    parent: &Timeline,
    flags: &AccessFlags<'_>,
    reporter: &dyn Reporter,
) -> Result<(Access, Settings), Error> {
    if flags.net == Some(Net::Host) {
        return Err(Error::usage("a fork cannot have the host's network")
            .hint("name what it needs: `--allow-host HOST:PORT`"));
    }
    let settings = todays_settings(machine, parent)?;
    let mut access = usual_access(machine, parent, &settings, reporter);
    access.net = flags.net.unwrap_or(access.net);
    access.allowed_hosts.extend_from_slice(flags.allow_host);
    access.ports = flags.ports.to_vec();
    for argument in flags.env {
        let (name, value) = variables::from_flag(machine, argument)?;
        access.named_variables.push(name.clone());
        access.variables.push((name, value));
    }
    variables::check_secrets_are_set(machine, flags.secrets, &access.variables)?;
    access.secrets.extend_from_slice(flags.secrets);
    Ok((access, settings))
}

/// The limits of the box in which `recorded` is replayed. The project's settings, which a box can
/// write, play no part in a replay.
pub fn replay_resources(
    machine: &Machine,
    recorded: &Timeline,
    flags: Bounds,
) -> Result<ResourceLimits, Error> {
    let settings = settings::load_user_file(machine, Some(recorded.project()), &Silent)?;
    Ok(flags.for_restart(recorded, settings.bounds))
}

/// The user's `replay.ignore` for the project of `recorded`.
pub fn replay_ignored(machine: &Machine, recorded: &Timeline) -> Result<Vec<IgnorePattern>, Error> {
    Ok(settings::load_user_file(machine, Some(recorded.project()), &Silent)?.replay_ignore)
}

fn todays_settings(machine: &Machine, recorded: &Timeline) -> Result<Settings, Error> {
    let project = recorded.project();
    if project.exists() {
        settings::load(machine, project, &Silent)
    } else {
        settings::load_user_file(machine, None, &Silent)
    }
}

/// The access that today's settings give the agent of `recorded`, before any flag.
fn usual_access(
    machine: &Machine,
    recorded: &Timeline,
    settings: &Settings,
    reporter: &dyn Reporter,
) -> Access {
    let mut variables = variables::from_global_dot_env(machine, reporter);
    let saved = settings.run.env.iter();
    variables.extend(saved.filter_map(|entry| variables::from_flag(machine, entry.as_ref()).ok()));
    let gateway = settings.gateway.clone();
    if recorded.launch.imported.is_some() {
        // A stranger's commands could send on all that they are given.
        variables.retain(|(name, _)| runpen_agents::is_provider_variable(name));
        return Access { variables, gateway, net: Net::Model, ..Access::default() };
    }
    let net = match settings.net {
        _ if recorded.launch.reaches_only_model => Net::Model,
        Some(Net::Model) => Net::Model,
        Some(Net::Public | Net::Host) | None => Net::Public,
    };
    Access {
        variables,
        named_variables: Vec::new(),
        secrets: settings.secrets.clone(),
        carried_tools: settings.carried_tools(),
        gateway,
        net,
        allowed_hosts: settings.allowed_hosts.clone(),
        ports: Vec::new(),
        saved_ports: Vec::new(),
    }
}
