//! Works out a [`Launch`] from the user's options, the agent's settings and the user's shell.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use runpen_agent_shell::{
    LiveShell, ShellLocation, Shims, boxed_rc_source, login_shell, rc_source, real_shells,
};
use runpen_agents::{AgentKind, AgentSetup, McpServer, Placement, SetupContext, script_in};
use runpen_files::OsText;
use runpen_guest::SHELLS;
use runpen_host::{Error, Machine};
use runpen_proxy::{AllowHint, HostNetwork, HostRule, Origin};
use runpen_sandbox::{Image, Toolchains, User, usable_bubblewrap};
use runpen_shell::{Family, is_locale};
use runpen_store::{KnownServer, Root, RootKind, Stdin, Switches};
use runpen_terminal::StdinKind;

use crate::launch::briefing::briefing;
use crate::launch::definition::{
    Environment, Folders, Launch, LaunchNetwork, LaunchProgram, Lineage, NamedInSettings,
    TerminalUse,
};
use crate::launch::environment;
use crate::launch::instructions::{UserFiles, describe_shell, instruct};
use crate::launch::loopback::{forwarded_port, named_loopback_ports};
use crate::launch::options::{Access, LiveOptions, Net, Output};
use crate::launch::vouching::Vouching;
use crate::mounts::caches;
use crate::network::host_network::host_network;
use crate::network::variables::Variables;

/// What the user's options come to on this machine.
pub struct Resolved {
    /// The launch, which still has the user's real keys.
    pub launch: Launch,
    pub setup: AgentSetup,
    pub host_network: HostNetwork,
    /// `None` if the agent gets nothing of the user's shell.
    pub shell: Option<LiveShell>,
}

/// Works out the launch. `placement` says where the agent will run, and so how it finds the proxy
/// and the shims.
pub fn resolve(
    machine: &Machine,
    options: &LiveOptions,
    placement: &Placement,
    user_files: UserFiles,
) -> Result<Resolved, Error> {
    let image = options.image();
    let mut folders = folders(machine, options);
    let mut user_env = user_variables(machine, options);
    let login_shell = login_shell();
    let linked_worktree = options.git.as_ref().filter(|git| git.git_dir != git.common_dir);
    let version_in_image = image
        .map(|image| image.contents.versions.get(options.agent.name()).map_or("", String::as_str));
    let context = SetupContext {
        env: &user_env,
        home: &machine.settings_home,
        skips_managed_settings: machine.skips_managed_settings,
        box_home: &machine.home,
        cwd: &options.cwd,
        project: &options.project,
        repository: linked_worktree
            .and_then(|git| git.common_dir.parent())
            .unwrap_or(&options.project),
        writable: &folders.writable_paths(),
        program: &options.program,
        version_in_image,
        box_logins: &machine.state.join("logins"),
        login_shell: login_shell.as_deref(),
        find_program: &|program| match image {
            Some(image) => image.find(program),
            None => machine.find_real(program),
        },
        placement,
    };
    let mut setup = runpen_agents::set_up(options.agent, &context, &options.args);
    setup.covers_shells &= options.records_commands && options.backend.is_some();
    let shell = live_shell(machine, options, &setup, context.writable)?;
    let agent = options.agent;
    if placement.is_boxed && matches!(agent.kind(), AgentKind::Known | AgentKind::Profiled) {
        let vouching = Vouching::new(machine, options);
        runpen_agents::carry_instructions(agent, &context, &options.args, &vouching, &mut setup);
    }
    let of_shell = shell.as_ref().map(|shell| {
        describe_shell(machine, agent, &context, &mut setup, &shell.snapshot, user_files)
    });
    instruct(agent, &context, &mut setup, briefing(options), of_shell);
    accept_allowed_project_urls(&mut setup, &options.access.allowed_hosts);
    note_unforwarded_hosts(&mut setup, &options.access);
    note_missing_paths(&mut setup, &folders);
    folders.read_only_mounts =
        setup.read_only.iter().map(|(from, at)| (from.into(), at.into())).collect();

    let mut launch = Launch {
        agent: options.agent,
        program: program(options, &setup),
        folders,
        env: Environment {
            rc: shell.as_ref().map(LiveShell::tool_variables).unwrap_or_default(),
            dot_env_except: options.dot_env_except.clone(),
            ..Environment::default()
        },
        shims: Shims::new(shells(machine, image), &setup),
        named: named_in_settings(&setup),
        network: network(&options.access, &setup),
        terminal: terminal_use(options),
        host_setup: None,
        image: image.map(|image| image.identity.clone()),
        switches: Switches {
            no_box: options.backend.is_none(),
            no_shell: !options.records_commands,
            no_fs: !options.records_files,
            no_journal: !options.has_write_journal,
        },
        lineage: Lineage::default(),
    };
    if shell.is_some() {
        start_through_shim(&mut launch, placement);
    }
    let user = match &options.backend {
        Some(backend) => backend.user(machine, options.privilege),
        None => User::current(machine),
    };
    user_env.extend(setup.network_env.clone());
    environment::set_variables(&mut launch, &user_env, options, &setup, &user, placement);
    Ok(Resolved { launch, setup, host_network: host_network(&user_env)?, shell })
}

