//! The variables that the agent gets, and those that its commands get.

use std::ffi::OsString;
use std::path::Path;

use runpen_agents::{AgentKind, AgentSetup, Placement};
use runpen_files::OsText;
use runpen_guest::RunFolder;
use runpen_guest::protocol::EnvSwap;
use runpen_proxy::{AllowHint, HostRule, Origin};
use runpen_sandbox::{Toolchains, User};

use crate::launch::definition::Launch;
use crate::launch::node_fetch;
use crate::launch::options::{Access, LiveOptions, Net};
use crate::mounts::caches;
use crate::network::variables::{
    BASE_URL, COMMANDS_PROXY, NO_HOST, NO_PROXY_VARIABLES, NODE_OPTIONS, NPM_CERTIFICATES,
    PROXY_VARIABLES, Variables, certificate_variables,
};

/// The host's variables that a box gets, besides those of the locale and the toolchains.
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

/// With these, the clouds' SDKs and tools do not look for a metadata service.
const NO_METADATA: [(&str, &str); 4] = [
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("METADATA_SERVER_DETECTION", "none"),
    ("NO_GCE_CHECK", "true"),
    ("CLOUDSDK_CORE_CHECK_GCE_METADATA", "false"),
];

/// The options that lead Java to the proxy. Java reads no proxy variable, and Maven heeds
/// Java's own settings only if told to.
fn java_options() -> String {
    let (host, port) = (COMMANDS_PROXY.ip(), COMMANDS_PROXY.port());
    let proxies = ["http", "https"]
        .map(|scheme| format!("-D{scheme}.proxyHost={host} -D{scheme}.proxyPort={port}"));
    proxies.join(" ") + " -Daether.connector.http.useSystemProperties=true"
}

/// What a command's variables must have in place of the agent's.
pub fn command_swaps(launch: &Launch, is_boxed: bool) -> Vec<EnvSwap> {
    let swap = |(name, to): (&String, &Option<OsText>)| {
        let leads_to_proxy = PROXY_VARIABLES.contains(&name.as_str())
            || NO_PROXY_VARIABLES.contains(&name.as_str())
            || name == NODE_OPTIONS;
        EnvSwap {
            name: name.clone(),
            from: launch.env.agent.get(name).cloned().unwrap_or_default(),
            to: to.clone(),
            even_if_unset: is_boxed && leads_to_proxy,
        }
    };
    launch.env.commands.iter().map(swap).collect()
}

/// Sets the launch's variables from the `host`'s, and mounts the certificates that commands should
/// trust.
pub fn set_variables(
    launch: &mut Launch,
    host: &Variables,
    options: &LiveOptions,
    setup: &AgentSetup,
    user: &User,
    placement: &Placement,
) {
    let command_env = if placement.is_boxed {
        box_variables(launch, host, options, setup, user)
    } else {
        unboxed_variables(launch, host, options)
    };
    let certificates = certificate_variables().filter_map(|name| command_env.get(name));
    launch.folders.read_only_mounts.extend(certificates.map(|file| (file.into(), file.into())));

    let mut overrides = agent_overrides(options, setup, placement);
    for name in overrides.keys().map(String::as_str).chain(NO_PROXY_VARIABLES) {
        launch.env.commands.insert(name.into(), command_env.get(name).map(OsText::from));
    }
    if placement.is_boxed && options.access.net != Net::Host {
        launch.shims.files.push((node_fetch::FILE.into(), node_fetch::SCRIPT.into()));
        let node_options = node_options(&command_env, &placement.folder);
        launch.env.commands.insert(NODE_OPTIONS.into(), Some(node_options.as_str().into()));
        // An agent that runpen knows finds the proxy by itself.
        if !options.agent.is_known() {
            overrides.insert(NODE_OPTIONS.into(), node_options.into());
        }
    }
    // PATH needs no swap, since the shim itself takes the shims off a command's.
    if let Some(path) = path_with_shims(&command_env, setup, &placement.folder) {
        overrides.insert("PATH".into(), path);
    }
    let agent_env = command_env.into_iter().chain(overrides);
    launch.env.agent = agent_env.map(|(name, value)| (name, OsText(value))).collect();
}

/// The variables of a command in a run with no box.
fn unboxed_variables(launch: &Launch, host: &Variables, options: &LiveOptions) -> Variables {
    let mut env = host.clone();
    if env.contains_key("PWD") && std::env::current_dir().is_ok_and(|cwd| cwd != options.cwd) {
        env.insert("PWD".into(), launch.program.cwd.clone().into());
    }
    env
}

