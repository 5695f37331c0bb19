//! The variables that the agent gets, and those that its commands get.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::path::Path;

use runpen_agents::{Place, SHELL, Setup};
use runpen_files::OsText;
use runpen_inbox::protocol::Swap;
use runpen_inbox::{IN_COMMAND, RunFolder};
use runpen_proxy::{HostRule, Origin};
use runpen_sandbox::{Toolchains, User};
use runpen_store::Launch;

use crate::open_door::OpenDoor;
use crate::{Net, Plan, node_fetch};

pub type Variables = BTreeMap<String, OsString>;

/// Below the range that the kernel hands out, and away from what servers like to use.
pub const AGENT_DOOR: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 28471));
pub const COMMANDS_DOOR: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 28472));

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
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
/// Each names a file of trusted certificates, to one kind of client.
const CERTIFICATE_VARIABLES: [&str; 10] = [
    "SSL_CERT_FILE",
    "CODEX_CA_CERTIFICATE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "DENO_CERT",
];

/// Nobody is there to close an editor or a pager, or to type a password.
const UNATTENDED: [(&str, &str); 4] =
    [("GIT_EDITOR", "true"), ("GIT_PAGER", "cat"), ("PAGER", "cat"), ("GIT_TERMINAL_PROMPT", "0")];

/// Java reads no proxy variable, and Maven heeds Java's own settings only if told to.
fn java_options() -> String {
    let (host, port) = (COMMANDS_DOOR.ip(), COMMANDS_DOOR.port());
    let proxies =
        ["http", "https"].map(|it| format!("-D{it}.proxyHost={host} -D{it}.proxyPort={port}"));
    proxies.join(" ") + " -Daether.connector.http.useSystemProperties=true"
}

/// Where a client that takes only a base URL finds the door.
const BASE_URL: &str = "RUNPEN_URL";
const NODE_OPTIONS: &str = "NODE_OPTIONS";
const NO_PROXY_VARIABLES: [&str; 2] = ["NO_PROXY", "no_proxy"];
/// Some clients take an empty list for their own default, which has loopback.
const NO_HOST: &str = "runpen.invalid";

/// Whether runpen must decide this variable in the box.
pub fn is_reserved_variable(name: &str) -> bool {
    ["HOME", IN_COMMAND, BASE_URL].contains(&name)
        || PROXY_VARIABLES.contains(&name)
        || CERTIFICATE_VARIABLES.contains(&name)
}

/// What a command's variables must have in place of the agent's.
pub fn swaps(launch: &Launch, is_boxed: bool) -> Vec<Swap> {
    let swap = |(name, to): (&String, &Option<OsText>)| {
        let is_way_out = PROXY_VARIABLES.iter().chain(&NO_PROXY_VARIABLES).any(|it| it == name);
        let from = launch.env.get(name).cloned().unwrap_or_default();
        Swap {
            name: name.clone(),
            from,
            to: to.clone(),
            even_if_unset: is_boxed && (is_way_out || name == NODE_OPTIONS),
        }
    };
    launch.command_env.iter().map(swap).collect()
}

fn to_door(proxy: &str, base: String, folder: &RunFolder) -> Vec<(&'static str, String)> {
    let certificates = folder.certificates().to_string_lossy().into_owned();
    let proxies = PROXY_VARIABLES.map(|name| (name, proxy.to_owned()));
    let trusted = CERTIFICATE_VARIABLES.map(|name| (name, certificates.clone()));
    proxies.into_iter().chain(trusted).chain([(BASE_URL, base)]).collect()
}

pub fn in_box(skips_prompts: bool) -> Place {
    let (folder, door) = (RunFolder::in_box(), format!("http://{AGENT_DOOR}"));
    Place { is_boxed: true, skips_prompts, network: to_door(&door, door.clone(), &folder), folder }
}

pub fn on_host(door: &OpenDoor, folder: RunFolder) -> Place {
    let mut network = to_door(&door.proxy_url(), door.base_url(), &folder);
    // A provider on loopback must come through the door too.
    network.extend(NO_PROXY_VARIABLES.map(|name| (name, NO_HOST.to_owned())));
    network.push(("NODE_USE_ENV_PROXY", "1".into()));
    Place { is_boxed: false, skips_prompts: false, network, folder }
}

/// A box that has the host's network, and so a door there.
pub fn in_open_box(door: &OpenDoor) -> Place {
    Place { is_boxed: true, skips_prompts: true, ..on_host(door, RunFolder::in_box()) }
}