pub fn folders(machine: &Machine, options: &LiveOptions) -> Folders {
    let mut roots = vec![Root { path: (&options.project).into(), kind: RootKind::Project }];
    let mut own_git_folder = OsText::default();
    if let Some(git) = &options.git {
        roots.push(Root { path: (&git.common_dir).into(), kind: RootKind::Git });
        own_git_folder =
            git.git_dir.strip_prefix(&git.common_dir).map(OsText::from).unwrap_or_default();
    }
    roots.extend(options.added.iter().cloned());
    let mut patterns = options.patterns.clone();
    let agents_state = options.agent.profile().project_state.iter();
    patterns.exclude.splice(0..0, agents_state.map(|pattern| (*pattern).to_owned()));
    Folders {
        home: machine.home.clone(),
        roots,
        own_git_folder,
        project_mode: options.project.metadata().map_or(0o755, |meta| meta.mode() & 0o7777),
        patterns,
        read_only_mounts: Vec::new(),
        protected: Default::default(),
        persistent_dirs: Vec::new(),
    }
}

/// The host's variables and the ones that the user adds. An image has its own search path, shell and
/// locale in place of the host's, whose tools it lacks.
fn user_variables(machine: &Machine, options: &LiveOptions) -> Variables {
    let mut env = machine.env.clone();
    if let Some(image) = options.image() {
        env.retain(|name, _| {
            !is_locale(name) && Toolchains::variables().all(|variable| variable != name)
        });
        let image_path =
            image.contents.env.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin", String::as_str);
        let path = match caches::container_venv(&options.project, &machine.home) {
            Some(venv) => [venv.join("bin").as_os_str(), image_path.as_ref()].join(":".as_ref()),
            None => image_path.into(),
        };
        env.insert("PATH".into(), path);
        env.insert("SHELL".into(), image.shell_like(env.get("SHELL")).into());
    }
    env.extend(options.access.variables.iter().cloned());
    env
}

/// Takes the snapshot of the user's shell. The user's rc must not see the folders that a box can write.
fn live_shell(
    machine: &Machine,
    options: &LiveOptions,
    setup: &AgentSetup,
    writable: &[&Path],
) -> Result<Option<LiveShell>, Error> {
    let Some(settings) = &options.shell else { return Ok(None) };
    let agent_shell = setup.shell.as_deref();
    let Some(backend) = &options.backend else {
        let source = rc_source(machine, settings, agent_shell);
        return Ok(Some(LiveShell::new(machine, source, settings, ShellLocation::Host)));
    };
    let source = if backend.image().is_some() && usable_bubblewrap(machine, writable).is_err() {
        let folders = writable.iter().map(|folder| folder.to_path_buf()).collect();
        rc_source(machine, settings, agent_shell).hiding(folders, Vec::new())
    } else {
        boxed_rc_source(machine, settings, agent_shell, writable)?
    };
    let location = match backend.image() {
        Some(image) => ShellLocation::Image { shell: image.find(source.family().name()) },
        None => ShellLocation::Box,
    };
    Ok(Some(LiveShell::new(machine, source, settings, location)))
}

fn program(options: &LiveOptions, setup: &AgentSetup) -> LaunchProgram {
    // The umask can only be read by setting it.
    let umask = rustix::process::umask(rustix::fs::Mode::empty());
    rustix::process::umask(umask);
    LaunchProgram {
        path: options.program.clone(),
        user_args: options.args.iter().map(OsText::from).collect(),
        args: setup.args.iter().map(OsText::from).collect(),
        cwd: options.cwd.clone(),
        command_cwd: (!setup.may_work_elsewhere).then(|| (&options.cwd).into()),
        prelude: setup.prelude.clone(),
        umask: umask.bits() as _,
    }
}

