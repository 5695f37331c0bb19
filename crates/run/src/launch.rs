//! Turns a plan into the launch that is run and recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use runpen_agents::{Agent, Host, Place, SHELL, Server, Setup, script_in};
use runpen_files::OsText;
use runpen_inbox::SHELLS;
use runpen_proxy::{HostNetwork, HostRule, Origin};
use runpen_shell::{CdMode, Family, Kit, index};
use runpen_store::{KnownServer, Launch, Loopback, Root, RootKind, Stdin};
use runpen_terminal::StdinKind;

use crate::shell::{LiveShell, boxed_shell_source, shell_source};
use crate::wall::bubblewrap_works;
use crate::{Error, Machine, Net, Output, Plan, caches, environment, layout};

pub struct Resolved {
    /// With its secrets.
    pub launch: Launch,
    pub setup: Setup,
    pub network: HostNetwork,
    pub shell: Option<LiveShell>,
}

pub fn resolve(machine: &Machine, plan: &Plan, place: &Place) -> Result<Resolved, Error> {
    let (is_watched, container) = (plan.output == Output::Ours, plan.container.as_ref());
    let root = |path: &Path, kind| Root { path: path.into(), kind };
    let git = plan.git.iter().map(|git| root(&git.common, RootKind::Git));
    let umask = rustix::process::umask(rustix::fs::Mode::empty());
    rustix::process::umask(umask);
    let stdin = match runpen_terminal::stdin_kind() {
        _ if !is_watched => Stdin::Null,
        StdinKind::Terminal => Stdin::Terminal,
        StdinKind::Stream => Stdin::Stream,
        StdinKind::Null => Stdin::Null,
    };
    let on_terminal =
        [io::stdout().is_terminal(), io::stderr().is_terminal()].map(|is| is && is_watched);
    let mut launch = Launch {
        agent: plan.agent.name().into(),
        program: (&plan.program).into(),
        args: plan.args.iter().map(OsText::from).collect(),
        cwd: (&plan.cwd).into(),
        home: (&machine.home).into(),
        roots: [root(&plan.project, RootKind::Project)]
            .into_iter()
            .chain(git)
            .chain(plan.added.iter().cloned())
            .collect(),
        own_git_folder: plan
            .git
            .as_ref()
            .and_then(|git| git.own.strip_prefix(&git.common).ok())
            .map(OsText::from)
            .unwrap_or_default(),
        shells: match container {
            Some(it) => SHELLS
                .into_iter()
                .filter_map(|name| Some((name.into(), it.find(name)?.into())))
                .collect(),
            None => real_shells(machine),
        },
        container: container.map(|it| it.image.clone()),
        dot_env_except: plan.dot_env_except.clone(),
        umask: umask.bits() as _,
        project_mode: plan.project.metadata().map_or(0o755, |meta| meta.mode() & 0o7777),
        stdin,
        on_terminal,
        interactive: on_terminal[0] && plan.agent.is_interactive(&plan.args),
        include: plan.patterns.include.clone(),
        exclude: plan.patterns.exclude.clone(),
        gateway: plan.gateway.as_ref().map(|gateway| gateway.url.to_string()),
        switches: plan.switches,
        reaches_only_model: plan.net == Net::Model,
        ..Launch::default()
    };
    let main_tree =
        plan.git.as_ref().filter(|git| git.own != git.common).and_then(|git| git.common.parent());
    let login_shell = login_shell();
    let mut env = machine.env.clone();
    if let Some(container) = container {
        container.adapt(&mut env);
        if let Some((venv, path)) =
            caches::venv(&plan.project, &machine.home).zip(env.get_mut("PATH"))
        {
            *path = [venv.join("bin").as_os_str(), path].join(":".as_ref());
        }
    }
    env.extend(plan.variables.iter().cloned());
    let host = Host {
        env: &env,
        home: &machine.settings_home,
        box_home: &machine.home,
        cwd: &plan.cwd,
        project: &plan.project,
        repository: main_tree.unwrap_or(&plan.project),
        writable: &layout::writable_roots(&launch),
        program: &plan.program,
        version_in_image: container
            .map(|it| it.contents.versions.get(plan.agent.name()).map_or("", String::as_str)),
        own_logins: &machine.state.join("logins"),
        login_shell: login_shell.as_deref(),
        find: &|program| {
            container.map_or_else(|| machine.find_real(program), |it| it.find(program))
        },
        place,
    };
    let mut setup = runpen_agents::set_up(plan.agent, &host, &plan.args);
    let shell = plan.shell.as_ref().map(|settings| {
        let source = match plan.switches.no_box {
            true => shell_source(machine, settings, setup.shell.as_deref()),
            false if container.is_some() && bubblewrap_works(machine, host.writable).is_err() => {
                let folders = host.writable.iter().map(|it| it.to_path_buf()).collect();
                shell_source(machine, settings, setup.shell.as_deref()).hiding(folders, Vec::new())
            }
            false => boxed_shell_source(machine, settings, setup.shell.as_deref(), host.writable)?,
        };
        Ok::<_, Error>(LiveShell::new(machine, source, settings, !plan.switches.no_box, container))
    });
    let shell = shell.transpose()?;
    shell.iter().for_each(|shell| brief(machine, plan.agent, &host, &mut setup, &shell.kit));
    launch.rc_env = shell.as_ref().map(LiveShell::tool_variables).unwrap_or_default();
    take_in(&mut launch, &setup);
    if shell.is_some() {
        start_through_shim(&mut launch, place);
    }
    name_project_urls(&mut setup, &plan.allowed_hosts);
    let unforwarded = plan.allowed_hosts.iter().filter(|it| {
        it.is_loopback() && forwarded((*it).clone(), false).is_none() && plan.net != Net::Host
    });
    setup.notices.extend(unforwarded.map(|it| format!("`{it}` is reached only through the proxy, since the box has a loopback of its own; name a port from 1024 up to have it at the same address")));
    tell_of_missing_paths(&mut setup, &launch);
    if plan.net != Net::Host {
        launch.loopback = loopback(&setup.base_urls, &plan.allowed_hosts);
    }
    env.extend(setup.network_env.clone());
    environment::fill(
        &mut launch,
        &env,
        plan,
        &setup,
        &layout::user(machine, container, plan.is_admin),
        place,
    );
    Ok(Resolved { launch, setup, network: crate::host_network::host_network(&env)?, shell })
}