/// The variables of a command in a box.
fn box_variables(
    launch: &Launch,
    host: &Variables,
    options: &LiveOptions,
    setup: &AgentSetup,
    user: &User,
) -> Variables {
    let mut env = host.clone();
    env.retain(|name, _| is_passed(name));
    if let Some(image) = options.image() {
        for (name, value) in &image.contents.env {
            env.entry(name.clone()).or_insert(value.into());
        }
    }
    if options.agent.kind() != AgentKind::UserShell || !options.args.is_empty() {
        env.extend(UNATTENDED.map(|(name, value)| (name.into(), value.into())));
    }
    env.insert("GOMODCACHE".into(), format!("{}/go", caches::IN_BOX).into());
    if user.uid == 0 {
        env.insert("IS_SANDBOX".into(), "1".into());
    }
    if options.ssh_agent.is_some() {
        env.insert("SSH_AUTH_SOCK".into(), RunFolder::in_box().ssh_agent().into());
    }
    env.entry("PATH".into()).or_insert("/usr/local/bin:/usr/bin:/bin".into());
    env.extend(["USER", "LOGNAME"].map(|name| (name.into(), user.name.clone().into())));
    env.insert("HOME".into(), launch.folders.home.clone().into());
    env.insert("PWD".into(), launch.program.cwd.clone().into());
    env.extend(NO_PROXY_VARIABLES.map(|name| (name.into(), "localhost,127.0.0.1,::1".into())));
    env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    if !is_metadata_granted(&options.access) {
        env.extend(NO_METADATA.map(|(name, value)| (name.into(), value.into())));
    }
    env.extend(options.access.variables.iter().cloned());
    // The agent's variables come after the user's, so that a key given with `-e` is a placeholder too.
    env.extend(setup.env.clone());
    add_network_variables(&mut env, host, options.access.net);
    env
}

/// Whether the user has given the box the host's network, or a host that may be a metadata service.
fn is_metadata_granted(access: &Access) -> bool {
    let may_be_metadata = |rule: &HostRule| {
        !rule.host.starts_with('*')
            && AllowHint::new(&rule.host, rule.port.unwrap_or(80), &[]).is_none()
    };
    access.net == Net::Host || access.allowed_hosts.iter().any(may_be_metadata)
}

fn is_passed(name: &str) -> bool {
    PASSED.contains(&name)
        || name.starts_with("LC_")
        || Toolchains::variables().any(|variable| variable == name)
}

/// Leads a box's commands to their proxy, and has them trust the certificates that the host does.
fn add_network_variables(env: &mut Variables, host: &Variables, net: Net) {
    if net == Net::Host {
        for name in PROXY_VARIABLES.into_iter().chain(NO_PROXY_VARIABLES) {
            if let Some(value) = host.get(name) {
                env.insert(name.into(), value.clone());
            }
        }
    } else {
        for name in PROXY_VARIABLES.into_iter().chain([BASE_URL]) {
            env.insert(name.into(), format!("http://{COMMANDS_PROXY}").into());
        }
        let users_options = env.remove("JAVA_TOOL_OPTIONS").unwrap_or_default();
        let options = format!("{} {}", java_options(), users_options.display());
        env.insert("JAVA_TOOL_OPTIONS".into(), options.trim().into());
    }
    for name in certificate_variables() {
        if let Some(path) = host.get(name)
            && let Ok(file) = Path::new(path).canonicalize()
            && file.is_file()
        {
            env.insert(name.into(), file.into());
        }
    }
}

/// The variables in which the agent differs from its commands, apart from PATH and Node's options.
fn agent_overrides(options: &LiveOptions, setup: &AgentSetup, placement: &Placement) -> Variables {
    let mut overrides = Variables::new();
    if options.agent.kind() != AgentKind::UserShell {
        for (name, value) in &placement.network {
            overrides.insert((*name).into(), value.into());
        }
        overrides.extend(setup.overrides.clone());
        if placement.is_boxed {
            overrides.insert("BROWSER".into(), placement.folder.browser().into());
            overrides.insert(NPM_CERTIFICATES.into(), placement.folder.certificates().into());
        }
    }
    // A box has no privilege to listen on a low port, so a provider there is reached by the proxy.
    let mut providers = setup.base_urls.iter().filter_map(|url| Origin::of_url(url));
    if providers.any(|origin| HostRule::from(&origin).is_loopback() && origin.port < 1024) {
        overrides.extend(NO_PROXY_VARIABLES.map(|name| (name.into(), NO_HOST.into())));
    }
    overrides
}

/// The user's options for Node, after one that loads [`node_fetch::SCRIPT`].
fn node_options(env: &Variables, folder: &RunFolder) -> String {
    let script = folder.0.join(node_fetch::FILE);
    let users_options = env.get(NODE_OPTIONS).cloned().unwrap_or_default();
    format!("--require={} {}", script.display(), users_options.display()).trim().to_owned()
}

/// The PATH of `env`, after the folders of the shims that the agent finds by name.
fn path_with_shims(env: &Variables, setup: &AgentSetup, folder: &RunFolder) -> Option<OsString> {
    let mut folders = Vec::new();
    if setup.shims_on_path {
        folders.push(folder.shims());
    }
    if !setup.mcp_programs.is_empty() {
        folders.push(folder.mcp_shims());
    }
    if let Some(path) = env.get("PATH") {
        folders.extend(std::env::split_paths(path));
    }
    std::env::join_paths(folders).ok()
}