/// The real shells that get a shim, by name.
fn shells(machine: &Machine, image: Option<&Image>) -> BTreeMap<String, OsText> {
    let Some(image) = image else { return real_shells(machine) };
    SHELLS.into_iter().filter_map(|name| Some((name.into(), image.find(name)?.into()))).collect()
}

fn named_in_settings(setup: &AgentSetup) -> NamedInSettings {
    let servers = setup.servers.iter().cloned();
    NamedInSettings {
        mcp_servers: servers
            .map(|McpServer { name, command, url }| KnownServer { name, command, url })
            .collect(),
        programs: setup.programs.iter().map(OsText::from).collect(),
        packages: setup.packages.iter().map(OsText::from).collect(),
    }
}

fn network(access: &Access, setup: &AgentSetup) -> LaunchNetwork {
    LaunchNetwork {
        gateway: access.gateway.as_ref().map(|gateway| gateway.url.to_string()),
        loopback: match access.net {
            Net::Host => Vec::new(),
            Net::Public | Net::Model => {
                named_loopback_ports(&setup.base_urls, &access.allowed_hosts)
            }
        },
        host_proxy_port: None,
        reaches_only_model: access.net == Net::Model,
        has_credentials: false,
    }
}

fn terminal_use(options: &LiveOptions) -> TerminalUse {
    if options.output != Output::Inherited {
        return TerminalUse {
            stdin: Stdin::Null,
            outputs_on_terminal: [false; 2],
            is_interactive: false,
        };
    }
    let has_screen = io::stdout().is_terminal();
    TerminalUse {
        stdin: match runpen_terminal::stdin_kind() {
            StdinKind::Terminal => Stdin::Terminal,
            StdinKind::Stream => Stdin::Stream,
            StdinKind::Null => Stdin::Null,
        },
        outputs_on_terminal: [has_screen, io::stderr().is_terminal()],
        is_interactive: has_screen && options.agent.is_interactive(&options.args),
    }
}

/// Starts a shell that is itself the program through its shim, so that `exec -- zsh -c …` has the
/// user's aliases too.
fn start_through_shim(launch: &mut Launch, placement: &Placement) {
    if script_in(&launch.program.user_args).is_none() {
        return;
    }
    let program = &launch.program.path;
    let is_the_program = |(name, shell): &(&String, &OsText)| {
        (Family::of(name).is_some() || launch.agent.kind() == AgentKind::UserShell)
            && program.ends_with(name)
            && shell.path().canonicalize().ok() == program.canonicalize().ok()
    };
    if let Some((name, _)) = launch.shims.shells.iter().find(is_the_program) {
        launch.program.path = placement.folder.shims().join(name);
    }
}

/// A URL in the project's settings counts as the user's once they have allowed its host.
fn accept_allowed_project_urls(setup: &mut AgentSetup, allowed: &[HostRule]) {
    for url in setup.project_urls.clone() {
        let Some(origin) = Origin::of_url(&url) else { continue };
        let is_named = setup
            .base_urls
            .iter()
            .any(|base_url| Origin::of_url(base_url).as_ref() == Some(&origin));
        if allowed.iter().any(|rule| rule.matches(&origin)) {
            setup.base_urls.push(url);
        } else if !is_named
            && HostRule::from(&origin).is_loopback()
            && let Some(hint) = AllowHint::new(&origin.host, origin.port, &[])
        {
            setup.notices.push(format!(
                "the project's settings name {origin} on your machine, but the agent can write them; to allow \
                 it, add `{}`",
                hint.option()
            ));
        }
    }
}

/// Notes each allowed host on loopback that the box cannot have at the same address.
fn note_unforwarded_hosts(setup: &mut AgentSetup, access: &Access) {
    for rule in &access.allowed_hosts {
        if rule.is_loopback()
            && forwarded_port(rule.clone(), false).is_none()
            && access.net != Net::Host
        {
            setup.notices.push(format!(
                "`{rule}` is reached only through the proxy, since the box has a loopback of its own; name a port from 1024 up to have it at the same address"
            ));
        }
    }
}

/// Notes each path that the agent's settings name, and that will not be in the box.
fn note_missing_paths(setup: &mut AgentSetup, folders: &Folders) {
    let is_in_box = |path: &Path| {
        folders.roots.iter().any(|root| path.starts_with(root.path.path()))
            || setup.packages.iter().any(|package| path.starts_with(package))
    };
    let missing = setup.missing_paths.iter().filter(|(path, _)| !is_in_box(path));
    let notices: BTreeSet<_> = missing.map(|(_, notice)| notice.clone()).collect();
    setup.notices.extend(notices);
}