/// So that `exec -- zsh -c …` has the user's aliases too.
fn start_through_shim(launch: &mut Launch, place: &Place) {
    let real = |path: &OsText| path.path().canonicalize().ok();
    let is_it = |(name, shell): &(&String, &OsText)| {
        (Family::of(name).is_some() || launch.agent == SHELL.name())
            && launch.program.path().ends_with(name)
            && real(shell) == real(&launch.program)
    };
    if let Some((name, _)) =
        launch.shells.iter().find(is_it).filter(|_| script_in(&launch.args).is_some())
    {
        launch.program = place.folder.shims().join(name).into();
    }
}

/// Tells the model of the user's shell, unless its global instructions already do.
fn brief(machine: &Machine, agent: &dyn Agent, host: &Host<'_>, setup: &mut Setup, kit: &Kit) {
    let file = agent.instruction_files(host).into_iter().find(|file| file.exists());
    if let Some(written) = crate::setup::refresh_index(machine, agent, kit) {
        let copies = setup.files.iter_mut().filter(|copy| Some(&copy.origin) == file.as_ref());
        copies.for_each(|copy| copy.bytes = written.clone());
    }
    let global = file.and_then(|file| std::fs::read(file).ok()).unwrap_or_default();
    let global = String::from_utf8_lossy(&global);
    let aliases = if global.contains(index::BEGIN) { String::new() } else { index::aliases(kit) };
    let rule = Some(index::rule(kit, agent.directory_parameter()))
        .filter(|it| !global.contains(it.trim()));
    let text = index::joined([aliases, rule.unwrap_or_default()]);
    if !text.is_empty() {
        agent.instruct(host, setup, &text);
    }
    if kit.cd != CdMode::Off {
        agent.check_directories(host, setup);
    }
}

