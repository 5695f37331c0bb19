//! The provider keys and logins that the user has today, for masking them where no run is under way.

use std::ffi::OsString;
use std::path::Path;

use runpen_agents::{Agent, AgentKind, AgentSetup, EXEC, KNOWN, Profiles, SetupContext};
use runpen_host::{Error, Machine, Reporter};
use runpen_secrets::{Masker, Secret, tied_placeholder};
use runpen_timeline::Timeline;

use crate::auth::key_command::CommandKey;
use crate::auth::key_maskers::KeyMaskers;
use crate::launch::placement;
use crate::launch::placement::PermissionPrompts;
use crate::launch::profiles::find_profile;
use crate::network::variables::Variables;

/// Where an agent would be started.
struct Place<'a> {
    project: &'a Path,
    cwd: &'a Path,
    writable: &'a [&'a Path],
}

/// A masker for the keys that the agent of `run` would have today. Where a file held one of them, a
/// checkpoint has its placeholder.
pub fn current_provider_keys(machine: &Machine, run: &Timeline) -> Masker {
    let masker = Masker::default();
    add_keys(&masker, &todays_set_up(machine, run));
    // The secrets from `--secret` and `--gh` are masked as keys are.
    for (name, value) in todays_variables(machine) {
        let value = Secret::new(value.to_string_lossy().trim());
        let placeholder = tied_placeholder(&name, &value);
        if run
            .launch
            .env
            .get(&name)
            .is_some_and(|recorded| recorded.bytes() == placeholder.as_bytes())
        {
            masker.add(&value, &placeholder);
        }
    }
    masker
}

/// The user's variables, with those of their global `.env`.
fn todays_variables(machine: &Machine) -> Variables {
    let dot_env = machine.global_dot_env().and_then(|path| std::fs::read(path).ok());
    let mut env = machine.env.clone();
    for (name, value) in runpen_files::parse_dotenv(&dot_env.unwrap_or_default()).variables {
        env.insert(name, value.into());
    }
    env
}

/// Adds to `keys` what the key helpers of the agent of `run` print today. They may prompt.
pub fn add_helpers_keys(
    keys: Masker,
    machine: &Machine,
    run: &Timeline,
    reporter: &dyn Reporter,
) -> Masker {
    for command in &todays_set_up(machine, run).key_commands {
        let maskers = KeyMaskers::default();
        CommandKey::new(command, machine, &maskers).fetch_first_key(reporter);
        for key in maskers.keys.secrets() {
            keys.add(&key, &command.placeholder);
        }
    }
    keys
}

/// The agent that says where the keys for `run` are today, and where they may go. The user's own
/// profile of the same name comes before the one in the record.
pub(crate) fn todays_agent(machine: &Machine, run: &Timeline) -> Result<&'static dyn Agent, Error> {
    if run.agent.kind() != AgentKind::Profiled {
        return Ok(run.agent);
    }
    Ok(find_profile(machine, run.agent.name())?.unwrap_or(run.agent))
}

fn todays_set_up(machine: &Machine, run: &Timeline) -> AgentSetup {
    let launch = &run.launch;
    let project = run.project();
    // An imported run's folder and arguments are a stranger's.
    let (cwd, args) = match launch.imported {
        Some(_) => (project, Vec::new()),
        None => (launch.cwd.path(), launch.args.iter().map(|arg| arg.0.clone()).collect()),
    };
    let writable: Vec<_> = launch.covered_roots().map(|root| root.path.path()).collect();
    let agent = todays_agent(machine, run).unwrap_or(run.agent);
    set_up(machine, agent, &Place { project, cwd, writable: &writable }, &args)
}

/// A masker for the keys that any agent would have in `project` today.
pub fn keys_of_every_agent(machine: &Machine, project: &Path) -> Masker {
    let masker = Masker::default();
    let place = Place { project, cwd: project, writable: &[project] };
    for agent in KNOWN.into_iter().chain([EXEC]).chain(Profiles::in_config(&machine.config).all()) {
        add_keys(&masker, &set_up(machine, agent, &place, &[]));
    }
    masker
}

fn set_up(
    machine: &Machine,
    agent: &dyn Agent,
    place: &Place<'_>,
    args: &[OsString],
) -> AgentSetup {
    let env = todays_variables(machine);
    let context = SetupContext {
        env: &env,
        home: &machine.settings_home,
        skips_managed_settings: machine.skips_managed_settings,
        box_home: &machine.home,
        cwd: place.cwd,
        project: place.project,
        repository: place.project,
        writable: place.writable,
        program: Path::new(""),
        version_in_image: Some(""),
        box_logins: &machine.state.join("logins"),
        login_shell: None,
        find_program: &|_| None,
        placement: &placement::in_box(PermissionPrompts::Kept),
    };
    agent.set_up(&context, args)
}

fn add_keys(masker: &Masker, setup: &AgentSetup) {
    for key in &setup.keys {
        masker.add(&key.real, &key.placeholder);
    }
    for login in &setup.logins {
        let tokens = login.read().and_then(|file| login.tokens_in(&file));
        for (token, placeholder) in tokens.iter().flatten().zip(&login.placeholders) {
            masker.add(token, placeholder);
        }
    }
}