/// The user's variables as a box has them.
fn for_box(
    launch: &Launch,
    host: &Variables,
    plan: &Plan,
    setup: &Setup,
    user: &User,
) -> Variables {
    let is_passed = |name: &str| {
        PASSED.contains(&name)
            || name.starts_with("LC_")
            || Toolchains::variables().any(|it| it == name)
    };
    let mut env = host.clone();
    env.retain(|name, _| is_passed(name));
    for (name, value) in plan.container.iter().flat_map(|it| &it.contents.env) {
        env.entry(name.clone()).or_insert(value.into());
    }
    if plan.agent.name() != SHELL.name() || !plan.args.is_empty() {
        env.extend(UNATTENDED.map(|(name, value)| (name.into(), value.into())));
    }
    env.insert("GOMODCACHE".into(), format!("{}/go", crate::caches::IN_BOX).into());
    env.extend((user.uid == 0).then(|| ("IS_SANDBOX".into(), "1".into())));
    env.extend(
        plan.ssh_agent
            .iter()
            .map(|_| ("SSH_AUTH_SOCK".into(), RunFolder::in_box().ssh_agent().into())),
    );
    env.entry("PATH".into()).or_insert("/usr/local/bin:/usr/bin:/bin".into());
    env.extend(["USER", "LOGNAME"].map(|name| (name.into(), user.name.clone().into())));
    env.extend([("HOME".into(), launch.home.0.clone()), ("PWD".into(), launch.cwd.0.clone())]);
    env.extend(NO_PROXY_VARIABLES.map(|name| (name.into(), "localhost,127.0.0.1,::1".into())));
    env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    env.extend(plan.variables.iter().cloned());
    // After the user's, so that a key given with `-e` is a placeholder too.
    env.extend(setup.env.clone());
    if plan.net == Net::Host {
        let own = PROXY_VARIABLES.into_iter().chain(NO_PROXY_VARIABLES);
        env.extend(own.filter_map(|name| Some((name.into(), host.get(name)?.clone()))));
    } else {
        let commands_door = PROXY_VARIABLES.into_iter().chain([BASE_URL]);
        env.extend(
            commands_door.map(|name| (name.into(), format!("http://{COMMANDS_DOOR}").into())),
        );
        let own = env.remove("JAVA_TOOL_OPTIONS").unwrap_or_default();
        env.insert(
            "JAVA_TOOL_OPTIONS".into(),
            format!("{} {}", java_options(), own.display()).trim().into(),
        );
    }
    env.extend(CERTIFICATE_VARIABLES.into_iter().filter_map(|name| {
        let file = Path::new(host.get(name)?).canonicalize().ok().filter(|file| file.is_file())?;
        Some((name.into(), file.into()))
    }));
    env
}

/// Fills in the launch's variables, and lends the certificates that commands should trust.
pub fn fill(
    launch: &mut Launch,
    host: &Variables,
    plan: &Plan,
    setup: &Setup,
    user: &User,
    place: &Place,
) {
    let mut for_commands =
        if place.is_boxed { for_box(launch, host, plan, setup, user) } else { host.clone() };
    if for_commands.contains_key("PWD")
        && !place.is_boxed
        && std::env::current_dir().is_ok_and(|it| it != plan.cwd)
    {
        for_commands.insert("PWD".into(), launch.cwd.0.clone());
    }
    let certificates = CERTIFICATE_VARIABLES.iter().filter_map(|name| for_commands.get(*name));
    launch.lent.extend(certificates.map(|file| (file.into(), file.into())));

    let mut for_agent: Variables =
        place.network.iter().map(|(name, it)| ((*name).into(), it.into())).collect();
    for_agent.extend(setup.overrides.clone());
    for_agent.extend(place.is_boxed.then(|| ("BROWSER".into(), place.folder.browser().into())));
    if plan.agent.name() == SHELL.name() {
        for_agent.clear();
    }
    // A box has no privilege to listen on a low port, so a provider there is reached by the door.
    let mut providers = setup.base_urls.iter().filter_map(|url| Origin::of_url(url));
    if providers.any(|origin| HostRule::from(&origin).is_loopback() && origin.port < 1024) {
        for_agent.extend(NO_PROXY_VARIABLES.map(|name| (name.into(), NO_HOST.into())));
    }
    for name in for_agent.keys().map(String::as_str).chain(NO_PROXY_VARIABLES) {
        launch.command_env.insert(name.into(), for_commands.get(name).map(OsText::from));
    }
    if place.is_boxed && plan.net != Net::Host {
        launch.run_files.push((node_fetch::FILE.into(), node_fetch::SCRIPT.into()));
        let own = for_commands.get(NODE_OPTIONS).cloned().unwrap_or_default();
        let options = format!(
            "--require={} {}",
            place.folder.0.join(node_fetch::FILE).display(),
            own.display()
        );
        launch.command_env.insert(NODE_OPTIONS.into(), Some(options.trim().into()));
        // An agent that runpen knows finds the door by itself.
        for_agent.extend(
            plan.agent
                .install_command()
                .is_none()
                .then(|| (NODE_OPTIONS.into(), options.trim().into())),
        );
    }
    // The shim itself takes these off a command's PATH.
    let shims = setup.shims_on_path.then(|| place.folder.shims());
    let stand_ins = (!setup.caught_on_path.is_empty()).then(|| place.folder.stand_ins());
    let own = for_commands.get("PATH").into_iter().flat_map(std::env::split_paths);
    if let Ok(path) = std::env::join_paths(shims.into_iter().chain(stand_ins).chain(own)) {
        for_agent.insert("PATH".into(), path);
    }
    launch.env =
        for_commands.into_iter().chain(for_agent).map(|(name, it)| (name, OsText(it))).collect();
}
