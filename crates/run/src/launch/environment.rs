//! The variables that the agent gets, and those that its commands get.

use std::path::Path;

use runpen_agents::{AgentKind, AgentSetup, Placement};
use runpen_files::OsText;
use runpen_guest::RunFolder;
use runpen_guest::protocol::EnvSwap;
use runpen_proxy::{HostRule, Origin};
use runpen_sandbox::{Toolchains, User};

use crate::launch::node_fetch;
use crate::launch::options::{LiveOptions, Net};
use crate::launch::state::Launch;
use crate::mounts::caches;
use crate::network::variables::{
    BASE_URL, COMMANDS_PROXY, NO_HOST, NO_PROXY_VARIABLES, NODE_OPTIONS, PROXY_VARIABLES,
    Variables, certificate_variables,
};

const PASSED: [&str; 22] = [
    "PATH",
    "SHELL",
    "TERM",
    "COLORTERM",
    "COLORFGBG",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "LANG",
    "LANGUAGE",
    "TZ",
    "NO_COLOR",
    "FORCE_COLOR",
    "CLICOLOR",
    "EDITOR",
    "VISUAL",
    "CI",
    "DO_NOT_TRACK",
    "EMAIL",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
];

/// Nobody is there to close an editor or a pager, or to type a password.
const UNATTENDED: [(&str, &str); 4] =
    [("GIT_EDITOR", "true"), ("GIT_PAGER", "cat"), ("PAGER", "cat"), ("GIT_TERMINAL_PROMPT", "0")];

/// Java reads no proxy variable, and Maven heeds Java's own settings only if told to.
fn java_options() -> String {
    let (host, port) = (COMMANDS_PROXY.ip(), COMMANDS_PROXY.port());
    let proxies =
        ["http", "https"].map(|it| format!("-D{it}.proxyHost={host} -D{it}.proxyPort={port}"));
    proxies.join(" ") + " -Daether.connector.http.useSystemProperties=true"
}

/// What a command's variables must have in place of the agent's.
pub fn swaps(launch: &Launch, is_boxed: bool) -> Vec<EnvSwap> {
    let swap = |(name, to): (&String, &Option<OsText>)| {
        let is_way_out = PROXY_VARIABLES.iter().chain(&NO_PROXY_VARIABLES).any(|it| it == name);
        let from = launch.env.agent.get(name).cloned().unwrap_or_default();
        EnvSwap {
            name: name.clone(),
            from,
            to: to.clone(),
            even_if_unset: is_boxed && (is_way_out || name == NODE_OPTIONS),
        }
    };
    launch.env.commands.iter().map(swap).collect()
}

/// The user's variables as a box has them.
fn for_box(
    launch: &Launch,
    host: &Variables,
    plan: &LiveOptions,
    setup: &AgentSetup,
    user: &User,
) -> Variables {
    let is_passed = |name: &str| {
        PASSED.contains(&name)
            || name.starts_with("LC_")
            || Toolchains::variables().any(|it| it == name)
    };
    let mut env = host.clone();
    env.retain(|name, _| is_passed(name));
    for (name, value) in plan.image().iter().flat_map(|it| &it.contents.env) {
        env.entry(name.clone()).or_insert(value.into());
    }
    if plan.agent.kind() != AgentKind::UserShell || !plan.args.is_empty() {
        env.extend(UNATTENDED.map(|(name, value)| (name.into(), value.into())));
    }
    env.insert("GOMODCACHE".into(), format!("{}/go", caches::IN_BOX).into());
    env.extend((user.uid == 0).then(|| ("IS_SANDBOX".into(), "1".into())));
    env.extend(
        plan.ssh_agent
            .iter()
            .map(|_| ("SSH_AUTH_SOCK".into(), RunFolder::in_box().ssh_agent().into())),
    );
    env.entry("PATH".into()).or_insert("/usr/local/bin:/usr/bin:/bin".into());
    env.extend(["USER", "LOGNAME"].map(|name| (name.into(), user.name.clone().into())));
    env.extend([
        ("HOME".into(), launch.folders.home.clone().into()),
        ("PWD".into(), launch.program.cwd.clone().into()),
    ]);
    env.extend(NO_PROXY_VARIABLES.map(|name| (name.into(), "localhost,127.0.0.1,::1".into())));
    env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    env.extend(plan.access.variables.iter().cloned());
    // After the user's, so that a key given with `-e` is a placeholder too.
    env.extend(setup.env.clone());
    if plan.access.net == Net::Host {
        let own = PROXY_VARIABLES.into_iter().chain(NO_PROXY_VARIABLES);
        env.extend(own.filter_map(|name| Some((name.into(), host.get(name)?.clone()))));
    } else {
        let commands_door = PROXY_VARIABLES.into_iter().chain([BASE_URL]);
        env.extend(
            commands_door.map(|name| (name.into(), format!("http://{COMMANDS_PROXY}").into())),
        );
        let own = env.remove("JAVA_TOOL_OPTIONS").unwrap_or_default();
        env.insert(
            "JAVA_TOOL_OPTIONS".into(),
            format!("{} {}", java_options(), own.display()).trim().into(),
        );
    }
    env.extend(certificate_variables().filter_map(|name| {
        let file = Path::new(host.get(name)?).canonicalize().ok().filter(|file| file.is_file())?;
        Some((name.into(), file.into()))
    }));
    env
}

