//! Turns a plan into the launch that is run and recorded.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use runpen_agents::{Host, Setup};
use runpen_files::OsText;
use runpen_inbox::{SHELLS, SHIM_FOLDER};
use runpen_proxy::{HostRule, Origin};
use runpen_sandbox::find_programs;
use runpen_store::{Launch, Loopback, Root, RootKind, Stdin};
use runpen_terminal::StdinKind;

use crate::environment::{self, Variables};
use crate::{Machine, Plan, layout};

/// The launch, less its variables, and what the agent needs for it.
pub fn resolve(machine: &Machine, plan: &Plan, env: &Variables) -> (Launch, Setup) {
    let root = |path: &Path, kind| Root { path: path.into(), kind };
    let git = plan.git.iter().map(|git| root(&git.common, RootKind::Git));
    let umask = rustix::process::umask(rustix::fs::Mode::empty());
    rustix::process::umask(umask);
    let stdin = match runpen_terminal::stdin_kind() {
        _ if !plan.is_attached => Stdin::Null,
        StdinKind::Terminal => Stdin::Terminal,
        StdinKind::Stream => Stdin::Stream,
        StdinKind::Null => Stdin::Null,
    };
    let on_terminal =
        [io::stdout().is_terminal(), io::stderr().is_terminal()].map(|is| is && plan.is_attached);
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
        shells: real_shells(machine),
        umask: umask.bits(),
        project_mode: plan.project.metadata().map_or(0o755, |meta| meta.mode() & 0o7777),
        stdin,
        on_terminal,
        interactive: on_terminal[0] && plan.agent.is_interactive(&plan.args),
        include: plan.patterns.include.clone(),
        exclude: plan.patterns.exclude.clone(),
        ..Launch::default()
    };
    let shims = launch
        .shells
        .keys()
        .map(|name| (name.clone(), Path::new(SHIM_FOLDER).join(name)))
        .collect();
    let main_tree =
        plan.git.as_ref().filter(|git| git.own != git.common).and_then(|git| git.common.parent());
    let host = Host {
        env,
        home: &machine.settings_home,
        box_home: &machine.home,
        cwd: &plan.cwd,
        project: &plan.project,
        repository: main_tree.unwrap_or(&plan.project),
        writable: &layout::writable_roots(&launch),
        shims: &shims,
        door: &format!("http://{}", environment::AGENT_DOOR),
    };
    let setup = plan.agent.set_up(&host, &plan.args);
    launch.full_args = setup.args.iter().map(OsText::from).collect();
    launch.lent = setup.read_only.iter().map(|(from, at)| (from.into(), at.into())).collect();
    launch.loopback = loopback(&setup.base_urls, &plan.allowed_hosts);
    (launch, setup)
}

/// The ports of the host's loopback that the user named.
fn loopback(base_urls: &[String], allowed: &[HostRule]) -> Vec<Loopback> {
    let providers = base_urls
        .iter()
        .filter_map(|url| Origin::of_url(url))
        .map(|origin| (HostRule::from(&origin), true));
    let named = providers.chain(allowed.iter().map(|rule| (rule.clone(), false)));
    named
        .filter_map(|(rule, provider)| {
            // The box, having no privilege, cannot listen on a lower port.
            let port = rule.port.filter(|port| rule.is_loopback() && *port >= 1024)?;
            Some(Loopback { host: rule.host, port, provider })
        })
        .collect()
}

/// Each shell that exists: the user's own if it is that one, else the first on PATH.
fn real_shells(machine: &Machine) -> BTreeMap<String, OsText> {
    let own = machine
        .env
        .get("SHELL")
        .map(PathBuf::from)
        .filter(|shell| shell.is_absolute() && shell.is_file());
    let find = |name: &'static str| {
        let on_path = find_programs(name.as_ref(), machine.search_path())
            .chain(find_programs(name.as_ref(), "/usr/bin:/bin".as_ref()));
        let mut candidates =
            own.clone().filter(|own| own.ends_with(name)).into_iter().chain(on_path);
        candidates
            .find(|shell| !shell.starts_with(SHIM_FOLDER))
            .map(|shell| (name.to_owned(), shell.into()))
    };
    SHELLS.into_iter().filter_map(find).collect()
}
