//! The variables that the agent gets, those that its commands get, and those that the host obeys.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::path::{Path, PathBuf};

use runpen_agents::Setup;
use runpen_files::OsText;
use runpen_proxy::HostNetwork;
use runpen_sandbox::{Toolchains, User};
use runpen_store::Launch;

use crate::{Error, Plan};

pub type Variables = BTreeMap<String, OsString>;

/// Below the range that the kernel hands out, and away from what servers like to use.
pub const AGENT_DOOR: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 28471));
pub const COMMANDS_DOOR: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 28472));
pub const RUN_CERTIFICATE: &str = "/run/runpen/ca.pem";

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
const CERTIFICATE_VARIABLES: [&str; 9] = [
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "DENO_CERT",
];

/// Whether runpen must decide this variable in the box.
pub fn is_reserved_variable(name: &str) -> bool {
    name == "HOME"
        || name == "RUNPEN_COMMAND"
        || PROXY_VARIABLES.contains(&name)
        || CERTIFICATE_VARIABLES.contains(&name)
}

/// Fills in the launch's variables, and lends the certificates that commands should trust.
pub fn fill(launch: &mut Launch, host: &Variables, plan: &Plan, setup: &Setup, user: &User) {
    let is_passed = |name: &str| {
        PASSED.contains(&name)
            || name.starts_with("LC_")
            || Toolchains::variables().any(|it| it == name)
    };
    let mut env: Variables = host
        .iter()
        .filter(|(name, _)| is_passed(name))
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect();
    env.entry("PATH".into()).or_insert("/usr/local/bin:/usr/bin:/bin".into());
    env.extend(["USER", "LOGNAME"].map(|name| (name.into(), user.name.clone().into())));
    env.extend([("HOME".into(), launch.home.0.clone()), ("PWD".into(), launch.cwd.0.clone())]);
    env.extend(
        ["NO_PROXY", "no_proxy"].map(|name| (name.into(), "localhost,127.0.0.1,::1".into())),
    );
    env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    env.extend(plan.variables.iter().cloned());
    // After the user's, so that a key given with `-e` is a placeholder too.
    env.extend(setup.env.clone());

    let mut set = |name: &str, for_agent: OsString, for_commands: Option<OsString>| {
        launch.command_env.insert(name.to_owned(), for_commands.map(OsText));
        launch.env.insert(name.to_owned(), OsText(for_agent));
    };
    for name in PROXY_VARIABLES {
        set(
            name,
            format!("http://{AGENT_DOOR}").into(),
            Some(format!("http://{COMMANDS_DOOR}").into()),
        );
    }
    for (name, value) in &setup.overrides {
        set(name, value.clone(), env.get(name).cloned());
    }
    let mut certificates = Vec::new();
    for name in CERTIFICATE_VARIABLES {
        let file = host
            .get(name)
            .and_then(|file| Path::new(file).canonicalize().ok())
            .filter(|file| file.is_file());
        set(name, RUN_CERTIFICATE.into(), file.clone().map(PathBuf::into_os_string));
        certificates.extend(file);
    }
    launch.lent.extend(certificates.iter().map(|file| (file.into(), file.into())));
    for (name, value) in env {
        launch.env.entry(name).or_insert(OsText(value));
    }
}

pub fn host_network(env: &Variables) -> Result<HostNetwork, Error> {
    let find = |names: &[&str]| {
        let spellings =
            names.iter().flat_map(|name| [name.to_ascii_lowercase(), (*name).to_owned()]);
        spellings
            .filter_map(|name| Some((env.get(&name)?.to_str()?.trim().to_owned(), name)))
            .find(|(value, _)| !value.is_empty())
    };
    let proxy = |names: &[&str]| match find(names) {
        Some((url, name)) if !HostNetwork::is_usable_proxy(&url) => Err(Error::new(format!(
            "`{name}` is not the URL of an HTTP proxy, the only kind that runpen can use"
        ))
        .hint(format!("`export {name}=http://HOST:PORT`, or `unset {name}`"))),
        found => Ok(found.map(|(url, _)| url)),
    };
    let https_proxy = proxy(&["HTTPS_PROXY", "ALL_PROXY"])?;
    // `ALL_PROXY` is often a SOCKS proxy, set beside an HTTP one that does the work.
    let http_proxy = proxy(&["HTTP_PROXY"])?.or(proxy(&["ALL_PROXY"]).unwrap_or_default());
    let paths = |name: &str| {
        env.get(name)
            .map(|list| std::env::split_paths(list).collect::<Vec<_>>())
            .unwrap_or_default()
    };
    Ok(HostNetwork {
        https_proxy,
        http_proxy,
        no_proxy: find(&["NO_PROXY"]).unwrap_or_default().0,
        certificate_files: ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"]
            .into_iter()
            .flat_map(paths)
            .collect(),
        certificate_folders: paths("SSL_CERT_DIR"),
    })
}