pub fn take_in(launch: &mut Launch, setup: &Setup) {
    launch.start = (!setup.may_work_elsewhere).then(|| launch.cwd.clone());
    launch.full_args = setup.args.iter().map(OsText::from).collect();
    launch.lent = setup.read_only.iter().map(|(from, at)| (from.into(), at.into())).collect();
    launch.programs = setup.programs.iter().map(OsText::from).collect();
    launch.packages = setup.packages.iter().map(OsText::from).collect();
    launch.run_files =
        setup.run_files.iter().map(|(path, text)| (path.clone(), text.into())).collect();
    launch.prelude = setup.prelude.clone();
    launch.caught_on_path = setup.caught_on_path.iter().cloned().collect();
    let servers = setup.servers.iter().cloned();
    launch.servers =
        servers.map(|Server { name, command, url }| KnownServer { name, command, url }).collect();
    launch.shim_in_passwd = setup.shim_in_passwd;
    if let Some((shell, name)) =
        setup.shell.iter().find_map(|it| Some((it, it.file_name()?.to_str()?)))
    {
        launch.shells.insert(name.into(), shell.into());
        launch.agent_shell = Some(name.into());
    }
}

/// A URL in the project's settings counts as the user's once they have allowed its host.
fn name_project_urls(setup: &mut Setup, allowed: &[HostRule]) {
    for url in setup.project_urls.clone() {
        let Some(origin) = Origin::of_url(&url) else { continue };
        let is_named =
            setup.base_urls.iter().any(|own| Origin::of_url(own).as_ref() == Some(&origin));
        if allowed.iter().any(|rule| rule.matches(&origin)) {
            setup.base_urls.push(url);
        } else if !is_named && HostRule::from(&origin).is_loopback() {
            setup.notices.push(format!(
                "the project's settings name {origin} on your machine, but the agent can write them; to allow \
                 it, add `--allow-host {}`",
                origin.host_and_port()
            ));
        }
    }
}

fn tell_of_missing_paths(setup: &mut Setup, launch: &Launch) {
    let there = || launch.roots.iter().map(|root| &root.path).chain(&launch.packages);
    let missing = setup
        .missing_paths
        .iter()
        .filter(|(path, _)| !there().any(|it| path.starts_with(it.path())));
    let notices: BTreeSet<_> = missing.map(|(_, notice)| notice.clone()).collect();
    setup.notices.extend(notices);
}

/// The ports of the host's loopback that the user named.
fn loopback(base_urls: &[String], allowed: &[HostRule]) -> Vec<Loopback> {
    let providers = base_urls
        .iter()
        .filter_map(|url| Origin::of_url(url))
        .map(|origin| (HostRule::from(&origin), true));
    let named = providers.chain(allowed.iter().map(|rule| (rule.clone(), false)));
    named.filter_map(|(rule, provider)| forwarded(rule, provider)).collect()
}

/// The port of the host's loopback that a rule names, if the box can have it at the same address.
pub fn forwarded(rule: HostRule, provider: bool) -> Option<Loopback> {
    // The box, having no privilege, cannot listen on a lower port.
    let port = rule.port.filter(|port| rule.is_loopback() && *port >= 1024)?;
    Some(Loopback { host: rule.host, port, provider })
}

/// The shell in the user's account record.
pub fn login_shell() -> Option<std::path::PathBuf> {
    Some(nix::unistd::User::from_uid(nix::unistd::getuid()).ok()??.shell)
}

/// Each shell that exists: the user's own if it is that one, else the first on PATH.
pub fn real_shells(machine: &Machine) -> BTreeMap<String, OsText> {
    let own = machine.env.get("SHELL").and_then(|shell| machine.find_real(shell.to_str()?));
    let find = |name: &'static str| {
        let shell =
            own.clone().filter(|own| own.ends_with(name)).or_else(|| machine.find_real(name));
        Some((name.to_owned(), shell?.into()))
    };
    SHELLS.into_iter().filter_map(find).collect()
}