/// Fills in the launch's variables, and lends the certificates that commands should trust.
pub fn fill(
    launch: &mut Launch,
    host: &Variables,
    plan: &LiveOptions,
    setup: &AgentSetup,
    user: &User,
    place: &Placement,
) {
    let mut for_commands =
        if place.is_boxed { for_box(launch, host, plan, setup, user) } else { host.clone() };
    if for_commands.contains_key("PWD")
        && !place.is_boxed
        && std::env::current_dir().is_ok_and(|it| it != plan.cwd)
    {
        for_commands.insert("PWD".into(), launch.program.cwd.clone().into());
    }
    let certificates = certificate_variables().filter_map(|name| for_commands.get(name));
    launch.folders.read_only_mounts.extend(certificates.map(|file| (file.into(), file.into())));

    let mut for_agent: Variables =
        place.network.iter().map(|(name, it)| ((*name).into(), it.into())).collect();
    for_agent.extend(setup.overrides.clone());
    for_agent.extend(place.is_boxed.then(|| ("BROWSER".into(), place.folder.browser().into())));
    if plan.agent.kind() == AgentKind::UserShell {
        for_agent.clear();
    }
    // A box has no privilege to listen on a low port, so a provider there is reached by the door.
    let mut providers = setup.base_urls.iter().filter_map(|url| Origin::of_url(url));
    if providers.any(|origin| HostRule::from(&origin).is_loopback() && origin.port < 1024) {
        for_agent.extend(NO_PROXY_VARIABLES.map(|name| (name.into(), NO_HOST.into())));
    }
    for name in for_agent.keys().map(String::as_str).chain(NO_PROXY_VARIABLES) {
        launch.env.commands.insert(name.into(), for_commands.get(name).map(OsText::from));
    }
    if place.is_boxed && plan.access.net != Net::Host {
        launch.shims.files.push((node_fetch::FILE.into(), node_fetch::SCRIPT.into()));
        let own = for_commands.get(NODE_OPTIONS).cloned().unwrap_or_default();
        let options = format!(
            "--require={} {}",
            place.folder.0.join(node_fetch::FILE).display(),
            own.display()
        );
        launch.env.commands.insert(NODE_OPTIONS.into(), Some(options.trim().into()));
        // An agent that runpen knows finds the door by itself.
        for_agent.extend(
            plan.agent
                .profile()
                .install_command
                .is_none()
                .then(|| (NODE_OPTIONS.into(), options.trim().into())),
        );
    }
    // The shim itself takes these off a command's PATH.
    let shims = setup.shims_on_path.then(|| place.folder.shims());
    let stand_ins = (!setup.mcp_programs.is_empty()).then(|| place.folder.mcp_shims());
    let own = for_commands.get("PATH").into_iter().flat_map(std::env::split_paths);
    if let Ok(path) = std::env::join_paths(shims.into_iter().chain(stand_ins).chain(own)) {
        for_agent.insert("PATH".into(), path);
    }
    launch.env.agent =
        for_commands.into_iter().chain(for_agent).map(|(name, it)| (name, OsText(it))).collect();
}
